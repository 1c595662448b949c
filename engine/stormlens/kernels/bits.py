"""Tables of yes and no, as bits."""

import numpy as np

from stormlens.kernels.jit import Array, inner_loop, kernel


@inner_loop
def _set_bit(row: Array, bit: np.uint8, octets: Array) -> None:
    for column in range(row.size):
        octets[column] |= bit if row[column] else np.uint8(0)


@inner_loop
def _move(octets: Array, shift: np.uint64, words: Array) -> None:
    for column in range(octets.size):
        words[column] |= np.uint64(octets[column]) << shift
        octets[column] = 0


@kernel
def pack_columns(rows: Array) -> Array:
    """From (row, column) to (column, word of 64 rows), reading the rows as they lie in memory.

    Eight rows meet in bytes first, of which a vector holds eight times as many as of words.
    """
    words = np.zeros((-(-len(rows) // 64), rows.shape[1]), np.uint64)
    octets = np.zeros(rows.shape[1], np.uint8)
    for row in range(len(rows)):
        _set_bit(rows[row], np.uint8(1 << (row & 7)), octets)
        if row & 7 == 7 or row == len(rows) - 1:
            _move(octets, np.uint64(row & 56), words[row >> 6])
    return words.T
