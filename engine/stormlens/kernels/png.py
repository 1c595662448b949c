"""Undoing PNG's row filters. The PNG libraries take five times as long over a radar map."""

import numpy as np

from stormlens.kernels.jit import Array, Index, Real, inner_loop, kernel, scalar

NONE, SUB, UP, AVERAGE, PAETH = range(5)


@scalar
def _paeth(left: Real, above: Real, corner: Real) -> Real:
    to_left, to_above = abs(above - corner), abs(left - corner)
    to_corner = abs(left + above - 2 * corner)
    vertical = above if to_above <= to_corner else corner
    return left if to_left <= min(to_above, to_corner) else vertical


@kernel
def unfilter(rows: Array, depth: int = 1) -> None:
    """In place, on grey rows of `depth` bytes a pixel that start with their filter's number."""
    above = np.zeros(rows.shape[1] - 1, np.uint8)
    for number in range(len(rows)):
        kind, row = rows[number, 0], rows[number, 1:]
        if kind == UP:
            for x in range(row.size):
                row[x] += above[x]
        elif kind > PAETH:
            raise ValueError("a row has an unknown filter")
        elif kind != NONE:
            for byte in range(depth):
                _unfilter_bytes(kind, row[byte:], above[byte:], np.uint64(depth))
        above = row


@inner_loop
def _unfilter_bytes(kind: int, row: Array, above: Array, depth: Index) -> None:
    left = corner = np.int64(0)
    places = range(np.uint64(0), np.uint64(row.size), depth)
    if kind == SUB:
        for x in places:
            left += np.int64(row[x])
            row[x] = left
    elif kind == AVERAGE:
        for x in places:
            row[x] = left = (np.int64(row[x]) + ((left + np.int64(above[x])) >> 1)) & 255
    else:
        for x in places:
            over = np.int64(above[x])
            # Most of a map is flat, where the predictor is known without waiting for it.
            guess = left if over == corner else _paeth(left, over, corner)
            row[x] = left = (np.int64(row[x]) + guess) & 255
            corner = over
