"""Contingency counts in one pass, with no mask."""

import numpy as np

from stormlens.kernels.jit import Array, kernel

BLOCK = 2**15  # few enough pixels for 16-bit sums, so that a vector holds many of them


@kernel
def count_pairs(forecast: Array, observed: Array) -> Array:
    """Over (scene, 5), from (scene, pixel) arrays.

    The five are hits, misses, false alarms, correct rejections, and pixels where either side
    holds something other than 0, 1 or NaN.
    """
    totals = np.zeros((forecast.shape[0], 5), np.int64)
    for scene in range(forecast.shape[0]):
        for start in range(0, forecast.shape[1], BLOCK):
            said, seen = (
                forecast[scene, start : start + BLOCK],
                observed[scene, start : start + BLOCK],
            )
            hits = misses = false_alarms = rejections = strays = np.uint16(0)
            for pixel in range(said.size):
                a, b = said[pixel], seen[pixel]
                hits = np.uint16(hits + ((a == 1) & (b == 1)))
                misses = np.uint16(misses + ((a == 0) & (b == 1)))
                false_alarms = np.uint16(false_alarms + ((a == 1) & (b == 0)))
                rejections = np.uint16(rejections + ((a == 0) & (b == 0)))
                stray = ((a == a) & (a != 0) & (a != 1)) | ((b == b) & (b != 0) & (b != 1))
                strays = np.uint16(strays + stray)
            for place, count in enumerate((hits, misses, false_alarms, rejections, strays)):
                totals[scene, place] += count
    return totals


def count_pixels(mask: Array) -> Array:
    """True pixels of each scene. NumPy's fast count does not work along an axis."""
    return np.array([np.count_nonzero(scene) for scene in mask])
