"""A numerical table's sums within each class of its rows."""

import numpy as np

from stormlens.kernels.jit import Array, kernel


@kernel
def centred_sums(rows: Array, labels: Array, classes: int) -> tuple[Array, Array, Array]:
    """Each column's mean; and by (class, column) the sums of deviations and of their squares.

    Values count from the first row's, which leaves a constant column exactly 0.
    """
    first, shift = rows[0], np.zeros(rows.shape[1])
    for row in rows:
        for column in range(row.size):
            shift[column] += row[column] - first[column]
    shift /= len(rows)
    sums, squares = np.zeros((classes, first.size)), np.zeros((classes, first.size))
    for number in range(len(rows)):
        row, own_sums, own_squares = rows[number], sums[labels[number]], squares[labels[number]]
        for column in range(row.size):
            deviation = row[column] - first[column] - shift[column]
            own_sums[column] += deviation
            own_squares[column] += deviation * deviation
    return first + shift, sums, squares
