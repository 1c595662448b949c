"""The atlas: one page with each concept's examples, profile and influence."""

from typing import NamedTuple

import numpy as np

from stormlens.archive.store import Store
from stormlens.concepts.arms import ARM_NAMES
from stormlens.concepts.cases import Picture, draw_systems, of_different_events
from stormlens.concepts.clustering import Clusterer
from stormlens.concepts.labels import Labels
from stormlens.concepts.parts import times_of
from stormlens.concepts.profiles import MEASURES
from stormlens.concepts.sample import Sample
from stormlens.concepts.summary import Discovery
from stormlens.kernels.jit import Array
from stormlens.nowcast.spec import MINUTE_MS
from stormlens.nowcast.tensors import Tensors
from stormlens.report import concept_figures, rain
from stormlens.report.page import render
from stormlens.runtime.engine import Engine

EXAMPLES, NEIGHBOURS, MOST_CASES = 6, 3, 8


class Shown(NamedTuple):
    picture: Picture
    concept: int
    labels: list[str]


def atlas_page(
    engine: Engine,
    archive: Store,
    found: Discovery,
    sample: Sample,
    clusterer: Clusterer,
    arms: Tensors,
    labels: Labels | None,
) -> str:
    soft, memberships = clusterer.score(sample.z)
    times, apart = times_of(sample.table), found.split.minutes * MINUTE_MS
    strongest, pre = memberships.argmax(axis=1), clusterer.encoder.pre(sample.z)
    examples = [
        of_different_events(
            _most_typical(np.flatnonzero(strongest == n), memberships, pre), times, apart, EXAMPLES
        )
        for n in range(len(found.concepts))
    ]
    cases = [some[-1] for some in examples[:MOST_CASES] if some]
    near = [
        [
            of_different_events(_by_distance(space, case), times, apart, NEIGHBOURS, [times[case]])
            for space in (sample.z, soft)
        ]
        for case in cases
    ]
    rows = sorted(
        {n for some in (*examples, *(side for pair in near for side in pair)) for n in some}
    )
    table = sample.table.iloc[rows]
    marked = labels.of(table) if labels else np.zeros((len(rows), 0), bool)
    shown = {
        row: Shown(
            picture,
            strongest[row] + 1,
            [labels.names[n] for n in own.nonzero()[0]] if labels else [],
        )
        for row, picture, own in zip(
            rows, draw_systems(engine, archive, table), marked, strict=True
        )
    }
    names = [concept.name for concept in found.concepts]
    label_names, synthetic = [match.label for match in found.labels], found.synthetic
    figures = {
        "arms": {
            name: concept_figures.clusters(
                arms.arrays[f"{name}.map"], arms.arrays[f"{name}.drawn"], synthetic
            )
            for name in ARM_NAMES
        },
        "cosines": concept_figures.cosines(found.cosines, names, synthetic),
        "curve": concept_figures.learning_curve(found.curve, synthetic),
        "label_cosines": found.label_cosines
        and concept_figures.cosines(found.label_cosines, label_names, synthetic),
    }
    return render(
        "atlas.html",
        found=found,
        examples=examples,
        near=list(zip(cases, near, strict=True)),
        shown=shown,
        figures=figures,
        arm_names=ARM_NAMES,
        measures=MEASURES,
        legend=rain.LEGEND,
        colours=concept_figures.COLOURS,
        totals={
            key: np.sum([getattr(c, key) for c in found.concepts], axis=0).tolist()
            for key in ("by_month", "by_hour")
        },
    )


def _most_typical(rows: Array, memberships: Array, pre: Array) -> Array:
    """Those of one concept only come first, and of them the nearest to their middle."""
    if not len(rows):
        return rows
    mixed = np.sort(memberships[rows], axis=1)[:, -2] > 0.1
    return np.asarray(rows[np.lexsort((-pre[rows] @ pre[rows].mean(axis=0), mixed))])


def _by_distance(space: Array, case: int) -> Array:
    return np.argsort(np.einsum("ij,ij->i", space, space) - 2 * space @ space[case], kind="stable")
