"""Co-occurrence features of every window, row by row on a CPU.

The running sums cost the same for any window: each column's sum is updated as the window moves
down, and their differences are added up along the row. Only the last step is not a vector loop.
"""

from typing import Any

import numpy as np

from stormlens.kernels.cooccurrence import (
    ABSOLUTE,
    ASM,
    CELL_SQUARES,
    CLOSENESS,
    CLOSENESS_PARTS,
    CONTRAST,
    CORRELATION,
    DISSIMILARITY,
    ENERGY,
    ENTROPY,
    FIRST,
    FIRST_SQUARED,
    HOMOGENEITY,
    MEAN,
    NO_LEVEL,
    PAIRS,
    RUNNING_SUMS,
    SECOND,
    SECOND_SQUARED,
    SQUARED,
    VARIANCE,
    Histogram,
    Pair,
    Plan,
    bin_of,
    feature_value,
    histogram_of,
    level_of,
    pair_value,
)
from stormlens.kernels.jit import (
    Array,
    Index,
    also_on_gpu,
    inlined_loop,
    inner_loop,
    kernel,
)

BAND_PIXELS = 1 << 17  # its levels and bins stay in the second cache
FEWEST_WINDOWS_A_BAND = 8


def reach(plan: Plan, shape: Pair) -> Pair:
    """The pixels that so many windows cover."""
    (height, width), (down, right) = plan.window, plan.stride
    return (shape[0] - 1) * down + height, (shape[1] - 1) * right + width


