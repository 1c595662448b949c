"""The default test: each concept and class against the strongest that shuffled labels give.

That is the single-step procedure of Westfall and Young (1993). It holds the family-wise error.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from stormlens.kernels.jit import Array
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import progress
from stormlens.seca.classes import Classes
from stormlens.seca.dependence import Baseline, allow_for_blocks, survey_shuffles
from stormlens.seca.evidence import Evidence, Exact, Skewed
from stormlens.seca.moments import Moments
from stormlens.seca.shuffles import RowShuffles, shuffles_of
from stormlens.seca.table import Table
from stormlens.settings import Test

MOST_A_TASK, LABELS_A_TASK, SUMS_A_TASK = 64, 1 << 24, 1 << 21
ROUNDING = 1e-5  # a tie with the observed evidence must count as one
QUIET_CELLS = 1 << 26


class Verdicts(NamedTuple):
    """Over (class, column)."""

    evidence: Array
    p_values: Array
    design_effects: Array
    """How many rows are worth one independent row."""


def permutation_test(
    engine: Engine, table: Table, classes: Classes, moments: Moments, settings: Test
) -> Verdicts:
    sums = Exact(table, moments) if table.values is None else Skewed(table.values, moments)
    shuffles, count = shuffles_of(classes, settings.seed), settings.permutations
    evidence, baseline = sums.evidence(*sums.observed()), None
    judged, design_effects = evidence, np.ones(evidence.shape)
    if classes.blocks is not None:
        survey = partial(survey_shuffles, sums, shuffles, classes.blocks)
        totals = sum(_each(engine, survey, count, moments), np.zeros(1))
        baseline, judged, design_effects = allow_for_blocks(sums, classes, totals, count)
    strongest = partial(_strongest, sums, shuffles, baseline)
    by_chance = np.sort(np.concatenate(list(_each(engine, strongest, count, moments))))
    reached = count - np.searchsorted(by_chance, judged - ROUNDING * (1 + judged))
    return Verdicts(evidence / design_effects, (1 + reached) / (1 + count), design_effects)


def _each(
    engine: Engine, function: Callable[[range], Array], count: int, moments: Moments
) -> Iterator[Array]:
    size = min(MOST_A_TASK, LABELS_A_TASK // moments.rows, SUMS_A_TASK // moments.excess.size) or 1
    tasks = [range(start, min(start + size, count)) for start in range(0, count, size)]
    is_long = moments.rows * len(moments.mean) + 64 * moments.excess.size > QUIET_CELLS
    with (
        progress("shuffling", count, "permutations") as advance,
        engine.map(function, tasks) as results,
    ):
        for task, result in zip(tasks, results, strict=True):
            advance(len(task) * is_long)
            yield result


def _strongest(
    table: Evidence, shuffles: RowShuffles, usual: Baseline | None, numbers: range
) -> Array:
    shape = table.moments.excess.shape
    sums, sizes = table.summed(shuffles.drawn(numbers), shape[0])
    if usual is None:
        return table.strongest(sums, sizes, np.ones(shape))
    return table.strongest(table.shifted(sums, sizes, usual.shifts), sizes, usual.scales)
