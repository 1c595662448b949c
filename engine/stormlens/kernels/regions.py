"""Measures of regions of pixels."""

import numpy as np

from stormlens.kernels.jit import Array, kernel


@kernel
def count_within(marks: Array, outline: Array, box: Array, move: Array, stride: int) -> Array:
    """The pixels of an outline, widened by a cell and moved; and of those, how many have each mark.

    `marks` are over (y, x, mark). The outline is packed bits over its box, which is in cells.
    """
    top, left, height, width = box[0], box[1], box[2] - box[0], box[3] - box[1]
    wider = np.zeros((height + 2, width + 2), np.bool_)
    for cell in range(height * width):
        if outline[cell >> 3] >> (7 - (cell & 7)) & 1:
            wider[cell // width : cell // width + 3, cell % width : cell % width + 3] = True
    counts = np.zeros(1 + marks.shape[2], np.int64)
    for row in range(wider.shape[0] * stride):
        y = (top - 1) * stride + row + move[0]
        for column in range(wider.shape[1] * stride):
            x = (left - 1) * stride + column + move[1]
            if wider[row // stride, column // stride]:
                counts[0] += 1
                if 0 <= y < marks.shape[0] and 0 <= x < marks.shape[1]:
                    for mark in range(marks.shape[2]):
                        counts[1 + mark] += marks[y, x, mark]
    return counts


def elongation(down: Array, across: Array, covariance: Array) -> Array:
    """The longer axis over the shorter, from the variances of a shape's pixels."""
    gap = np.hypot(down - across, 2 * covariance)
    return np.asarray(np.sqrt((down + across + gap) / (down + across - gap)))
