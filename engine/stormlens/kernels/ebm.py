"""An Explainable Boosting Machine as table look-ups."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stormlens.kernels.elementary import logistic
from stormlens.kernels.jit import HALF, ZERO, Array, Real, kernel, scalar

# Probabilities are kept as whole steps: the error is under 8e-6, and a histogram of steps gives
# the exact counts at every threshold.
PROBABILITY_STEPS = 65_534
MISSING_PROBABILITY = np.uint16(65_535)
CELLS = 32_768
STRIP = 1024


class Tables(NamedTuple):
    """A model laid out for look-up. A feature's bins lie between the cuts of all its terms."""

    grid: Array  # (feature, 2): origin and inverse width of equal cells that span the cuts
    first_bin: Array  # (feature, cell): the bin at the start of a cell
    cuts: Array  # (feature, bin): where a bin ends
    main: Array  # (feature, bin): the score, with the intercept added to feature 0
    pair_features: Array  # (pair, 2)
    pair_offsets: Array  # (pair, 2, bin): the two add up to a place in pair_scores
    pair_scores: Array


Term = tuple[Sequence[int], Sequence[Sequence[float]], Array]


def build_tables(features: int, intercept: float, terms: Sequence[Term]) -> Tables:
    """Lay out terms, each given as its features' numbers, their cuts and its scores."""
    merged = [np.empty(0, np.float32)] * features
    for numbers, term_cuts, _ in terms:
        for feature, values in zip(numbers, term_cuts, strict=True):
            merged[feature] = np.union1d(merged[feature], _round_up(values))
    bins = max(values.size for values in merged) + 1
    # No value reaches a NaN cut, so even an infinite one stops in the last bin.
    cuts = np.full((features, bins), np.nan, np.float32)
    starts = np.full((features, bins), -np.inf, np.float32)
    grid = np.zeros((features, 2), np.float32)
    first_bin = np.zeros((features, CELLS), np.uint16)
    for feature, ends in enumerate(merged):
        cuts[feature, : ends.size] = starts[feature, 1 : ends.size + 1] = ends
        if ends.size > 1:
            grid[feature] = ends[0], min((CELLS - 1) / (float(ends[-1]) - float(ends[0])), 1e30)
        cells = np.empty(ends.size, np.uint16)
        _find_cells(ends, grid[feature], cells)
        first_bin[feature] = np.searchsorted(cells, np.arange(CELLS))

    main = np.zeros((features, bins))
    main[0] = intercept
    pairs, offsets, pair_scores = [], [], np.empty(0)
    for numbers, term_cuts, scores in terms:
        places = [
            np.searchsorted(_round_up(values), starts[feature], side="right")
            for feature, values in zip(numbers, term_cuts, strict=True)
        ]
        if len(numbers) == 1:
            main[numbers[0]] += scores[places[0]]
        else:
            pairs.append(numbers)
            offsets.append((pair_scores.size + places[0] * scores.shape[1], places[1]))
            pair_scores = np.append(pair_scores, scores)
    return Tables(
        grid,
        first_bin,
        cuts,
        main.astype(np.float32),
        np.array(pairs, np.intp).reshape(-1, 2),
        np.array(offsets, np.uint32).reshape(-1, 2, bins),
        pair_scores.astype(np.float32),
    )


def _round_up(cuts: Sequence[float]) -> Array:
    """The float32 cuts that split float32 values exactly as the float64 ones do."""
    exact = np.asarray(cuts, np.float64)
    nearest = exact.astype(np.float32)
    return np.where(nearest < exact, np.nextafter(nearest, np.float32(np.inf)), nearest)


@scalar
def cell_of(value: Real, origin: Real, per_cell: Real) -> Real:
    place = (value - origin) * per_cell
    place = place if place > ZERO else ZERO  # NaN too
    return np.uint16(np.int32(place if place < np.float32(CELLS - 1) else np.float32(CELLS - 1)))


@scalar
def bin_of(value: Real, cell: int, first_bin: Array, cuts: Array) -> Real:
    found = np.uint64(first_bin[cell])
    found += np.uint64(value >= cuts[found])  # no branch for the usual case, one cut in a cell
    while value >= cuts[found]:
        found += np.uint64(1)
    return found


@scalar
def probability_step(logit: Real) -> Real:
    step = np.float32(PROBABILITY_STEPS) * logistic(logit) + HALF
    return MISSING_PROBABILITY if math.isnan(logit) else np.uint16(np.int32(step))


@kernel
def _find_cells(values: Array, grid: Array, cells: Array) -> None:
    origin, per_cell = grid[0], grid[1]
    for pixel in range(values.size):
        cells[pixel] = cell_of(values[pixel], origin, per_cell)


@kernel
def probability_steps(features: tuple[Array, ...], tables: Tables) -> Array:
    """The model's probability in steps at each pixel of flat features; missing where one is NaN.

    Pixels go a strip at a time through one term after another, so each loop touches one small
    table, and a cell number replaces the binary search.
    """
    size = features[0].size
    result = np.empty(size, np.uint16)
    bins = np.empty((len(features), STRIP), np.uint16)
    logits = np.empty(STRIP, np.float32)
    for start in range(0, size, STRIP):
        steps = result[start : start + STRIP]
        logits[:] = ZERO
        for feature in range(len(features)):
            values, found = features[feature][start : start + STRIP], bins[feature]
            first_bin, cuts = tables.first_bin[feature], tables.cuts[feature]
            main = tables.main[feature]
            _find_cells(values, tables.grid[feature], found)
            for pixel in range(values.size):
                place = bin_of(values[pixel], found[pixel], first_bin, cuts)
                found[pixel] = place
                logits[pixel] += main[place]
            for pixel in range(values.size):
                logits[pixel] += values[pixel] * ZERO  # carries NaN into the logit
        for pair in range(len(tables.pair_features)):
            rows, columns = bins[tables.pair_features[pair, 0]], bins[tables.pair_features[pair, 1]]
            row_offsets, column_offsets = tables.pair_offsets[pair, 0], tables.pair_offsets[pair, 1]
            scores = tables.pair_scores
            for pixel in range(steps.size):
                logits[pixel] += scores[row_offsets[rows[pixel]] + column_offsets[columns[pixel]]]
        for pixel in range(steps.size):
            steps[pixel] = probability_step(logits[pixel])
    return result


def threshold_step(threshold: float) -> int:
    """The highest step that is not above the threshold."""
    return math.floor(threshold * PROBABILITY_STEPS)


@kernel
def decide(steps: Array, highest_no: int) -> Array:
    """1, 0 or -1 (not assessed) for each of the flat probability steps."""
    detected = np.empty(steps.size, np.int8)
    for pixel in range(steps.size):
        step = steps[pixel]
        detected[pixel] = -1 if step == MISSING_PROBABILITY else step > np.uint16(highest_no)
    return detected
