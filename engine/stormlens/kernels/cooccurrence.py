"""The arithmetic of grey-level co-occurrence, for both devices.

No matrix is ever normalised. Each feature follows from a few integer sums over a window's pairs,
which can be updated exactly as the window slides, and so never depend on where a tile is cut.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from stormlens.kernels.elementary import root
from stormlens.kernels.jit import HALF, NAN, ONE, Array, Index, Real, scalar

NO_LEVEL = -1
# Sums over the pairs (i, j): of 1, (i-j)^2, |i-j|, 1/(1+(i-j)^2), i, i^2, j and j^2.
PAIRS, SQUARED, ABSOLUTE, CLOSENESS, FIRST, FIRST_SQUARED, SECOND, SECOND_SQUARED = range(8)
RUNNING_SUMS = 8
# Sums over the matrix's cells n, which take a histogram: of n^2, and of n ln n.
CELL_SQUARES, CELL_LOGS = 8, 9
CONTRAST, DISSIMILARITY, HOMOGENEITY, ASM, ENERGY, CORRELATION, MEAN, VARIANCE, ENTROPY = range(9)
_MOMENTS = (FIRST, FIRST_SQUARED, SECOND, SECOND_SQUARED)
SUMS_OF = {
    "contrast": (SQUARED,),
    "dissimilarity": (ABSOLUTE,),
    "homogeneity": (CLOSENESS,),
    "ASM": (CELL_SQUARES,),
    "energy": (CELL_SQUARES,),
    "correlation": (SQUARED, *_MOMENTS),
    "mean": (FIRST, SECOND),
    "variance": _MOMENTS,
    "entropy": (CELL_LOGS,),
}
# Fractions are summed as whole numbers of these parts.
CLOSENESS_PARTS, LOG_PARTS = np.float32(2**21), np.float32(2**26)

Pair = tuple[int, int]


class Plan(NamedTuple):
    """One matrix for each window, pooled over the offsets."""

    window: Pair
    stride: Pair
    offsets: Array  # rows and columns from a pair's first pixel to its second
    levels: int
    symmetric: bool
    features: Array  # places in SUMS_OF
    sums: int  # a bit for each that is needed


class Histogram(NamedTuple):
    """A bin holds its count plus a base for its kind, so that one look-up gives its change."""

    blank: Array  # for each bin; the last is for missing pairs
    changes: Array  # of CELL_SQUARES and CELL_LOGS, when a bin that holds so much gains a pair
    whole_logs: Array  # CELL_LOGS if so many pairs were all in one cell
    whole: Array  # a window's pairs: the offset, and the top and left of the two pixels' box
    entering: Array  # those that the window before it lacks
    leaving: Array  # those that the window after it lacks


def pair_count(window: tuple[int, ...], offsets: Array) -> int:
    return int(np.prod(np.maximum(np.subtract(window, abs(offsets)), 0), axis=1).sum())


def histogram_of(plan: Plan, axis: int) -> Histogram:
    """For windows that slide along this axis."""
    offsets = tuple(map(tuple, plan.offsets.tolist()))
    needed = bool(plan.sums >> CELL_SQUARES)
    return _histogram(plan.window, plan.stride, offsets, plan.levels, plan.symmetric, axis, needed)


@lru_cache(maxsize=32)
def _histogram(
    window: Pair,
    stride: Pair,
    offsets: tuple[Pair, ...],
    levels: int,
    symmetric: bool,
    axis: int,
    with_bins: bool,
) -> Histogram:
    spans = np.subtract(window, np.abs(offsets))
    whole = np.concatenate(
        [np.insert(np.argwhere(np.ones(span, bool)), 0, k, axis=1) for k, span in enumerate(spans)]
    ).astype(np.int32, order="C")
    along, length = whole[:, 1 + axis], spans[whole[:, 0], axis]
    entering, leaving = whole[along >= length - stride[axis]], whole[along < stride[axis]]
    # A symmetric matrix counts a pair in two cells, or twice in one cell of the diagonal.
    pairs, twice = np.arange(len(whole) * with_bins + 1), 1 + symmetric
    apart, diagonal = twice * _cell_sums(pairs), _cell_sums(twice * pairs)
    changes = np.diff(np.concatenate([apart, diagonal, 0 * apart]), axis=0)
    blank = np.append(np.eye(levels * with_bins).ravel(), 2).astype(np.uint32) * len(pairs)
    return Histogram(blank, changes, diagonal[:, 1].copy(), whole, entering, leaving)


def _cell_sums(cells: Array) -> Array:
    logs = np.rint(cells * np.log(np.maximum(cells, 1)) * float(LOG_PARTS))
    return np.column_stack([cells**2, logs.astype(np.int64)])


@scalar
def level_of(value: Real, lowest: float, extent: float, levels: int) -> Index:
    """In float64, and multiplied first, so that a whole number on a bin's edge stays on it."""
    scaled = (np.float64(value) - lowest) * levels / extent
    clipped = (levels - 1.0 if scaled > levels - 1.0 else scaled) if scaled > 0.0 else 0.0
    return np.int32(clipped) if value == value else np.int32(NO_LEVEL)


