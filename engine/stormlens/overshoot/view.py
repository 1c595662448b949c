"""Which pixels can be assessed, and why the others cannot."""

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
    lighting,
    sun_may_reach,
)
from stormlens.kernels.jit import Array

SKETCH_STEPS = 16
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
    """False for the scenes in which the sun is surely too low everywhere, from a few points."""
    rows, columns = (np.linspace(0, side, SKETCH_STEPS + 1) for side in scenes.shape)
    angles = scan_angles(scenes.rows["x_origin"], scenes.rows["y_origin"], rows, columns)
    light = lighting(
        *angles, scenes.rows["time"], scenes.rows["projection_longitude"], max_zenith_deg
    )
    return sun_may_reach(light, 1, max(scenes.shape) / SKETCH_STEPS)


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
