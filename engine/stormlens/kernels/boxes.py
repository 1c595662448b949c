"""Means within boxes, by summed-area tables."""

import numpy as np

from stormlens.kernels.jit import Array, kernel, scalar


@scalar
def _up_to(table: Array, y: float, x: float) -> float:
    """The sum above and left of a point. Within a pixel, that is bilinear."""
    row, column = min(int(y), table.shape[0] - 2), min(int(x), table.shape[1] - 2)
    down, across = y - row, x - column
    above = (1 - across) * table[row, column] + across * table[row, column + 1]
    below = (1 - across) * table[row + 1, column] + across * table[row + 1, column + 1]
    return float((1 - down) * above + down * below)


@scalar
def _within(table: Array, left: float, top: float, right: float, bottom: float) -> float:
    lower = _up_to(table, bottom, right) - _up_to(table, bottom, left)
    return lower - (_up_to(table, top, right) - _up_to(table, top, left))


@kernel
def box_means(image: Array, boxes: Array) -> Array:
    """Boxes are left, top, right and bottom, from 0 to 1. NaN where one has no known pixel."""
    height, width = image.shape
    sums, known = np.zeros((height + 1, width + 1)), np.zeros((height + 1, width + 1))
    for row in range(height):
        total = count = 0.0
        for column in range(width):
            if not np.isnan(image[row, column]):
                total += image[row, column]
                count += 1
            sums[row + 1, column + 1] = sums[row, column + 1] + total
            known[row + 1, column + 1] = known[row, column + 1] + count
    means = np.empty(len(boxes))
    for n, box in enumerate(boxes):
        edges = box[0] * width, box[1] * height, box[2] * width, box[3] * height
        pixels = _within(known, *edges)
        means[n] = _within(sums, *edges) / pixels if pixels > 1e-6 else np.nan
    return means
