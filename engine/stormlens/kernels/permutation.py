"""A table's sums by class under many labellings, and how surprising such a sum is.

Evidence is minus the logarithm of a tail probability.
"""

import math

import numpy as np

from stormlens.kernels.jit import Array, inner_loop, kernel, scalar

LOWEST_BITS = np.uint64(0x0101010101010101)
MOST_IN_A_BYTE = 255
CACHED_BYTES = 1 << 15


@inner_loop
def _add_bit(words: Array, bit: np.uint64, lanes: Array) -> None:
    for place in range(words.size):
        lanes[place] += (words[place] >> bit) & LOWEST_BITS


@inner_loop
def _add(values: Array, totals: Array) -> None:
    for place in range(totals.size):
        totals[place] += values[place]


@inner_loop
def _carry(partial: Array, totals: Array) -> None:
    _add(partial, totals)
    for place in range(partial.size):
        partial[place] = 0


@kernel
def count_by_class(packed: Array, labels: Array, classes: int, skipped: int) -> Array:
    """Over (labelling, class, column). A byte of `packed` holds eight rows of a column.

    Counters are single bytes, so one addition serves a whole vector of columns, whatever the number
    of classes. A few rows go through every labelling while they are in the nearest cache.
    """
    (labellings, rows), width = labels.shape, packed.shape[1]
    counts = np.zeros((labellings, classes, width), np.int32)
    partial, filled = np.zeros(counts.shape, np.uint8), np.zeros(counts.shape[:2], np.int32)
    words, lanes, step = packed.view(np.uint64), partial.view(np.uint64), 8 * CACHED_BYTES // width
    for start in range(0, rows, step):
        for turn in range(labellings):
            for row in range(start, min(start + step, rows)):
                label = labels[turn, row]
                if label != skipped:
                    _add_bit(words[row >> 3], np.uint64(row & 7), lanes[turn, label])
                    filled[turn, label] += 1
                    if filled[turn, label] == MOST_IN_A_BYTE:
                        _carry(partial[turn, label], counts[turn, label])
                        filled[turn, label] = 0
    _add(partial.reshape(-1), counts.reshape(-1))
    return counts


@kernel
def sum_by_class(values: Array, labels: Array, classes: int, skipped: int) -> Array:
    """As `count_by_class`, of values over (row, column)."""
    (labellings, rows), width = labels.shape, values.shape[1]
    sums, step = np.zeros((labellings, classes, width)), CACHED_BYTES // (4 * width)
    for start in range(0, rows, step):
        for turn in range(labellings):
            for row in range(start, min(start + step, rows)):
                if labels[turn, row] != skipped:
                    _add(values[row], sums[turn, labels[turn, row]])
    return sums


@scalar
def _exact(both: int, having: int, size: int, rows: int, logs: Array, needed: float) -> float:
    """Of the hypergeometric tail in which `both` lies. It may be 0 where it is below `needed`."""
    rest = rows - having - size + both
    margins = logs[having] + logs[rows - having] + logs[size] + logs[rows - size] - logs[rows]
    most = logs[both] + logs[having - both] + logs[size - both] + logs[rest] - margins
    if most <= needed:
        return 0.0
    falling, rising = (having - both, size - both), (both, rest)
    if both * rows < having * size:
        falling, rising = rising, falling
    term = tail = 1.0
    for step in range(min(falling[0], falling[1])):
        term *= (falling[0] - step) / (rising[0] + step + 1) * (falling[1] - step)
        term /= rising[1] + step + 1
        tail += term
        if term < 1e-14 * tail:
            break
    return float(most - math.log(tail))


@kernel
def exact_evidence(both: Array, having: Array, sizes: Array, rows: Array, logs: Array) -> Array:
    """Of flat arrays of counts. `logs` are the logarithms of the factorials."""
    found = np.empty(both.size)
    for n in range(both.size):
        found[n] = _exact(both[n], having[n], sizes[n], rows[n], logs, 0.0)
    return found


@kernel
def strongest_exact(
    counts: Array, sizes: Array, having: Array, logs: Array, scales: Array
) -> Array:
    """For each labelling, the largest evidence over its scale. Few cells need their tail summed."""
    found, rows = np.zeros(len(counts)), logs.size - 1
    for turn in range(len(counts)):
        best = 0.0
        for label in range(counts.shape[1]):
            own, scale, size = counts[turn, label], scales[label], sizes[turn, label]
            for n in range(own.size):
                evidence = _exact(int(own[n]), having[n], size, rows, logs, best * scale[n])
                if evidence > best * scale[n]:
                    best = evidence / scale[n]
        found[turn] = best
    return found


@scalar
def _skewed(total: float, skewness: float, size: int, rows: int) -> float:
    """Of a sum of standardised values, by the Poisson law that has its variance and skewness.

    A normal law would let every rare concept in a rare class outshine all else by chance.
    """
    variance = size * (rows - size) / (rows - 1)
    if variance == 0:
        return 0.0
    ratio = total * skewness * (rows - 2 * size) / rows / variance
    shape = 0.5 - ratio / 6
    if ratio <= -1:
        shape = 1.0
    elif abs(ratio) > 1e-4:
        shape = ((1 + ratio) * math.log1p(ratio) - ratio) / (ratio * ratio)
    return total * total / variance * shape


@kernel
def skewed_evidence(sums: Array, sizes: Array, skewness: Array) -> Array:
    """Over (labelling, class, column), as the sums are."""
    found, rows = np.empty(sums.shape), sizes[0].sum()
    for turn in range(len(sums)):
        for label in range(sums.shape[1]):
            for n in range(sums.shape[2]):
                found[turn, label, n] = _skewed(
                    sums[turn, label, n], skewness[n], sizes[turn, label], rows
                )
    return found
