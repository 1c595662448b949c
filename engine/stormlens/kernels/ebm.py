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
    """A model laid out for look-up.

    A feature's bins lie between the cuts of all its terms; its bands, between those of its pairs.
    What every pixel needs is in tuples, which a GPU keeps as constants.
    """

    grid: tuple[tuple[Real, ...], ...]  # a feature: origin and inverse width of its equal cells
    first_bin: Array  # (feature, cell): the bin at the start of a cell
    cuts: Array  # (feature, bin): where a bin ends
    entries: Array  # (feature, bin): score and band as two float32, in one word for one load
    pairs: tuple[tuple[Real, ...], ...]  # a pair: the stride of each feature's band, and its start
    pair_scores: Array  # each over its features' bands
    intercept: np.float32


Term = tuple[Sequence[int], Sequence[Sequence[float]], Array]


def build_tables(features: int, intercept: float, terms: Sequence[Term]) -> Tables:
    """Lay out terms, each given as its features' numbers, their cuts and its scores."""
    bins = _starts(features, terms)
    bands = _starts(features, [term for term in terms if len(term[0]) == 2])
    most = max(starts.size for starts in bins)
    # No value reaches a NaN cut, so even an infinite one stops in the last bin.
    cuts = np.full((features, most), np.nan, np.float32)
    entries = np.zeros((features, most, 2), np.float32)
    grid, first_bin = np.zeros((features, 2), np.float32), np.zeros((features, CELLS), np.uint16)
    for feature, starts in enumerate(bins):
        ends = cuts[feature, : starts.size - 1] = starts[1:]
        entries[feature, : starts.size, 1] = np.searchsorted(bands[feature], starts, "right") - 1
        if ends.size > 1:
            grid[feature] = ends[0], min((CELLS - 1) / (float(ends[-1]) - float(ends[0])), 1e30)
        # Not compiled: starting Numba would take longer than a run that has nothing new.
        origin, per_cell = grid[feature]
        with np.errstate(over="ignore"):
            cells = [int(cell_of(end, origin, per_cell)) for end in ends]
        first_bin[feature] = np.searchsorted(cells, np.arange(CELLS))

    pairs, pair_scores = [], np.empty(0, np.float32)
    for numbers, term_cuts, scores in terms:
        places = [
            np.searchsorted(
                _round_up(values), (bins if len(numbers) == 1 else bands)[feature], "right"
            )
            for feature, values in zip(numbers, term_cuts, strict=True)
        ]
        spread = scores[np.ix_(*places)].astype(np.float32)
        if len(numbers) == 1:
            entries[numbers[0], : spread.size, 0] += spread
        else:
            strides = np.bincount(numbers, (spread.shape[1], 1), minlength=features)
            pairs.append((*strides, pair_scores.size))
            pair_scores = np.append(pair_scores, spread)
    if not pairs:  # Numba cannot loop over an empty tuple
        pairs, pair_scores = [(0,) * (features + 1)], np.zeros(1, np.float32)
    words, layout = (
        entries.view(np.uint64)[..., 0].copy(),
        tuple(map(tuple, np.array(pairs, np.int32))),
    )
    spans = tuple(map(tuple, grid))
    return Tables(spans, first_bin, cuts, words, layout, pair_scores, np.float32(intercept))


def _starts(features: int, terms: Sequence[Term]) -> list[Array]:
    """For each feature, where the intervals between these terms' cuts start."""
    starts = [np.array([-np.inf], np.float32)] * features
    for numbers, term_cuts, _ in terms:
        for feature, values in zip(numbers, term_cuts, strict=True):
            starts[feature] = np.union1d(starts[feature], _round_up(values))
    return starts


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
    found = np.uint32(first_bin[cell])
    found = np.uint32(found + (value >= cuts[found]))  # no branch for the usual one cut in a cell
    while value >= cuts[found]:
        found = np.uint32(found + 1)
    return found


@scalar
def probability_step(logit: Real) -> Real:
    step = np.float32(PROBABILITY_STEPS) * logistic(logit) + HALF
    return MISSING_PROBABILITY if math.isnan(logit) else np.uint16(np.int32(step))


@kernel
def _find_cells(values: Array, grid: tuple[Real, ...], cells: Array) -> None:
    origin, per_cell = grid[0], grid[1]
    for pixel in range(values.size):
        cells[pixel] = cell_of(values[pixel], origin, per_cell)


