"""Tables of yes and no, as bits."""

import numpy as np

from stormlens.kernels.jit import Array, inner_loop, kernel


@inner_loop
def _set_bit(row: Array, bit: np.uint64, words: Array) -> None:
    for column in range(row.size):
        words[column] |= np.uint64(row[column] != 0) << bit


@kernel
def pack_columns(rows: Array) -> Array:
    """From (row, column) to (column, word of 64 rows), reading the rows as they lie in memory."""
    words = np.zeros((-(-len(rows) // 64), rows.shape[1]), np.uint64)
    for row in range(len(rows)):
        _set_bit(rows[row], np.uint64(row & 63), words[row >> 6])
    return words.T
