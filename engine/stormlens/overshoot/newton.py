"""Fitting all terms at once: penalised Newton steps on curves that are linear between knots."""

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from scipy import linalg

from stormlens.kernels.features import FEATURES
from stormlens.kernels.jit import Array
from stormlens.kernels.newton import Basis, loss_and_slopes
from stormlens.overshoot.model import Term
from stormlens.overshoot.sample import Sample

BINS = 256
SHARDS = 4  # fixed, so that the sums do not depend on the threads
MOST_STEPS, ENOUGH_GAIN = 60, 1e-5
WARM_UP_PIXELS = 40_000


class Shape(NamedTuple):
    bins_a_score: int
    scores_a_knot: int
    penalties: tuple[float, float, float]
    """On the squares of the knots' values, and of their first and second differences."""


# A pair's values are held near zero, so that whatever a curve can say is said by a curve.
CURVE, PAIR = Shape(1, 6, (1e-3, 2.0, 30.0)), Shape(4, 4, (0.2, 2.0, 2.0))
# These features are much alike, and their curves would else grow large and cancel each other.
INFRARED_CURVE = Shape(1, 8, (0.3, 10.0, 30.0))


class _Side(NamedTuple):
    cuts: Array
    places: Array  # of each score among the knots
    knots: int


def fit_by_newton(
    sample: Sample, terms: Sequence[tuple[str, ...]], threads: Executor
) -> tuple[float, list[Term]]:
    names = list(sample.features)
    cuts = dict(zip(names, threads.map(_cuts, sample.features.values()), strict=True))
    binned = threads.map(lambda n: np.searchsorted(cuts[n], sample.features[n], "right"), names)
    bins = np.stack([own.astype(np.uint8) for own in binned], axis=1)
    shapes = [
        PAIR if term[1:] else CURVE if term[0] in FEATURES else INFRARED_CURVE for term in terms
    ]
    sides = [
        [_side(cuts[n], shape) for n in term] for term, shape in zip(terms, shapes, strict=True)
    ]
    basis = _basis([list(map(names.index, term)) for term in terms], sides, shapes)
    penalty = linalg.block_diag(0, *map(_penalty, basis.knots, shapes))
    # The penalties suit weights that count pixels which were really seen.
    weights = sample.weights / np.sqrt(
        sample.weights[sample.labels].mean() * np.median(sample.weights)
    )
    parameters = np.zeros(len(penalty))
    parameters[0] = np.log(weights[sample.labels].sum() / weights[~sample.labels].sum())
    for step in sorted({max(len(bins) // WARM_UP_PIXELS, 1), 1}, reverse=True):
        pixels = bins[::step], sample.labels[::step], weights[::step] * step
        parameters = _minimise(pixels, basis, penalty, parameters, threads)
    intercept, *of_terms, _ = np.split(parameters, basis.starts)
    fitted = []
    for features, own, values in zip(terms, sides, of_terms, strict=True):
        term = _as_term(features, own, values)
        scores = np.array(term.scores)
        mean = np.average(scores[term.bins_of(sample.features)], weights=weights)  # as an EBM's, 0
        fitted.append(term.model_copy(update={"scores": (scores - mean).round(5).tolist()}))
        intercept = intercept + mean
    return float(intercept[0]), fitted


def _as_term(features: Sequence[str], sides: list[_Side], at_knots: Array) -> Term:
    scores = at_knots.reshape([side.knots for side in sides])
    for axis, side in enumerate(sides):
        hats = np.maximum(1 - abs(side.places[:, None] - np.arange(side.knots)), 0)
        scores = np.moveaxis(np.tensordot(hats, scores, (1, axis)), 0, axis)
    cuts = [side.cuts.tolist() for side in sides]
    return Term(features=list(features), cuts=cuts, scores=scores.tolist())


def _cuts(values: Array) -> Array:
    """At quantiles, between the values. A very common value gets a bin of its own."""
    ordered = np.sort(values)
    marks = ordered[len(ordered) * np.arange(1, BINS) // BINS]
    common = marks[1:][np.diff(marks) == 0]
    ends = np.union1d(np.searchsorted(ordered, marks, "right"), np.searchsorted(ordered, common))
    ends = ends[(ends > 0) & (ends < len(ordered))]
    return np.asarray((ordered[ends - 1].astype(float) + ordered[ends]) / 2)


def _side(cuts: Array, shape: Shape) -> _Side:
    own = cuts[:: shape.bins_a_score]
    knots = len(own) // shape.scores_a_knot + 2
    return _Side(own, (np.arange(len(own) + 1) + 0.5) * (knots - 1) / (len(own) + 1), knots)


def _basis(features: list[list[int]], sides: list[list[_Side]], shapes: list[Shape]) -> Basis:
    places, knots = np.zeros((len(sides), 2, BINS)), np.ones((len(sides), 2), np.int64)
    for term, (own, shape) in enumerate(zip(sides, shapes, strict=True)):
        for axis, side in enumerate(own):
            score_of_bin = np.minimum(-(-np.arange(BINS) // shape.bins_a_score), len(side.cuts))
            places[term, axis], knots[term, axis] = side.places[score_of_bin], side.knots
    numbers = np.array([(own[0], own[-1]) for own in features])
    return Basis(numbers, places, knots, np.cumsum([1, *knots.prod(axis=1)]))


def _penalty(knots: Array, shape: Shape) -> Array:
    grid = np.eye(knots.prod()).reshape(*knots, -1)
    penalty = shape.penalties[0] * np.eye(knots.prod())
    for order in (1, 2):
        for axis in (0, 1):
            differences = np.diff(grid, order, axis).reshape(-1, knots.prod())
            penalty += shape.penalties[order] * differences.T @ differences
    return np.asarray(penalty)


def _minimise(
    pixels: tuple[Array, ...], basis: Basis, penalty: Array, parameters: Array, threads: Executor
) -> Array:
    """A step that does not lower the loss is halved."""
    shards = [[own[shard::SHARDS].copy() for own in pixels] for shard in range(SHARDS)]
    best, step = np.inf, np.zeros_like(parameters)
    for _ in range(MOST_STEPS):
        tried = parameters - step
        calls = [threads.submit(loss_and_slopes, a, b, c, basis, tried) for a, b, c in shards]
        loss, gradient, curvature = map(sum, zip(*(call.result() for call in calls), strict=True))
        if not (loss := loss + tried @ penalty @ tried / 2) < best:
            step /= 2
            continue
        parameters, best, gradient = tried, loss, gradient + penalty @ tried
        curvature = curvature + penalty + 1e-6 * np.eye(len(penalty))
        step = linalg.cho_solve(linalg.cho_factor(curvature), gradient)
        if gradient @ step < ENOUGH_GAIN * loss:
            break
    return parameters
