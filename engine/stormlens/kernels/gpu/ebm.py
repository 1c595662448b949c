"""The model's look-ups for one pixel. A GPU has no need to keep them apart from the arithmetic."""

import numpy as np

from stormlens.kernels.ebm import Tables, bin_of, cell_of, probability_step
from stormlens.kernels.jit import ZERO, Real, scalar


@scalar
def probability_step_of(features: tuple[Real, Real, Real], model: Tables) -> Real:
    a, b, c = _entry(features, model, 0), _entry(features, model, 1), _entry(features, model, 2)
    logit = model.intercept + a[0] + b[0] + c[0]
    for layout in model.pairs:
        place = a[1] * layout[0] + b[1] * layout[1] + c[1] * layout[2] + layout[3]
        logit += model.pair_scores[np.uint32(place)]
    return probability_step(logit)


@scalar
def _entry(features: tuple[Real, ...], model: Tables, feature: int) -> tuple[Real, Real]:
    """The score, NaN for NaN, and the band."""
    value = features[feature]
    cell = cell_of(value, *model.grid[feature])
    word = model.entries[
        feature, bin_of(value, cell, model.first_bin[feature], model.cuts[feature])
    ]
    score, band = np.uint32(word).view(np.float32), np.uint32(word >> 32).view(np.float32)
    return score + value * ZERO, np.int32(band)
