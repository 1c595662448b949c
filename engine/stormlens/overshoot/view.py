"""Which pixels can be assessed, and why the others cannot."""

import math
from collections.abc import Mapping

import numpy as np

from stormlens.archive.scenes import Scenes
from stormlens.archive.window import Window
from stormlens.kernels.geometry import scan_angles
from stormlens.kernels.illumination import (
    IN_VIEW,
    LIMB,
    LOW_SUN,
    OUTSIDE_BOX,
    Lighting,
    illuminate,
    lighting,
)
from stormlens.kernels.jit import Array

SKETCH_STEPS = 16
WIDEST_PIXEL_DEG = 0.1  # of arc on the ground, short of the limb
CAUSE_OF_CODE = {LOW_SUN: "low_sun", LIMB: "limb", OUTSIDE_BOX: "outside", IN_VIEW: "missing"}
CAUSES = {
    "low_sun": "the sun was too low",
    "limb": "they lie in space or beyond 70 degrees of satellite zenith",
    "outside": "they lie outside the box of the detections",
    "missing": "data that they need was absent or flagged",
    "undecided": "the detector had too low a sun, the limb or missing data",
    "no_radar_file": "the scene has no radar labels",
    "no_radar_coverage": "no radar covers them",
}


def lighting_of(rows: Array, window: Window, max_zenith_deg: float | None) -> Lighting:
    edges = window.angles(rows["x_origin"], rows["y_origin"], edges=True)
    return lighting(*edges, rows["time"], rows["projection_longitude"], max_zenith_deg)


def may_be_lit(max_zenith_deg: float, scenes: Scenes) -> Array:
    return window_may_be_lit(max_zenith_deg, scenes.rows, Window.whole(scenes.shape))


def window_may_be_lit(max_zenith_deg: float, rows: Array, window: Window) -> Array:
    """False for the scenes in which the sun is surely too low everywhere, from a few points."""
    shares = np.arange(SKETCH_STEPS + 1) / SKETCH_STEPS
    down, across = window.top + shares * window.shape[0], window.left + shares * window.shape[1]
    angles = scan_angles(rows["x_origin"], rows["y_origin"], down - 0.5, across - 0.5)
    secant, _ = illuminate(lighting(*angles, rows["time"], rows["projection_longitude"], None))
    margin_deg = max(window.shape) / SKETCH_STEPS * WIDEST_PIXEL_DEG
    return np.asarray(
        (1 / secant >= math.cos(math.radians(max_zenith_deg + margin_deg))).any(axis=(1, 2))
    )


def causes_in(tally: Array) -> dict[str, Array]:
    """Each scene's pixels that were not assessed, by cause."""
    outcomes = tally.sum(axis=2)
    return {name: outcomes[:, code] for code, name in CAUSE_OF_CODE.items()}


def explain_unassessed(pixels: int, causes: Mapping[str, int]) -> str | None:
    """A sentence, if most of the pixels were not assessed. Any outside a box do not count."""
    pixels -= causes.get("outside", 0)
    found = {name: causes[name] for name in CAUSES if causes.get(name) and name != "outside"}
    if 2 * sum(found.values()) <= pixels:
        return None
    ranked = sorted(found, key=lambda name: -found[name])
    reasons = "; ".join(f"{CAUSES[name]} ({found[name] / pixels:.1%})" for name in ranked)
    return f"{sum(found.values()) / pixels:.1%} of the pixels were not assessed: {reasons}."
