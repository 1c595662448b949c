"""Step 4: a calibrated linear probe for each concept. Its direction is the concept vector."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from stormlens.concepts.sample import Sample
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import GRID, PATCHES
from stormlens.nowcast.days import TEST, TRAINING, VALIDATION
from stormlens.settings import Frozen

MOST_AXES, RIDGE = 256, 1.0  # over the variance of a feature
CALIBRATION_BINS = 10


def linear_part(z: Array) -> Array:
    """The bins' means, along which a direction is also a change of the layer's activations."""
    return z[:, : z.shape[1] // PATCHES * GRID**2]


class Ridge:
    """Least squares on fixed vectors, so that thousands of sets of labels cost one product."""

    def __init__(self, z: Array) -> None:
        from sklearn.utils.extmath import randomized_svd  # slow to load, and `apply` fits nothing

        values = linear_part(z) - linear_part(z).mean(axis=0)
        spread = values.std(axis=0)
        scale = np.where(spread > 1e-4 * spread.mean(), 1 / np.maximum(spread, 1e-30), 0)
        values *= scale
        self._left, sizes, right = randomized_svd(values, MOST_AXES, n_iter=2, random_state=0)
        self._back = (sizes / (sizes**2 + RIDGE * len(z)))[:, None] * right * scale

    def directions(self, labels: Array) -> Array:
        """Of length 1, over (label, feature), for labels over (system, label)."""
        found = (labels - labels.mean(axis=0)).astype(np.float32).T @ self._left @ self._back
        return np.asarray(found / np.maximum(np.linalg.norm(found, axis=1, keepdims=True), 1e-30))


class Probes(NamedTuple):
    vectors: Array
    slopes: Array
    offsets: Array

    def probabilities(self, z: Array) -> Array:
        return np.asarray(
            expit(linear_part(z) @ self.vectors.T * self.slopes + self.offsets), np.float32
        )


class ProbeScore(Frozen):
    """On held-out days, against the concept's members. None if they have only one answer."""

    auc: float | None
    brier: float
    calibration_error: float


def fit_probes(sample: Sample, members: Array) -> tuple[Probes, list[ProbeScore]]:
    """Directions from the training days, and Platt's scaling from the validation days."""
    from sklearn.linear_model import LogisticRegression

    training, validation, test = map(sample.rows, (TRAINING, VALIDATION, TEST))
    vectors = Ridge(sample.z[training]).directions(members[training])
    along, lines = linear_part(sample.z) @ vectors.T, []
    for scores, wanted in zip(along.T.astype(float), members.T, strict=True):
        rare = min(wanted[validation].sum(), (~wanted[validation]).sum()) < 10
        rows = np.union1d(training, validation) if rare else validation
        middle, spread = scores[rows].mean(), max(scores[rows].std(), 1e-30)
        # Two points of no weight keep the fit defined for a concept that all or none belong to.
        given = np.append((scores[rows] - middle) / spread, [0, 0])[:, None]
        weights = np.append(np.full(len(rows), 10.0), [1e-2, 1e-2])  # against a penalty of 1
        fit = LogisticRegression().fit(given, np.append(wanted[rows], [False, True]), weights)
        slope = fit.coef_.item() / spread
        lines.append((slope, fit.intercept_.item() - slope * middle))
    probes = Probes(vectors, *np.array(lines).T)
    said = probes.probabilities(sample.z[test])
    return probes, [_score(*pair) for pair in zip(said.T, members[test].T, strict=True)]


def _score(said: Array, wanted: Array) -> ProbeScore:
    from sklearn.metrics import roc_auc_score

    bins = np.minimum(said * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return ProbeScore(
        auc=roc_auc_score(wanted, said) if 0 < wanted.sum() < len(wanted) else None,
        brier=((said - wanted) ** 2).mean(),
        calibration_error=abs(np.bincount(bins, said - wanted)).sum() / len(said),
    )