@also_on_gpu
def texture_of(
    images: Array, value_range: tuple[float, ...], plan: Plan, corner: Pair, shape: Pair
) -> Array:
    """Over (feature, image, y, x), for `shape` windows of which the first starts at `corner`."""
    features = np.empty((len(plan.features), len(images), *shape), np.float32)
    histogram, width = histogram_of(plan, 1), reach(plan, shape)[1]
    largest = CLOSENESS_PARTS if plan.sums >> CLOSENESS & 1 else (plan.levels - 1) ** 2
    zero = (np.int32 if len(histogram.whole) * int(largest) < 2**31 else np.int64)(0)
    rows = max(BAND_PIXELS // width, FEWEST_WINDOWS_A_BAND * plan.window[0])
    rows = min(-(-rows // plan.stride[0]), shape[0])
    together = max(BAND_PIXELS // (reach(plan, (rows, 1))[0] * width), 1)
    lowest, extent = value_range[0], value_range[1] - value_range[0]
    for first in range(0, len(images), together):
        some = images[first : first + together]
        for row in range(0, shape[0], rows):
            band = np.empty((len(some), *reach(plan, (min(rows, shape[0] - row), shape[1]))), "i2")
            top = corner[0] + row * plan.stride[0]
            _quantise(some, lowest, extent, plan.levels, top, corner[1], band)
            _sweep(band, tuple(plan), tuple(histogram), zero, features, first, row)
    return features


@kernel
def _quantise(
    images: Array, lowest: float, extent: float, count: int, top: int, left: int, band: Array
) -> None:
    band[:] = NO_LEVEL
    start, stop = max(left, 0), min(left + band.shape[2], images.shape[2])
    for image in range(len(images) if start < stop else 0):
        for row in range(max(top, 0), min(top + band.shape[1], images.shape[1])):
            values, levels = images[image, row, start:stop], band[image, row - top, start - left :]
            for x in range(len(values)):
                levels[x] = level_of(values[x], lowest, extent, count)


@kernel
def _sweep(
    band: Array, planned: Any, tables: Any, zero: Index, out: Array, first: int, row0: int
) -> None:
    # Numba takes far longer to tell the type of a named tuple than of a plain one.
    plan, histogram = Plan(*planned), Histogram(*tables)
    (_, height, width), count = band.shape, out.shape[3]
    with_bins = plan.sums >> CELL_SQUARES != 0
    columns = np.full((RUNNING_SUMS, len(plan.offsets), width), zero)
    steps = np.full(width - plan.window[1] + 1, zero)
    sums, cells = np.full((RUNNING_SUMS, count), zero), np.zeros((2, count), np.int64)
    bins = np.empty((len(plan.offsets), height * with_bins, width), np.uint32)
    held, flat_bins = histogram.blank.copy(), bins.reshape(-1)
    whole = _addresses(histogram.whole[: len(histogram.whole) * with_bins], height, width)
    entering = _addresses(histogram.entering, height, width)
    leaving = _addresses(histogram.leaving, height, width)
    for image in range(len(band)):
        levels = band[image]  # iterating would forget that its rows are contiguous
        if with_bins:
            _fill_bins(levels, plan, bins)
        gaps = _gap_patterns(levels)
        for row in range((height - plan.window[0]) // plan.stride[0] + 1):
            top = row * plan.stride[0]
            same_gaps = row > 0 and gaps[top - plan.stride[0]] == gaps[top + plan.window[0] - 1]
            for kind in range(RUNNING_SUMS):
                if plan.sums >> kind & 1 and not (kind == PAIRS and same_gaps):
                    _move_down(kind, levels, top, plan, columns[kind])
                    _add_along(columns[kind], plan, steps, sums[kind])
            if with_bins:
                pairs = whole, entering, leaving
                _slide(flat_bins[top * width :], pairs, plan.stride[1], histogram, held, cells)
                for x in range(count):
                    cells[1, x] = histogram.whole_logs[sums[PAIRS, x]] - cells[1, x]
            for place, kind in enumerate(plan.features):
                _finish(kind, sums, cells, plan.symmetric, out[place, first + image, row0 + row])


@kernel
def _addresses(pairs: Array, height: int, width: int) -> Array:
    addresses = np.empty(len(pairs), np.uint64)
    for place in range(len(pairs)):
        addresses[place] = (pairs[place, 0] * height + pairs[place, 1]) * width + pairs[place, 2]
    return addresses


@kernel
def _gap_patterns(levels: Array) -> Array:
    """Equal for two rows if they, and all between them, lack the same pixels."""
    patterns = np.zeros(len(levels), np.int32)
    for row in range(1, len(levels)):
        above, below, differing = levels[row - 1], levels[row], np.int16(0)
        for x in range(len(above)):
            differing = np.int16(differing | (above[x] ^ below[x]))
        patterns[row] = patterns[row - 1] + (differing < 0)
    return patterns


@inlined_loop
def _pair_rows(levels: Array, row: int, down: int, right: int) -> tuple[Array, Array]:
    """The first and second pixels of the pairs whose upper pixel is in this row."""
    length = levels.shape[1] - abs(right)
    firsts = levels[row + max(-down, 0), max(-right, 0) :]
    return firsts[:length], levels[row + max(down, 0), max(right, 0) :]


@inner_loop
def _fill_bins(levels: Array, plan: Plan, bins: Array) -> None:
    count, symmetric = np.int32(plan.levels), plan.symmetric
    for offset in range(len(plan.offsets)):
        down, right = plan.offsets[offset, 0], plan.offsets[offset, 1]
        for row in range(len(levels) - abs(down)):
            (firsts, seconds), target = _pair_rows(levels, row, down, right), bins[offset, row]
            for x in range(len(firsts)):
                target[x] = bin_of(firsts[x], seconds[x], count, symmetric)


@inner_loop
def _move_down(kind: int, levels: Array, top: int, plan: Plan, columns: Array) -> None:
    """For each offset, bring each column's sum to the window that starts at this row."""
    if not top:
        columns[:] = 0
    for offset in range(len(plan.offsets)):
        down, right = plan.offsets[offset, 0], plan.offsets[offset, 1]
        span = plan.window[0] - abs(down)
        moved = min(plan.stride[0], span) if top else span
        for step in range(moved):
            new = _pair_rows(levels, top + span - moved + step, down, right)
            old = _pair_rows(levels, max(top - plan.stride[0], 0) + step, down, right)
            keep = np.int32(-1 if top else 0)
            _exchange_any(kind, new[0], new[1], old[0], old[1], keep, columns[offset])


@inner_loop
def _exchange_any(
    kind: int, a: Array, b: Array, c: Array, d: Array, keep: Index, column: Array
) -> None:
    """Each branch is a loop compiled for one kind, which can then be a vector loop."""
    if kind == PAIRS:
        _exchange(PAIRS, a, b, c, d, keep, column)
    elif kind == SQUARED:
        _exchange(SQUARED, a, b, c, d, keep, column)
    elif kind == ABSOLUTE:
        _exchange(ABSOLUTE, a, b, c, d, keep, column)
    elif kind == CLOSENESS:
        _exchange(CLOSENESS, a, b, c, d, keep, column)
    elif kind == FIRST:
        _exchange(FIRST, a, b, c, d, keep, column)
    elif kind == FIRST_SQUARED:
        _exchange(FIRST_SQUARED, a, b, c, d, keep, column)
    elif kind == SECOND:
        _exchange(SECOND, a, b, c, d, keep, column)
    else:
        _exchange(SECOND_SQUARED, a, b, c, d, keep, column)


@inlined_loop
def _exchange(
    kind: int, firsts: Array, seconds: Array, olds: Array, others: Array, keep: Index, column: Array
) -> None:
    for x in range(len(firsts)):
        # In two statements, LLVM loses sight of the order of the stores, and scatters them.
        column[x] += np.int32(
            pair_value(kind, firsts[x], seconds[x]) - (pair_value(kind, olds[x], others[x]) & keep)
        )


@inner_loop
def _add_along(columns: Array, plan: Plan, steps: Array, sums: Array) -> None:
    steps[:] = 0
    later = steps[1:]
    for offset in range(len(plan.offsets)):
        column, span = columns[offset], plan.window[1] - abs(plan.offsets[offset, 1])
        ahead, start = column[span:], 0
        for x in range(span):
            start += column[x]
        steps[0] += start
        for x in range(len(later)):
            later[x] += ahead[x] - column[x]
    total, stride = 0, plan.stride[1]
    running = sums if stride == 1 else steps
    for x in range(len(steps)):
        total += steps[x]
        running[x] = total
    for x in range(0 if stride == 1 else len(sums)):
        sums[x] = steps[x * stride]


@inner_loop
def _slide(
    bins: Array,
    pairs: tuple[Array, Array, Array],
    stride: int,
    histogram: Histogram,
    held: Array,
    cells: Array,
) -> None:
    """Along one row of windows. `held` is blank before and after."""
    (whole, entering, leaving), changes, one = pairs, histogram.changes, np.uint32(1)
    squares = logs = 0
    for x in range(cells.shape[1]):
        window, last = bins[x * stride :], x == cells.shape[1] - 1
        coming, going = entering if x else whole, whole if last else leaving
        for pair in range(len(coming)):
            cell = window[coming[pair]]
            before = held[cell]
            held[cell] = before + one
            squares, logs = squares + changes[before, 0], logs + changes[before, 1]
        cells[0, x], cells[1, x] = squares, logs
        for pair in range(len(going)):
            cell = window[going[pair]]
            after = np.uint32(held[cell] - one)
            held[cell] = after
            squares, logs = squares - changes[after, 0], logs - changes[after, 1]


@inner_loop
def _finish(kind: int, sums: Array, cells: Array, symmetric: bool, out: Array) -> None:
    if kind == CONTRAST:
        _fill(CONTRAST, sums, cells, symmetric, out)
    elif kind == DISSIMILARITY:
        _fill(DISSIMILARITY, sums, cells, symmetric, out)
    elif kind == HOMOGENEITY:
        _fill(HOMOGENEITY, sums, cells, symmetric, out)
    elif kind == ASM:
        _fill(ASM, sums, cells, symmetric, out)
    elif kind == ENERGY:
        _fill(ENERGY, sums, cells, symmetric, out)
    elif kind == CORRELATION:
        _fill(CORRELATION, sums, cells, symmetric, out)
    elif kind == MEAN:
        _fill(MEAN, sums, cells, symmetric, out)
    elif kind == VARIANCE:
        _fill(VARIANCE, sums, cells, symmetric, out)
    else:
        _fill(ENTROPY, sums, cells, symmetric, out)


@inlined_loop
def _fill(kind: int, sums: Array, cells: Array, symmetric: bool, out: Array) -> None:
    for x in range(len(out)):
        s = sums
        own = s[0, x], s[1, x], s[2, x], s[3, x], s[4, x], s[5, x], s[6, x], s[7, x]
        out[x] = feature_value(kind, own, cells[0, x], cells[1, x], symmetric)
