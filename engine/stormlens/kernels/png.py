"""Undoing PNG's row filters. The PNG libraries take five times as long over a radar map."""

import numpy as np

from stormlens.kernels.jit import Array, Real, kernel, scalar

NONE, SUB, UP, AVERAGE, PAETH = range(5)


@scalar
def _paeth(left: Real, above: Real, corner: Real) -> Real:
    to_left, to_above = abs(above - corner), abs(left - corner)
    to_corner = abs(left + above - 2 * corner)
    vertical = above if to_above <= to_corner else corner
    return left if to_left <= min(to_above, to_corner) else vertical


@kernel
def unfilter(rows: Array) -> None:
    """In place, on 8-bit grey rows that each start with their filter's number."""
    above = np.zeros(rows.shape[1] - 1, np.uint8)
    for number in range(len(rows)):
        kind, row = rows[number, 0], rows[number, 1:]
        left = corner = np.int64(0)
        if kind == SUB:
            for x in range(row.size):
                left += np.int64(row[x])
                row[x] = left
        elif kind == UP:
            for x in range(row.size):
                row[x] += above[x]
        elif kind == AVERAGE:
            for x in range(row.size):
                row[x] = left = (np.int64(row[x]) + ((left + np.int64(above[x])) >> 1)) & 255
        elif kind == PAETH:
            for x in range(row.size):
                over = np.int64(above[x])
                # Most of a map is flat, where the predictor is known without waiting for it.
                guess = left if over == corner else _paeth(left, over, corner)
                row[x] = left = (np.int64(row[x]) + guess) & 255
                corner = over
        elif kind != NONE:
            raise ValueError("a row has an unknown filter")
        above = row
