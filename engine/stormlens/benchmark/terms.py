"""Random terms as large as a trained model's. They need only NumPy."""

from collections.abc import Sequence

import numpy as np

from stormlens.kernels.features import FEATURES
from stormlens.kernels.jit import Array

RANGES = {"brightness": (0, 255), "cool_contrast": (0, 1), "temperature": (190, 310)}
OF_THE_OTHERS = (0, 12)
PAIRS = ([0, 1], [0, 2], [2, 1], [2, 3], [2, 5], [3, 6])
NumberedTerm = tuple[Sequence[int], list[Array], Array]


def synthetic_terms(seed: int = 0, names: Sequence[str] = FEATURES) -> list[NumberedTerm]:
    """A curve of 1,024 bins for each feature, and three or six pairs of 64 x 64."""
    random, ranges = np.random.default_rng(seed), [RANGES.get(n, OF_THE_OTHERS) for n in names]

    def term(features: Sequence[int], bins: int) -> NumberedTerm:
        cuts = [np.sort(random.uniform(*ranges[feature], bins - 1)) for feature in features]
        return features, cuts, random.normal(0, 0.7, (bins,) * len(features))

    curves = [term([feature], 1024) for feature in range(len(names))]
    return curves + [term(pair, 64) for pair in PAIRS[: 6 if len(names) > 6 else 3]]
