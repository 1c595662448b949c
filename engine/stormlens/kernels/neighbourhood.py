"""Scores that forgive a small displacement, from one summed-area table of both fields.

Pixels are 1, 0 or -1. One that is -1 on either side is an event on neither.
"""

import numpy as np

from stormlens.kernels.elementary import root
from stormlens.kernels.geometry import Sines, sight_of
from stormlens.kernels.infrared_window import SMALLEST_PIXEL_KM, Frame, local_frame, squared_km
from stormlens.kernels.jit import ZERO, Array, Real, inner_loop, kernel, scalar

# Detections count in the low half of a word, and labels in the high one. Sums may wrap around.
HALF_BITS, LOW_HALF = np.uint32(16), np.uint32(0xFFFF)
WIDEST_WINDOW = 255
SIDE_KM = np.float32(SMALLEST_PIXEL_KM)
JUST_UNDER = 0.9999
FAR = np.float32(np.inf)


@scalar
def _events(said: Real, seen: Real) -> Real:
    both = np.uint32(np.uint32(said) | np.uint32(np.uint32(seen) << HALF_BITS))
    return both if (said | seen) >= 0 else np.uint32(0)


@scalar
def _box(table: Array, top: int, bottom: int, left: int, right: int) -> Real:
    return np.uint32(
        table[bottom, right] - table[bottom, left] - table[top, right] + table[top, left]
    )


@kernel
def summed_events(detected: Array, labels: Array) -> tuple[Array, Array]:
    """Of one scene: the table, and how many of the rows above each have any event."""
    height, width = detected.shape
    table, busy = np.empty((height + 1, width + 1), np.uint32), np.zeros(height + 1, np.int32)
    table[0], table[:, 0] = 0, 0
    for row in range(height):
        said, seen, above, own = detected[row], labels[row], table[row, 1:], table[row + 1, 1:]
        found = running = np.uint32(0)
        for column in range(width):
            found = np.uint32(found | _events(said[column], seen[column]))
        busy[row + 1] = busy[row] + (found != 0)
        if found:
            for column in range(width):
                running = np.uint32(running + _events(said[column], seen[column]))
                own[column] = above[column] + running
        else:
            for column in range(width):
                own[column] = above[column]
    return table, busy


@inner_loop
def _window_row(above: Array, below: Array, side: int) -> tuple[Real, Real]:
    above_right, below_right, squares, products = (
        above[side:],
        below[side:],
        np.int64(0),
        np.int64(0),
    )
    for left in range(above_right.size):
        both = np.uint32(below_right[left] - below[left] - above_right[left] + above[left])
        said, seen = np.int64(both & LOW_HALF), np.int64(both >> HALF_BITS)
        squares += said * said + seen * seen
        products += said * seen
    return squares - 2 * products, squares


@kernel
def fraction_sums(table: Array, busy: Array, sides: Array) -> Array:
    """Over (side, 2): for all whole windows, the sums of (f - o)^2 and of f^2 + o^2, in pixels."""
    sums = np.zeros((len(sides), 2), np.int64)
    for number, side in enumerate(sides):
        for top in range(len(table) - side):
            if busy[top + side] > busy[top]:
                error, worst = _window_row(table[top], table[top + side], side)
                sums[number, 0] += error
                sums[number, 1] += worst
    return sums


@scalar
def _has_event(table: Array, half: Real, row: int, column: int, reach: int) -> bool:
    top, bottom = max(row - reach, 0), min(row + reach + 1, table.shape[0] - 1)
    left, right = max(column - reach, 0), min(column + reach + 1, table.shape[1] - 1)
    return bool(_box(table, top, bottom, left, right) >> half & LOW_HALF)


@scalar
def _nearest(table: Array, half: Real, row: int, column: int, frame: Frame, reach: int) -> Real:
    """Squared km to the other side's nearest event. Rows go outwards, while they may be nearer."""
    height, width = table.shape[0] - 1, table.shape[1] - 1
    left, right, best = max(column - reach, 0), min(column + reach + 1, width), FAR
    for turn in range(2 * reach + 1 if _has_event(table, half, row, column, reach) else 0):
        down = (turn + 1) // 2 * (1 if turn % 2 else -1)
        if (SMALLEST_PIXEL_KM * down) ** 2 >= best:
            break
        y = row + down
        if 0 <= y < height and _box(table, y, y + 1, left, right) >> half & LOW_HALF:
            for x in range(left, right):
                if _box(table, y, y + 1, x, x + 1) >> half & LOW_HALF:
                    best = min(best, squared_km(frame, down, x - column))
    return best


@kernel
def near_misses(
    detected: Array, labels: Array, table: Array, busy: Array, centres: Sines, km: Array
) -> Array:
    """Over (distance, 2): the misses with a detection so near, and the false alarms with a label.

    `centres` are of this scene alone. With none, pixels are squares of the smallest size.
    """
    counts, reach = np.zeros((len(km), 2), np.int64), int(km.max() // SMALLEST_PIXEL_KM)
    shortest = km.min()
    for row in range(len(detected)):
        said, seen = detected[row], labels[row]
        for column in range(said.size if busy[row + 1] > busy[row] else 0):
            if said[column] ^ seen[column] != 1 or said[column] < 0:
                continue
            frame = SIDE_KM, ZERO, ZERO, SIDE_KM
            if len(centres.x):
                frame = local_frame(sight_of(centres, 0, row, column))
            half, best = HALF_BITS * np.uint32(said[column]), ZERO
            diagonal = root(max(squared_km(frame, 1, 1), squared_km(frame, 1, -1)))
            surely_near = int(shortest / diagonal * JUST_UNDER) if diagonal > 0 else 0
            if not _has_event(table, half, row, column, surely_near):
                best = _nearest(table, half, row, column, frame, reach)
            for number in range(len(km)):
                counts[number, said[column]] += best <= km[number] * km[number]
    return counts


@kernel
def as_marks(values: Array) -> tuple[Array, int]:
    """A user's flat pixels as 1, 0 and -1; and how many are not 1, 0 or NaN."""
    marks, strays, no, yes = np.empty(values.size, np.int8), 0, np.int8(0), np.int8(1)
    for pixel in range(values.size):
        value = values[pixel]
        marks[pixel] = np.int8(value == yes) - np.int8(value != value)
        strays += (value == value) & (value != no) & (value != yes)
    return marks, strays