@kernel
def _strips(runs: Array) -> list[tuple[int, int]]:
    strips = []
    for run in range(len(runs)):
        for start in range(runs[run, 0], runs[run, 1], STRIP):
            strips.append((start, min(start + STRIP, runs[run, 1])))
    return strips


def probability_steps(features: tuple[Array, ...], tables: Tables) -> Array:
    """The model's probability in steps at each pixel of flat features; missing where one is NaN."""
    result = np.empty(features[0].size, np.uint16)
    fill_steps(features, tables, np.array([[0, result.size]]), result)
    return result


@kernel
def fill_steps(features: tuple[Array, ...], tables: Tables, runs: Array, result: Array) -> None:
    """Only in these runs of pixels, which are over (run, 2): the first, and the one after the last.

    Pixels go a strip at a time through one term after another. A cell number replaces the binary
    search, and look-ups, which cannot vectorise, are kept apart from the arithmetic, which can.
    """
    cells, places = np.empty(STRIP, np.uint16), np.empty(STRIP, np.uint32)
    words, bands = np.empty(STRIP, np.uint64), np.empty((len(features), STRIP), np.int32)
    entries, logits = words.view(np.float32), np.empty(STRIP, np.float32)
    scores = tables.pair_scores
    for start, stop in _strips(runs):
        steps = result[start:stop]
        logits[: steps.size] = tables.intercept
        for feature in range(len(features)):
            values, band = features[feature][start:stop], bands[feature]
            first_bin, cuts = tables.first_bin[feature], tables.cuts[feature]
            of_bin = tables.entries[feature]
            _find_cells(values, tables.grid[feature], cells)
            for pixel in range(values.size):
                words[pixel] = of_bin[bin_of(values[pixel], cells[pixel], first_bin, cuts)]
            for pixel in range(values.size):
                logits[pixel] += entries[2 * pixel] + values[pixel] * ZERO  # NaN carries over
                band[pixel] = np.int32(entries[2 * pixel + 1])
        for layout in tables.pairs:
            for pixel in range(steps.size):
                place = layout[-1]
                for feature in range(len(features)):
                    place += bands[feature, pixel] * layout[feature]
                places[pixel] = place
            for pixel in range(steps.size):
                logits[pixel] += scores[places[pixel]]
        for pixel in range(steps.size):
            steps[pixel] = probability_step(logits[pixel])


@kernel
def _bins(values: Array, grid: tuple[Real, ...], first_bin: Array, cuts: Array) -> Array:
    found = np.empty(values.size, np.uint16)
    for pixel, value in enumerate(values):
        found[pixel] = bin_of(value, cell_of(value, grid[0], grid[1]), first_bin, cuts)
    return found


@kernel
def _look_up(
    scores: Array,
    rows: Array,
    firsts: Array,
    columns: Array,
    seconds: Array,
    blank: Array,
    out: Array,
) -> None:
    for pixel in range(out.size):
        out[pixel] = scores[rows[firsts[pixel]], columns[seconds[pixel]]] + blank[pixel]


def contributions(features: tuple[Array, ...], tables: Tables, terms: Sequence[Term]) -> Array:
    """What each term adds to the logit, over (term, pixel); NaN where any feature is."""
    laid_out = zip(features, tables.grid, tables.first_bin, tables.cuts, strict=True)
    bins, starts = [_bins(*own) for own in laid_out], _starts(len(features), terms)
    found, blank = (
        np.empty((len(terms), features[0].size), np.float32),
        np.sum(features, axis=0) * ZERO,
    )
    for out, (numbers, cuts, scores) in zip(found, terms, strict=True):
        places = [
            np.searchsorted(_round_up(own), starts[n], "right")
            for n, own in zip(numbers, cuts, strict=True)
        ]
        columns = places[1] if places[1:] else 0 * places[0]
        table = scores.astype(np.float32).reshape(len(scores), -1)
        _look_up(table, places[0], bins[numbers[0]], columns, bins[numbers[-1]], blank, out)
    return found


def threshold_step(threshold: float) -> int:
    """The highest step that is not above the threshold."""
    return math.floor(threshold * PROBABILITY_STEPS)


@scalar
def decision(step: Real, highest_no: int) -> Real:
    """1, 0 or -1 (not assessed)."""
    return np.int8(-1 if step == MISSING_PROBABILITY else step > np.uint16(highest_no))


@kernel
def decide(steps: Array, highest_no: int) -> Array:
    detected = np.empty(steps.size, np.int8)
    for pixel in range(steps.size):
        detected[pixel] = decision(steps[pixel], highest_no)
    return detected
