"""From a window of counts to features, detections and their tally: what a task asks of a device."""

from typing import NamedTuple

import numpy as np

from stormlens.kernels import ebm
from stormlens.kernels.calibration import KelvinTables, temperature
from stormlens.kernels.features import paper_features
from stormlens.kernels.geometry import Sines
from stormlens.kernels.illumination import LIMB, OUTSIDE_BOX, Lighting, illuminate
from stormlens.kernels.infrared_window import Limits, detect_tops
from stormlens.kernels.jit import Array, also_on_gpu
from stormlens.kernels.tally import NOT_KNOWN, tally


class Scan(NamedTuple):
    """A tile of some scenes with its halo. Pixels are over (scene, y, x); some may be absent."""

    infrared: Array
    tables: KelvinTables
    visible: Array  # absent at night
    visible_calibration: Array
    light: Lighting
    tile: tuple[int, int, int, int]  # top, bottom, left and right, within the window
    outside: Array  # whether a pixel of the tile is outside the box; absent with no box
    labels: Array  # of the tile; absent where the tally needs none

    @property
    def tile_shape(self) -> tuple[int, int, int]:
        top, bottom, left, right = self.tile
        return len(self.infrared), bottom - top, right - left

    def cropped(self, pixels: Array) -> Array:
        top, bottom, left, right = self.tile
        return pixels[:, top:bottom, left:right]


class Features(NamedTuple):
    tally: Array  # a pixel that has every feature counts as NO
    values: tuple[Array, ...]


class Detections(NamedTuple):
    tally: Array
    detected: Array
    probability_steps: Array | None = None
    decided_by: Array | None = None


@also_on_gpu
def find_features(scan: Scan) -> Features:
    values, codes = _features_and_codes(scan)
    missing = np.isnan(values[0] + values[1]) * NOT_KNOWN
    return Features(tally(missing, codes, scan.labels), values)


@also_on_gpu
def detect_by_model(scan: Scan, model: ebm.Tables, highest_no: int) -> Detections:
    values, codes = _features_and_codes(scan)
    steps, detected = judge(values, model, highest_no)
    return Detections(tally(detected, codes, scan.labels), detected, steps)


def judge(features: tuple[Array, ...], model: ebm.Tables, highest_no: int) -> tuple[Array, Array]:
    """Probability steps and detections, in the features' shape."""
    steps, shape = (
        ebm.probability_steps(tuple(own.ravel() for own in features), model),
        features[0].shape,
    )
    return steps.reshape(shape), ebm.decide(steps, highest_no).reshape(shape)


def detect_by_texture(scan: Scan, centres: Sines, limits: Limits) -> Detections:
    kelvin, codes = viewed_temperature(scan)
    detected, codes = scan.cropped(detect_tops(kelvin, centres, limits)), scan.cropped(codes)
    if scan.outside.size:
        detected = np.where(scan.outside, NOT_KNOWN, detected)
        codes = np.where(scan.outside, OUTSIDE_BOX, codes)
    return Detections(tally(detected, codes, scan.labels), detected)


@also_on_gpu
def viewed_temperature(scan: Scan) -> tuple[Array, Array]:
    """Kelvin, NaN on the limb, and view codes of the whole window. The box plays no part."""
    kelvin, codes = temperature(scan.infrared, scan.tables), illuminate(scan.light)[1]
    kelvin[codes == LIMB] = np.nan
    return kelvin, codes


def viewed(scan: Scan) -> tuple[Array, Array, Array]:
    """Of the whole window: kelvin, the sun's secant at the corners, and view codes."""
    secant, codes = illuminate(scan.light)
    if scan.outside.size:
        scan.cropped(codes)[scan.outside] = OUTSIDE_BOX
    return temperature(scan.infrared, scan.tables), secant, codes


def paper_values(scan: Scan, kelvin: Array, secant: Array, codes: Array) -> tuple[Array, ...]:
    """The three features of the tile. `kelvin` is masked in place."""
    if scan.visible.size:
        values = paper_features(scan.visible, scan.visible_calibration, secant, codes, kelvin)
    else:
        kelvin[codes >= LIMB] = np.nan
        values = np.full_like(kelvin, np.nan), np.full_like(kelvin, np.nan), kelvin
    return tuple(np.ascontiguousarray(scan.cropped(one)) for one in values)


def _features_and_codes(scan: Scan) -> tuple[tuple[Array, ...], Array]:
    kelvin, secant, codes = viewed(scan)
    return paper_values(scan, kelvin, secant, codes), scan.cropped(codes)
