"""From the instrument's counts to physical units."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stormlens.kernels.jit import NAN, ONE, ZERO, Array, Real, kernel, scalar

MISSING_COUNT = np.uint16(65535)
WORST_USABLE_QUALITY = 1


@scalar
def linear(count: Real, gain: Real, bias: Real) -> Real:
    return NAN if count == MISSING_COUNT else np.float32(count) * gain + bias


class KelvinTables(NamedTuple):
    """Calibration changes a few times a year, so a table saves a logarithm for each pixel."""

    kelvin: Array  # (table, count)
    of_scene: Array


def kelvin_tables(calibration: Array) -> KelvinTables:
    """A scene's row is scale, offset, fk1, fk2, bc1, bc2; fk1 is NaN where counts are kelvin."""
    numbers: dict[bytes, int] = {}
    of_scene = [numbers.setdefault(row.tobytes(), len(numbers)) for row in calibration]
    tables = np.array([_remembered_table(row) for row in numbers], np.float32, ndmin=2)
    return KelvinTables(tables, np.array(of_scene, np.int32))


@lru_cache(maxsize=32)
def _remembered_table(calibration: bytes) -> Array:
    return _kelvin_of_every_count(np.frombuffer(calibration, np.float32))


@kernel
def _kelvin_of_every_count(calibration: Array) -> Array:
    scale, offset, fk1, fk2, bc1, bc2 = calibration
    table = np.empty(MISSING_COUNT + 1, np.float32)
    for count in range(table.size):
        value = linear(count, scale, offset)
        if not math.isnan(fk1):
            value = (fk2 / math.log(fk1 / value + ONE) - bc1) / bc2 if value > ZERO else NAN
        table[count] = value
    return table


@kernel
def temperature(counts: Array, tables: KelvinTables) -> Array:
    """Brightness temperature in K of (scene, y, x) counts."""
    result = np.empty(counts.shape, np.float32)
    for scene in range(counts.shape[0]):
        table = tables.kelvin[tables.of_scene[scene]]
        pixels = counts[scene].ravel()
        values = result[scene].reshape(-1)
        for pixel in range(pixels.size):
            values[pixel] = table[pixels[pixel]]
    return result


@kernel
def reflectance(counts: Array, calibration: Array) -> Array:
    """Reflectance factor of (scene, y, x) counts; `calibration` holds a gain and bias a scene."""
    result = np.empty(counts.shape, np.float32)
    for scene in range(counts.shape[0]):
        gain, bias = calibration[scene]
        pixels = counts[scene].ravel()
        values = result[scene].reshape(-1)
        for pixel in range(pixels.size):
            values[pixel] = linear(pixels[pixel], gain, bias)
    return result


@kernel
def drop_flagged(counts: Array, quality: Array) -> None:
    """Turn the counts whose quality flag makes them unusable into missing ones."""
    pixels, flags = counts.reshape(-1), quality.reshape(-1)
    for pixel in range(pixels.size):
        pixels[pixel] = MISSING_COUNT if flags[pixel] > WORST_USABLE_QUALITY else pixels[pixel]
