"""Five features of channel 13 alone, in one pass over the rows of a 9x9 window.

Each column of the window is summed up once, for the nine pixels that share it.
"""

import math

import numpy as np

from stormlens.kernels.elementary import root
from stormlens.kernels.features import COOL_K
from stormlens.kernels.infrared_window import BEARINGS, FEWEST_SAMPLES
from stormlens.kernels.jit import NAN, ONE, ZERO, Array, Index, Real, inner_loop, kernel, scalar

INFRARED_FEATURES = (
    "anvil_minus_pixel",
    "infrared_texture_3",
    "infrared_texture_9",
    "infrared_contrast_3",
    "infrared_contrast_9",
)
REACH, SIDE = 4, 9
RING_ROWS = tuple(np.rint(REACH - REACH * np.cos(BEARINGS)).astype(np.uint32))
RING_COLUMNS = tuple(np.rint(REACH + REACH * np.sin(BEARINGS)).astype(np.uint32))
ENOUGH_SAMPLES = np.float32(FEWEST_SAMPLES)
NINTH, PER_PAIR_OF_3, PER_PAIR_OF_9 = (np.float32(1 / count) for count in (9, 12, 144))
MEAN, VARIANCE, DOWN, ACROSS = SUMS = (0, 1, 2, 3)


@scalar
def _square(value: Real) -> Real:
    return value * value


@scalar
def column_mean(rows: Array, column: Index) -> Real:
    total = ZERO
    for row in range(SIDE):
        total += rows[row, column]
    return total * NINTH


@scalar
def column_variance(rows: Array, column: Index, mean: Real) -> Real:
    total = ZERO
    for row in range(SIDE):
        total += _square(rows[row, column] - mean)
    return total * NINTH


@scalar
def pairs_down(rows: Array, column: Index) -> Real:
    total = ZERO
    for row in range(SIDE - 1):
        total += _square(rows[row, column] - rows[row + 1, column])
    return total


@scalar
def pairs_across(rows: Array, column: Index) -> Real:
    total = ZERO
    for row in range(SIDE):
        total += _square(rows[row, column] - rows[row, column + 1])
    return total


@scalar
def anvil_minus_pixel(rows: Array, left: Index) -> Real:
    own, samples, excess = rows[REACH, left + REACH], ZERO, ZERO
    for direction in range(len(RING_ROWS)):
        sample = rows[RING_ROWS[direction], left + RING_COLUMNS[direction]]
        samples += ZERO if sample > COOL_K else ONE
        excess += ZERO if sample > COOL_K else sample - own  # NaN carries over
    unknown = NAN if math.isnan(own + excess) else ZERO
    in_anvil = (own <= COOL_K) & (samples >= ENOUGH_SAMPLES)
    return excess / (samples if samples > ONE else ONE) if in_anvil else unknown


@scalar
def texture_3(rows: Array, left: Index) -> Real:
    own, total, squares = rows[REACH, left + REACH], ZERO, ZERO
    for row in range(REACH - 1, REACH + 2):
        for step in range(REACH - 1, REACH + 2):
            total += rows[row, left + step] - own
            squares += _square(rows[row, left + step] - own)
    # One of the differences is 0, which keeps this well above its rounding.
    return root(squares * NINTH - _square(total * NINTH))


@scalar
def contrast_3(rows: Array, left: Index) -> Real:
    total = ZERO
    for line in range(REACH - 1, REACH + 2):
        for step in range(REACH - 1, REACH + 1):
            total += _square(rows[line, left + step] - rows[line, left + step + 1])
            total += _square(rows[step, left + line] - rows[step + 1, left + line])
    return root(total * PER_PAIR_OF_3)


@scalar
def texture_9(sums: Array, left: Index) -> Real:
    """The variance within the columns plus that between them, which subtracts no large numbers."""
    total, variance = ZERO, ZERO
    for step in range(SIDE):
        total += sums[MEAN, left + step]
    for step in range(SIDE):
        variance += sums[VARIANCE, left + step] + _square(sums[MEAN, left + step] - total * NINTH)
    return root(variance * NINTH)


@scalar
def contrast_9(sums: Array, left: Index) -> Real:
    total = sums[DOWN, left + SIDE - 1]
    for step in range(SIDE - 1):
        total += sums[DOWN, left + step] + sums[ACROSS, left + step]
    return root(total * PER_PAIR_OF_9)


@scalar
def clamped(position: Index, size: Index) -> Index:
    return min(max(position, 0), size - 1)


@inner_loop
def _sum_columns(rows: Array, sums: Array) -> None:
    mean, variance, down, across = sums[MEAN], sums[VARIANCE], sums[DOWN], sums[ACROSS]
    for column in range(mean.size):
        mean[column] = column_mean(rows, column)
    for column in range(mean.size):
        variance[column] = column_variance(rows, column, mean[column])
    for column in range(mean.size):
        down[column] = pairs_down(rows, column)
    for column in range(mean.size - 1):
        across[column] = pairs_across(rows, column)


@inner_loop
def _feature_rows(rows: Array, sums: Array, found: Array, scene: int, row: int) -> None:
    """A loop that writes one array vectorises, where one that writes five does not."""
    line = found[0, scene, row]
    for left in range(line.size):
        line[left] = anvil_minus_pixel(rows, left)
    line = found[1, scene, row]
    for left in range(line.size):
        line[left] = texture_3(rows, left)
    line = found[2, scene, row]
    for left in range(line.size):
        line[left] = texture_9(sums, left)
    line = found[3, scene, row]
    for left in range(line.size):
        line[left] = contrast_3(rows, left)
    line = found[4, scene, row]
    for left in range(line.size):
        line[left] = contrast_9(sums, left)


@inner_loop
def _take_row(source: Array, first: int, target: Array) -> None:
    start, stop = max(-first, 0), min(source.size - first, target.size)
    inner, values = target[start:stop], source[first + start :]
    for column in range(inner.size):
        inner[column] = values[column]
    target[:start], target[stop:] = source[0], source[-1]


@kernel
def infrared_features(kelvin: Array, tile: tuple[int, int, int, int]) -> Array:
    """Of the tile, over (feature, scene, y, x). Beyond `kelvin`, its edge pixels are repeated.

    Each row is kept twice in a ring, so that any nine lie in order and stay in cache.
    """
    top, bottom, left, right = tile
    width = right - left
    found = np.empty((len(INFRARED_FEATURES), len(kelvin), bottom - top, width), np.float32)
    ring = np.empty((2 * SIDE, width + 2 * REACH), np.float32)
    sums = np.empty((len(SUMS), width + 2 * REACH), np.float32)
    for scene in range(len(kelvin)):
        for taken in range(bottom - top + 2 * REACH):
            source = kelvin[scene, clamped(top - REACH + taken, kelvin.shape[1])]
            _take_row(source, left - REACH, ring[taken % SIDE])
            _take_row(source, left - REACH, ring[taken % SIDE + SIDE])
            if taken >= 2 * REACH:
                row = taken - 2 * REACH
                rows = ring[row % SIDE : row % SIDE + SIDE]
                _sum_columns(rows, sums)
                _feature_rows(rows, sums, found, scene, row)
    return found
