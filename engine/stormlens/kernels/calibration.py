"""From the instrument's counts to physical units."""

import math

import numpy as np

from stormlens.kernels.jit import NAN, ONE, ZERO, Array, Real, kernel, scalar

MISSING_COUNT = np.uint16(65535)
WORST_USABLE_QUALITY = 1


@scalar
def linear(count: Real, gain: Real, bias: Real) -> Real:
    return NAN if count == MISSING_COUNT else np.float32(count) * gain + bias


@scalar
def kelvin(count: Real, calibration: Array) -> Real:
    """`calibration` is scale, offset, fk1, fk2, bc1, bc2; fk1 is NaN where counts are kelvin."""
    value = linear(count, calibration[0], calibration[1])
    if math.isnan(calibration[2]):
        return value
    if not value > ZERO:
        return NAN
    effective = calibration[3] / math.log(calibration[2] / value + ONE)
    return (effective - calibration[4]) / calibration[5]


@kernel
def temperature(counts: Array, calibration: Array) -> Array:
    """Brightness temperature in K of (scene, y, x) counts, with one calibration row a scene.

    A scene uses a few thousand distinct counts, so a table saves a logarithm per pixel.
    """
    result = np.empty(counts.shape, np.float32)
    table = np.empty(MISSING_COUNT + 1, np.float32)
    table[MISSING_COUNT] = NAN
    for scene in range(counts.shape[0]):
        pixels = counts[scene].ravel()
        values = result[scene].reshape(-1)
        lowest, stop = MISSING_COUNT, np.uint16(0)
        for pixel in range(pixels.size):
            lowest = min(lowest, pixels[pixel])
            stop = max(stop, np.uint16(pixels[pixel] + 1))  # the missing count wraps to 0
        for count in range(np.int64(lowest), np.int64(stop)):
            table[count] = kelvin(count, calibration[scene])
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
