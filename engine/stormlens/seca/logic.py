"""AND, OR and NOT of concepts that may carry a saliency."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stormlens.kernels.jit import Array


class Truth(NamedTuple):
    present: Array
    saliency: Array
    """NaN where it is absent, or true only by an absence."""

    def values(self) -> Array:
        """0 where it is false. A row that has no saliency takes the mean of the others, or 1."""
        known = self.saliency[~np.isnan(self.saliency)]
        usual = known.mean() if len(known) else 1
        return np.where(np.isnan(self.saliency), usual * self.present, self.saliency)


def truth_of(present: Array, values: Array) -> Truth:
    return Truth(present, np.where(present, values, np.nan))


def all_of(parts: Sequence[Truth]) -> Truth:
    present, own = np.all([p.present for p in parts], axis=0), np.array([p.saliency for p in parts])
    counts = (own == own).sum(axis=0)
    return Truth(present, np.nansum(own, axis=0) / np.where(present & (counts > 0), counts, np.nan))


def any_of(parts: Sequence[Truth]) -> Truth:
    return Truth(
        np.any([p.present for p in parts], axis=0), np.fmax.reduce([p.saliency for p in parts])
    )


def negated(part: Truth) -> Truth:
    return Truth(~part.present, np.full(len(part.present), np.nan))
