"""A model's probabilities against labels, in bins whose edges are exactly thresholds."""

import numpy as np

from stormlens.kernels.ebm import MISSING_PROBABILITY, PROBABILITY_STEPS
from stormlens.kernels.jit import Array, kernel

PIXELS, STEPS = range(2)
STRIP = 64


@kernel
def add_to_histogram(steps: Array, labels: Array, histogram: Array) -> int:
    """Adds flat pixels over (label, bin, PIXELS or STEPS), and returns their squared error.

    Of n + 1 bins, those after the k-th have the pixels above the threshold k / n. Most strips lie
    wholly in the first two and have no convection, and are summed by vectors.
    """
    thresholds, error = np.uint64(histogram.shape[1] - 1), 0
    lowest = np.uint16(PROBABILITY_STEPS // thresholds)
    for start in range(0, steps.size, STRIP):
        said, seen = steps[start : start + STRIP], labels[start : start + STRIP]
        others, zeros, total, squares = np.uint32(0), np.uint32(0), np.uint32(0), np.uint32(0)
        for pixel in range(said.size):
            step = np.uint32(said[pixel])
            others = np.uint32(others + ((step > lowest) | (seen[pixel] != 0)))
            zeros, total = np.uint32(zeros + (step == 0)), np.uint32(total + step)
            squares = np.uint32(squares + step * step)
        if not others:
            histogram[0, 0, PIXELS] += zeros
            histogram[0, 1, PIXELS] += said.size - zeros
            histogram[0, 1, STEPS] += total
            error += int(squares)
            continue
        for pixel in range(said.size):
            if seen[pixel] >= 0 and said[pixel] != MISSING_PROBABILITY:
                label, own = np.uint8(seen[pixel]), np.int64(said[pixel])
                scaled = np.uint64(own) * thresholds + np.uint64(PROBABILITY_STEPS - 1)
                histogram[label, scaled // np.uint64(PROBABILITY_STEPS), PIXELS] += 1
                histogram[label, scaled // np.uint64(PROBABILITY_STEPS), STEPS] += own
                error += (own - label * PROBABILITY_STEPS) ** 2
    return error


def blank_histogram(thresholds: int) -> Array:
    return np.zeros((2, thresholds + 1, 2), np.int64)
