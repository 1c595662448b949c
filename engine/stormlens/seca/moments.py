"""Each column's sums within each class, and the effect sizes and intervals that follow."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from stormlens.kernels.jit import Array
from stormlens.kernels.moments import centred_sums
from stormlens.seca.classes import Classes
from stormlens.seca.table import Table, ones_in, strips

Cells = tuple[Array, Array]  # of each, the class and the column
COVERAGE = 0.95


def ratio(above: Array, below: Array) -> Array:
    """0 where there is nothing to divide by, as for a constant column."""
    above, below = np.broadcast_arrays(above, below)
    return np.asarray(np.divide(above, below, out=np.zeros(above.shape), where=below > 0))


@dataclass(frozen=True)
class Moments:
    sizes: Array
    """Of the classes."""
    mean: Array
    variance: Array
    excess: Array
    """Over (class, column): the sum of the values less their mean."""
    counts: Array
    """Over (class, column): rows in which the concept is present."""
    squares: Array | None = None
    """As `excess`, squared; of a numerical table."""

    @classmethod
    def of(cls, table: Table, classes: Classes) -> Self:
        sizes, rows = classes.sizes, table.rows
        counts = np.empty((len(sizes), len(table.names)), np.int64)
        for label, mask in enumerate(map(classes.mask, range(len(sizes)))):
            for strip in strips(len(table.names), 64 * len(mask)):
                counts[label, strip] = ones_in(table.bits[strip] & mask)
        if table.values is None:
            having = counts.sum(axis=0)
            excess = (counts * rows - sizes[:, None] * having) / rows
            return cls(sizes, having / rows, having * (rows - having) / rows**2, excess, counts)
        mean, (excess, squares) = np.empty(len(table.names)), np.empty((2, *counts.shape))
        labels = classes.labels.astype(np.intp)
        for strip in strips(len(table.names), rows):
            own = np.ascontiguousarray(table.values[strip].T, float)
            mean[strip], excess[:, strip], squares[:, strip] = centred_sums(own, labels, len(sizes))
        return cls(sizes, mean, squares.sum(axis=0) / rows, excess, counts, squares)

    @property
    def rows(self) -> int:
        return int(self.sizes.sum())

    def correlations(self) -> Array:
        """Point-biserial, of each class against the rest."""
        spread = np.sqrt(np.outer(self.sizes * (self.rows - self.sizes), self.variance))
        return ratio(self.excess, spread).clip(-1, 1)

    def strengths(self, yates: bool = False) -> Array:
        """The correlation ratio, which for a binary column is Cramér's V."""
        excess = (abs(self.excess) - yates / 2).clip(0)
        between = (excess**2 / self.sizes[:, None]).sum(axis=0)
        return np.asarray(np.sqrt(ratio(between, self.rows * self.variance).clip(0, 1)))

    def sides(self, cells: Cells) -> tuple[Array, Array, Array]:
        """Sizes, means and variances, each over (in the class or not, cell)."""
        label, column = cells
        sizes = np.stack([self.sizes[label], self.rows - self.sizes[label]])
        if self.squares is None:
            inside = self.counts[cells]
            means = np.stack([inside, self.counts.sum(axis=0)[column] - inside]) / sizes
            return sizes, means, means * (1 - means)
        shifts, inside = np.outer([1, -1], self.excess[cells]) / sizes, self.squares[cells]
        squares = np.stack([inside, self.rows * self.variance[column] - inside])
        variances = ratio((squares - sizes * shifts**2).clip(0), sizes - 1)
        return sizes, self.mean[column] + shifts, variances

    def interval(self, cells: Cells, design_effect: Array, blocks: int | None) -> Array:
        """Of the difference of the means: Newcombe's for shares, and else Welch's."""
        sizes, means, variances = self.sides(cells)
        freedom = np.full(means.shape[1], np.inf if blocks is None else max(blocks - 1, 1))
        if self.squares is None:
            z2, worth = special.stdtrit(freedom, (1 + COVERAGE) / 2) ** 2, sizes / design_effect
            shift = (0.5 - means) * z2 / (worth + z2)
            half = np.sqrt(z2 * (worth * variances + z2 / 4)) / (worth + z2)
            down, up = half - shift, half + shift
            reach = np.hypot([down[0], up[0]], [up[1], down[1]])
        else:
            errors = variances / sizes
            welch = ratio(errors.sum(axis=0) ** 2, ratio(errors**2, sizes - 1).sum(axis=0))
            quantile = special.stdtrit(np.minimum(freedom, welch.clip(1)), (1 + COVERAGE) / 2)
            error = np.sqrt(errors.sum(axis=0) * design_effect)
            reach = np.where(sizes.min(axis=0) > 1, quantile * error, np.nan)
        return np.asarray(means[0] - means[1] + np.array([[-1], [1]]) * reach)
