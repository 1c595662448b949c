"""Synthetic scenes and a synthetic model that cost what real ones do, and are quick to make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.window import Shape, Window
from stormlens.benchmark.terms import synthetic_terms
from stormlens.kernels.features import FEATURES
from stormlens.kernels.jit import Array, Empty
from stormlens.kernels.parts import EXTENDED_FEATURES, NIGHT_FEATURES
from stormlens.overshoot.model import FORMAT, KIND, Model, NightPart, Term
from stormlens.overshoot.synthetic import synthetic_scenes

PATCH = (125, 125)


@dataclass(frozen=True)
class RepeatedScenes(Scenes):
    """One synthetic patch, repeated, and shifted by each scene's address."""

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        return {name: self._cut(_patch()[name][0], window) for name in variables}

    def _cut(self, patch: Array, window: Window) -> Array:
        zoom = len(patch) // PATCH[0]
        fine, shifts = window.zoomed(zoom), zoom * self.addresses
        rows = patch.take(np.arange(fine.top, fine.bottom), 0, mode="wrap")
        columns = np.arange(fine.left, fine.right)
        return np.stack([rows.take((columns + shift) % len(patch), 1) for shift in shifts])


@lru_cache(maxsize=1)
def _patch() -> Pixels:
    return synthetic_scenes(1, PATCH, hours=(18,)).read([], Window.whole(PATCH))


def repeated_scenes(count: int, shape: Shape = (500, 500)) -> RepeatedScenes:
    """Labelled, and all near midday: a second apart, 3,600 a day."""
    numbers = np.arange(count)
    rows = synthetic_scenes(-(-count // 3600), shape, hours=(18,)).rows[numbers // 3600]
    rows["time"] += numbers % 3600 * 1000
    return RepeatedScenes("G16-M1", shape, rows, numbers)


def synthetic_model(feature_set: str = "paper", night: bool = False) -> Model:
    terms = _terms(EXTENDED_FEATURES if feature_set == "extended" else FEATURES)
    part = NightPart(threshold=0.5, intercept=0, terms=_terms(NIGHT_FEATURES)) if night else None
    return Model(kind=KIND, format=FORMAT, threshold=0.5, intercept=0, terms=terms, night=part)


def _terms(features: Sequence[str]) -> list[Term]:
    return [
        Term(
            features=[features[number] for number in numbers],
            cuts=[one.tolist() for one in cuts],
            scores=scores.tolist(),
        )
        for numbers, cuts, scores in synthetic_terms(0, features)
    ]
