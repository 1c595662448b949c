"""Labels as they might have fallen by chance: row by row, or whole blocks at a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stormlens.kernels.jit import Array
from stormlens.seca.classes import Classes

FEWEST_ALIKE, ALIKE_WITHIN = 6, 1.5  # blocks in a stratum, and the ratio of their sizes
SORTED_BELOW = 0.6  # labels that the next block changes in order, over those when it is turned


@dataclass(frozen=True)
class RowShuffles:
    labels: Array
    seed: int

    def drawn(self, numbers: range) -> Array:
        """Over (shuffle, row). Each has its own stream, so it is the same in any task."""
        found = np.empty((len(numbers), len(self.labels)), self.labels.dtype)
        for own, number in zip(found, numbers, strict=True):
            own[:] = self._one(np.random.default_rng([self.seed, number]))
        return found

    def _one(self, random: np.random.Generator) -> Array:
        return random.permutation(self.labels)


@dataclass(frozen=True)
class BlockShuffles(RowShuffles):
    """A block takes all the labels of another of about its size, stretched to fit.

    Laying blocks end to end would split them at other places than the table's, and so understate
    how alike the rows of a block are.
    """

    blocks: Array
    places: Array
    """Of each row within its block, from 0 to 1."""
    sizes: Array
    strata: Array
    turns: bool = False
    """Whether labels start at a random row and wrap around. That is only for blocks that are all
    sorted alike, by class say, which no exchange would change."""

    @classmethod
    def of(cls, labels: Array, blocks: Array, seed: int) -> Self:
        order, sizes = np.argsort(blocks, kind="stable"), np.bincount(blocks)
        within = np.empty(len(blocks))
        within[order] = np.arange(len(blocks)) - np.repeat(sizes.cumsum() - sizes, sizes)
        own = cls(labels[order], seed, blocks, (within + 0.5) / sizes[blocks], sizes, _alike(sizes))
        nexts = np.roll(np.arange(len(sizes)), 1)
        aligned, *turned = ((own._taken(nexts, turn) != labels).sum() for turn in np.arange(5) / 5)
        return replace(own, turns=bool(aligned < SORTED_BELOW * np.mean(turned)))

    def _one(self, random: np.random.Generator) -> Array:
        donors = np.empty_like(self.sizes)
        shuffled = np.argsort(self.strata + random.random(len(donors)) / 2)
        donors[np.argsort(self.strata, kind="stable")] = shuffled
        return self._taken(donors, random.random(len(donors))[self.blocks] if self.turns else None)

    def _taken(self, donors: Array, turn: Array | None) -> Array:
        starts, sizes = (self.sizes.cumsum() - self.sizes)[donors], self.sizes[donors]
        places = self.places if turn is None else (self.places + turn) % 1
        rows = starts[self.blocks] + (places * sizes[self.blocks]).astype(np.intp)
        return np.asarray(self.labels[rows])


def _alike(sizes: Array) -> Array:
    """Each block's stratum. Blocks of one size are never parted."""
    ranked, firsts = np.sort(sizes), [0]
    while True:
        first = firsts[-1]
        largest = max(ALIKE_WITHIN * ranked[first], ranked[first : first + FEWEST_ALIKE][-1])
        end = int(np.searchsorted(ranked, largest, "right"))
        if len(ranked) - end < FEWEST_ALIKE:
            return np.searchsorted(ranked[firsts], sizes, "right")
        firsts.append(end)


def shuffles_of(classes: Classes, seed: int) -> RowShuffles:
    if classes.blocks is None:
        return RowShuffles(classes.labels, seed)
    return BlockShuffles.of(classes.labels, classes.blocks, seed)
