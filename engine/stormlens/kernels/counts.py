"""Contingency counts in one pass, with no mask."""

import numpy as np

from stormlens.kernels.jit import Array, Real, also_on_gpu, kernel, scalar

BLOCK = 2**15  # few enough pixels for 16-bit sums, so that a vector holds many of them
VERDICTS = 5


@scalar
def verdicts(a: Real, b: Real) -> tuple[bool, bool, bool, bool, bool]:
    """Hit, miss, false alarm, correct rejection, and whether a side is not 0, 1 or NaN."""
    no, yes = np.int8(0), np.int8(1)  # a bare literal would promote float32 to float64
    stray = ((a == a) & (a != no) & (a != yes)) | ((b == b) & (b != no) & (b != yes))
    return (
        (a == yes) & (b == yes),
        (a == no) & (b == yes),
        (a == yes) & (b == no),
        (a == no) & (b == no),
        stray,
    )


@also_on_gpu
@kernel
def count_pairs(forecast: Array, observed: Array) -> Array:
    """The sum of each verdict over flat arrays."""
    totals = np.zeros(VERDICTS, np.int64)
    for start in range(0, forecast.size, BLOCK):
        said, seen = forecast[start : start + BLOCK], observed[start : start + BLOCK]
        hits = misses = false_alarms = rejections = strays = np.uint16(0)
        for pixel in range(said.size):
            hit, miss, false_alarm, rejection, stray = verdicts(said[pixel], seen[pixel])
            hits = np.uint16(hits + hit)
            misses = np.uint16(misses + miss)
            false_alarms = np.uint16(false_alarms + false_alarm)
            rejections = np.uint16(rejections + rejection)
            strays = np.uint16(strays + stray)
        for place, count in enumerate((hits, misses, false_alarms, rejections, strays)):
            totals[place] += count
    return totals


def count_pixels(mask: Array) -> Array:
    """True pixels of each scene. NumPy's fast count does not work along an axis."""
    return np.array([np.count_nonzero(scene) for scene in mask])