@scalar
def pair_value(kind: int, first: Index, second: Index) -> Index:
    """What a pair adds to one of the running sums."""
    # In 16 bits, of which a vector holds twice as many.
    apart, known = np.int16(first - second), np.int16(first | second) >= 0
    apart = apart if known else np.int16(0)
    square = np.int32(np.uint16(apart * apart))
    if kind == PAIRS:
        value = np.int32(1)
    elif kind == SQUARED:
        return square
    elif kind == ABSOLUTE:
        return np.int32(abs(apart))
    elif kind == CLOSENESS:
        value = np.int32(CLOSENESS_PARTS / (ONE + np.float32(square)) + HALF)
    else:
        level = np.int32(first if kind < SECOND else second)
        value = level if kind == FIRST or kind == SECOND else np.int32(level * level)  # noqa: SIM109
    return value if known else np.int32(0)


@scalar
def bin_of(first: Index, second: Index, levels: Index, symmetric: bool) -> Index:
    swapped = symmetric and second < first
    row, column = np.int32(second if swapped else first), np.int32(first if swapped else second)
    return np.uint32(row * levels + column if (first | second) >= 0 else levels * levels)


@scalar
def feature_value(
    kind: int, sums: Any, cell_squares: Index, spread: Index, symmetric: bool
) -> Real:
    """`spread` is how far CELL_LOGS falls short of its value for a constant window."""
    pairs, twice = sums[PAIRS], 2 if symmetric else 1
    total = np.int64(pairs) * twice
    if kind == CONTRAST:
        value = np.float32(sums[SQUARED]) / np.float32(pairs)
    elif kind == DISSIMILARITY:
        value = np.float32(sums[ABSOLUTE]) / np.float32(pairs)
    elif kind == HOMOGENEITY:
        value = np.float32(sums[CLOSENESS]) / (np.float32(pairs) * CLOSENESS_PARTS)
    elif kind == ASM:
        value = np.float32(cell_squares) / np.float32(total * total)
    elif kind == ENERGY:
        value = root(np.float32(cell_squares)) / np.float32(total)
    elif kind == ENTROPY:
        value = np.float32(spread) / (np.float32(total) * LOG_PARTS)
    else:
        value = _moment(kind, sums, total, symmetric)
    return value if pairs else NAN


@scalar
def _moment(kind: int, sums: Any, total: Index, symmetric: bool) -> Real:
    """Differences are taken in integers, where they lose nothing."""
    i, j = np.int64(sums[FIRST]), np.int64(sums[SECOND])
    ii, jj = np.int64(sums[FIRST_SQUARED]), np.int64(sums[SECOND_SQUARED])
    ij = (ii + jj - np.int64(sums[SQUARED])) >> (0 if symmetric else 1)
    if symmetric:
        i, j, ii, jj = i + j, i + j, ii + jj, ii + jj
    if kind == MEAN:
        return np.float32(i) / np.float32(total)
    of_first, of_second = np.float32(total * ii - i * i), np.float32(total * jj - j * j)
    if kind == VARIANCE:
        return of_first / np.float32(total * total)
    scale = root(of_first * of_second)
    return np.float32(total * ij - i * j) / scale if scale else ONE
