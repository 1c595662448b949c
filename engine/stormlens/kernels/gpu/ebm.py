"""The model's look-ups for one pixel. A GPU has no need to keep them apart from the arithmetic."""

import numpy as np
from numba import cuda

from stormlens.kernels.ebm import Tables, bin_of, cell_of, probability_step
from stormlens.kernels.gpu.jit import gpu_function
from stormlens.kernels.jit import ZERO, Real, scalar
from stormlens.kernels.parts import EXTENDED_FEATURES

MOST_FEATURES = len(EXTENDED_FEATURES)


@gpu_function
def probability_step_of(features: tuple[Real, ...], model: Tables) -> Real:
    """The model takes as many of the features as it has."""
    bands, logit = cuda.local.array(MOST_FEATURES, np.int32), model.intercept
    for feature in range(len(model.grid)):
        score, bands[feature] = _entry(features, model, feature)
        logit += score
    for layout in model.pairs:
        place = layout[-1]
        for feature in range(len(model.grid)):
            place += bands[feature] * layout[feature]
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
