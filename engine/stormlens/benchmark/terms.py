"""Random terms as large as a trained model's. They need only NumPy."""

from collections.abc import Sequence

import numpy as np

from stormlens.kernels.jit import Array

RANGES = ((0, 255), (0, 1), (190, 310))  # of the features
NumberedTerm = tuple[Sequence[int], list[Array], Array]


def synthetic_terms(seed: int = 0) -> list[NumberedTerm]:
    """Three curves of 1,024 bins, and three pairs of 64 x 64."""
    random = np.random.default_rng(seed)

    def term(features: Sequence[int], bins: int) -> NumberedTerm:
        cuts = [np.sort(random.uniform(*RANGES[feature], bins - 1)) for feature in features]
        return features, cuts, random.normal(0, 0.7, (bins,) * len(features))

    curves = [term([feature], 1024) for feature in range(3)]
    return curves + [term(pair, 64) for pair in ([0, 1], [0, 2], [2, 1])]
