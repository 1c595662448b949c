"""What the figures show. Apart from the drawing, which is slow to import."""

from collections.abc import Sequence
from typing import NamedTuple

from stormlens.kernels.jit import Array

# Colours that colour-blind readers can tell apart.
OUTCOME_COLOURS = {
    "Hit": "#009e73",
    "Miss": "#1e90ff",
    "False alarm": "#d55e00",
    "Not assessed": "#f0e44255",
}


class Curve(NamedTuple):
    features: Sequence[str]
    cuts: Sequence[Sequence[float]]
    scores: Array
    part: str
    pixels: Array
    """In each bin; empty if that is not known."""
    mark: Sequence[float] = ()
    """The features' values at a point."""

    @property
    def name(self) -> str:
        return " and ".join(self.features)


class SceneMap(NamedTuple):
    title: str
    kelvin: Array
    detected: Array
    labels: Array
    latitude: Array
    longitude: Array
