"""A GPU thread's share of the features: one 2 km pixel, which is 4x4 counts of channel 2."""

import numpy as np
from numba import cuda

from stormlens.kernels.calibration import linear
from stormlens.kernels.features import (
    FINE_CENTRES,
    PER_WINDOW_PIXEL,
    REACH,
    band_sum,
    between,
    grey,
    mirrored,
)
from stormlens.kernels.geometry import FINE
from stormlens.kernels.gpu.jit import THREADS, gpu_function
from stormlens.kernels.illumination import view_code, zenith_cosines
from stormlens.kernels.jit import ONE, ZERO, Array, Index, Real, scalar

COUNT_BITS = 16
Corner = tuple[Real, ...]  # the sun's and the satellite's zenith cosines, and the secant
Edge = tuple[Corner, Corner]  # left and right


@gpu_function
def shared_edge(sight: tuple[Real, ...], sun: tuple[Real, ...], corners: Array) -> Edge:
    """Each thread works out its left corner, and takes the right one from its neighbour."""
    lane = cuda.threadIdx.x
    solar, orbital = zenith_cosines(sight, sun)
    left = solar, orbital, ONE / solar
    corners[0, lane], corners[1, lane], corners[2, lane] = left
    cuda.syncthreads()
    beside = (lane + 1) % THREADS
    return left, (corners[0, beside], corners[1, beside], corners[2, beside])


@scalar
def view_between(upper: Edge, lower: Edge, min_sun_cosine: Real) -> Real:
    a, b, c, d = upper[0], lower[0], upper[1], lower[1]
    return view_code((a[0], b[0], c[0], d[0]), (a[1], b[1], c[1], d[1]), min_sun_cosine)


@scalar
def to_grey(words: Array, gain: Real, bias: Real, upper: Edge, lower: Edge, band: Array) -> None:
    """Each word holds one row of the pixel's counts."""
    for part in range(FINE):
        top = between(upper[0][2], upper[1][2], FINE_CENTRES[part])
        bottom = between(lower[0][2], lower[1][2], FINE_CENTRES[part])
        for row in range(FINE):
            count = np.uint16(words[row] >> np.uint64(COUNT_BITS * part))
            band[row, part] = grey(
                linear(count, gain, bias), between(top, bottom, FINE_CENTRES[row])
            )


@gpu_function
def sum_columns(
    band: Array, number: Index, height: Index, carried: Array, first_bands: Array, sums: Array
) -> None:
    """Sums of the nine rows around the pixel above `band`, which below the scene is the last band.

    `carried` holds the sums of the two bands before. Rows beyond the scene are mirrored.
    """
    lane, following = cuda.threadIdx.x, cuda.local.array(FINE, np.float32)
    for part in range(FINE):
        following[part] = band[0, part] if number < height else band[FINE - 2, part]
    if number == 0:
        for row in range(FINE):
            for part in range(FINE):
                first_bands[row, part, lane] = band[row, part]
    elif number == 1:
        for part in range(FINE):
            third, second = first_bands[3, part, lane], first_bands[2, part, lane]
            carried[0, part] = band_sum(following[part], third, second, first_bands[1, part, lane])
    for part in range(FINE):
        sums[part, lane] = carried[0, part] + carried[1, part] + following[part]
        carried[0, part] = carried[1, part]
        carried[1, part] = band_sum(band[0, part], band[1, part], band[2, part], band[3, part])


@scalar
def window_mean(sums: Array, column: Index, leftmost: int, width: int) -> Real:
    """`sums` is over (part, thread), so that neighbouring threads use different memory banks."""
    total = ZERO
    for step in range(2 * REACH + 1):
        place = np.uint32(mirrored(FINE * column + step - REACH, FINE * width) - FINE * leftmost)
        total += sums[place % FINE, place // FINE]
    return total * PER_WINDOW_PIXEL
