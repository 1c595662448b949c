"""Which pixels can be assessed, and why the others cannot."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stormlens.archive.scenes import Scenes
from stormlens.archive.window import Window
from stormlens.kernels.counts import count_pixels
from stormlens.kernels.geometry import scan_angles
from stormlens.kernels.illumination import LIMB, LOW_SUN, OUTSIDE_BOX, illuminate
from stormlens.kernels.jit import Array
from stormlens.runtime.selection import Box, inside_box

SKETCH_STEPS = 16
WIDEST_PIXEL_DEG = 0.1  # of arc on the ground, short of the limb
CAUSES = {
    "low_sun": "the sun was too low",
    "limb": "they lie in space or beyond 70 degrees of satellite zenith",
    "outside": "they lie outside the box of the detections",
    "missing": "data that they need was absent or flagged",
    "undecided": "the detector had too low a sun, the limb or missing data",
    "no_radar_file": "the scene has no radar labels",
    "no_radar_coverage": "no radar covers them",
}


class View(NamedTuple):
    secant: Array  # of the solar zenith angle, at pixel corners
    codes: Array


def view_of(rows: Array, window: Window, max_zenith_deg: float | None) -> View:
    """With no `max_zenith_deg`, the sun does not matter."""
    edges = window.angles(rows["x_origin"], rows["y_origin"], edges=True)
    limit = math.cos(math.radians(max_zenith_deg)) if max_zenith_deg else -2.0
    longitude = rows["projection_longitude"].copy()
    return View(*illuminate(*edges, rows["time"].copy(), longitude, limit))


def may_be_lit(max_zenith_deg: float, scenes: Scenes) -> Array:
    """False for the scenes in which the sun is surely too low everywhere, from a few points."""
    rows, columns = (np.linspace(0, side, SKETCH_STEPS + 1) for side in scenes.shape)
    angles = scan_angles(scenes.rows["x_origin"], scenes.rows["y_origin"], rows, columns)
    longitude = scenes.rows["projection_longitude"].copy()
    secant, _ = illuminate(*angles, scenes.rows["time"].copy(), longitude, 0.0)
    margin_deg = max(scenes.shape) / SKETCH_STEPS * WIDEST_PIXEL_DEG
    return np.asarray(
        (1 / secant >= math.cos(math.radians(max_zenith_deg + margin_deg))).any(axis=(1, 2))
    )


def mark_outside(box: Box, rows: Array, tile: Window, codes: Array) -> Array:
    """Marks the pixels outside the box in `codes`, and returns them as a mask."""
    outside = ~inside_box(box, rows, tile)
    codes[outside] = OUTSIDE_BOX
    return outside


def tally_causes(rows: Array, codes: Array, unassessed: Array) -> None:
    """Record in each row why its pixels were not assessed."""
    rows["missing_pixels"] = count_pixels(unassessed)
    if rows["missing_pixels"].any():
        for name, code in (("low_sun", LOW_SUN), ("limb", LIMB), ("outside", OUTSIDE_BOX)):
            rows[f"{name}_pixels"] = count_pixels(codes == code)
            rows["missing_pixels"] -= rows[f"{name}_pixels"]


def explain_unassessed(pixels: int, causes: Mapping[str, int]) -> str | None:
    """A sentence, if most of the pixels were not assessed. Any outside a box do not count."""
    pixels -= causes.get("outside", 0)
    found = {name: causes[name] for name in CAUSES if causes.get(name) and name != "outside"}
    if 2 * sum(found.values()) <= pixels:
        return None
    ranked = sorted(found, key=lambda name: -found[name])
    reasons = "; ".join(f"{CAUSES[name]} ({found[name] / pixels:.1%})" for name in ranked)
    return f"{sum(found.values()) / pixels:.1%} of the pixels were not assessed: {reasons}."
