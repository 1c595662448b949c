"""The two kinds of table, laid out to be summed and judged under many labellings."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np
from scipy import special

from stormlens.kernels import permutation
from stormlens.kernels.jit import Array
from stormlens.seca.moments import Moments, ratio
from stormlens.seca.table import Table, strips

BINARY_STRIP, NUMERICAL_STRIP, VECTOR_BYTES = 1024, 128, 64


def log_factorials(last: int) -> Array:
    return np.asarray(special.gammaln(np.arange(1.0, last + 2)))


def exact_evidence(both: Array, having: Array, sizes: Array, rows: Array) -> Array:
    """Minus the logarithm of Fisher's one-sided p, on the side where `both` lies."""
    given = np.broadcast_arrays(both, having, sizes, rows)
    flat = [np.array(counts, np.int64).ravel() for counts in given]
    logs = log_factorials(int(flat[3].max(initial=0)))
    return permutation.exact_evidence(flat[0], flat[1], flat[2], flat[3], logs).reshape(
        given[0].shape
    )


class Evidence(ABC):
    """Sums are over (labelling, class, column), and class sizes over (labelling, class)."""

    def __init__(self, moments: Moments) -> None:
        self.moments = moments

    @abstractmethod
    def _strips(self, labels: Array, classes: int, skipped: int) -> Iterator[Array]:
        """Sums, a strip of columns at a time."""

    @abstractmethod
    def _totals(self) -> Array:
        """Of each column."""

    @abstractmethod
    def standardised(self, sums: Array, sizes: Array) -> Array:
        """As if each column had a mean of 0 and a variance of 1."""

    @abstractmethod
    def shifted(self, sums: Array, sizes: Array, shifts: Array) -> Array:
        """Less standardised amounts."""

    @abstractmethod
    def observed(self) -> tuple[Array, Array]:
        """Sums and sizes under the real labels."""

    @abstractmethod
    def evidence(self, sums: Array, sizes: Array) -> Array:
        """Over (class, column), of a single labelling."""

    @abstractmethod
    def strongest(self, sums: Array, sizes: Array, scales: Array) -> Array:
        """Of each labelling, with each cell's evidence divided by its scale."""

    def summed(self, labels: Array, classes: int) -> tuple[Array, Array]:
        """Sums and sizes. The largest class gets what the others leave."""
        sizes = np.stack([np.bincount(own, minlength=classes) for own in labels])
        largest, totals = int(sizes[0].argmax()), self._totals()
        found = list(self._strips(labels, classes, largest))
        sums = (np.concatenate(found, axis=2) if found[1:] else found[0])[..., : len(totals)]
        sums[:, largest] = totals - sums.sum(axis=1, dtype=sums.dtype)
        return np.ascontiguousarray(sums), sizes


class Exact(Evidence):
    def __init__(self, table: Table, moments: Moments) -> None:
        super().__init__(moments)
        self._logs, self._packed = log_factorials(table.rows), []
        for start in range(0, len(table.bits), BINARY_STRIP):
            octets = table.bits[start : start + BINARY_STRIP].view(np.uint8)
            width = -(-len(octets) // VECTOR_BYTES) * VECTOR_BYTES
            self._packed.append(turned := np.zeros((octets.shape[1], width), np.uint8))
            for strip in strips(len(turned), 16 * width):
                turned[strip, : len(octets)] = octets[:, strip].T

    def _strips(self, labels: Array, classes: int, skipped: int) -> Iterator[Array]:
        return (permutation.count_by_class(own, labels, classes, skipped) for own in self._packed)

    def _totals(self) -> Array:
        return np.asarray(self.moments.counts.sum(axis=0))

    def standardised(self, sums: Array, sizes: Array) -> Array:
        return ratio(sums - sizes[..., None] * self.moments.mean, np.sqrt(self.moments.variance))

    def shifted(self, sums: Array, sizes: Array, shifts: Array) -> Array:
        having, size = self._totals(), sizes[..., None]
        moved = sums - np.rint(shifts * np.sqrt(self.moments.variance)).astype(np.int32)
        least = (having + size - self.moments.rows).clip(0)
        return np.asarray(moved.clip(least, np.minimum(having, size)), np.int32)

    def observed(self) -> tuple[Array, Array]:
        return self.moments.counts[None], self.moments.sizes[None]

    def evidence(self, sums: Array, sizes: Array) -> Array:
        return exact_evidence(sums[0], self._totals(), sizes.T, sizes.sum())

    def strongest(self, sums: Array, sizes: Array, scales: Array) -> Array:
        return permutation.strongest_exact(sums, sizes, self._totals(), self._logs, scales)


class Skewed(Evidence):
    def __init__(self, values: Array, moments: Moments) -> None:
        super().__init__(moments)
        self._values, spread = [], np.sqrt(moments.variance)
        for start in range(0, len(values), NUMERICAL_STRIP):
            columns = slice(start, start + NUMERICAL_STRIP)
            own = values[columns].T
            self._values.append(scaled := np.empty(own.shape, np.float32))
            for rows in strips(len(own), 16 * own.shape[1]):
                scaled[rows] = ratio(own[rows] - moments.mean[columns], spread[columns])
        cubes = [np.einsum("rc,rc,rc->c", own, own, own, dtype=float) for own in self._values]
        self._skewness = np.concatenate(cubes) / moments.rows

    def _strips(self, labels: Array, classes: int, skipped: int) -> Iterator[Array]:
        return (permutation.sum_by_class(own, labels, classes, skipped) for own in self._values)

    def _totals(self) -> Array:
        return np.zeros(len(self._skewness))

    def standardised(self, sums: Array, sizes: Array) -> Array:
        return sums

    def shifted(self, sums: Array, sizes: Array, shifts: Array) -> Array:
        return np.asarray(sums - shifts)

    def observed(self) -> tuple[Array, Array]:
        sums = ratio(self.moments.excess, np.sqrt(self.moments.variance))
        return sums[None], self.moments.sizes[None]

    def evidence(self, sums: Array, sizes: Array) -> Array:
        return np.asarray(permutation.skewed_evidence(sums, sizes, self._skewness)[0])

    def strongest(self, sums: Array, sizes: Array, scales: Array) -> Array:
        evidence = permutation.skewed_evidence(sums, sizes, self._skewness)
        return np.asarray((evidence / scales).max(axis=(1, 2)))
