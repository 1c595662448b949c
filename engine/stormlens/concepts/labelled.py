"""The systems that a user has labelled, and how their labels match the concepts."""

from functools import partial

import numpy as np
import pandas as pd

from stormlens.concepts.labels import Labels
from stormlens.concepts.parts import SEGMENTS, Part
from stormlens.concepts.sample import fetch
from stormlens.concepts.summary import LabelMatch
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.nowcast.sequences import evenly
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import log

MOST_BYTES = 1 << 25  # of the labelled systems' vectors


def labelled_systems(
    engine: Engine, labels: Labels, parts: list[Part], width: int
) -> tuple[pd.DataFrame, Array, Array]:
    """Rows, z and labels of the systems that have any; of each label, a bounded number."""
    found = engine.all(partial(_marked, labels), parts)
    counts = [count for count, _, _ in found]
    places = np.concatenate(
        [rows + start for (_, rows, _), start in zip(found, np.cumsum([0, *counts]), strict=False)]
    )
    marked = np.vstack([own for *_, own in found])
    if not len(marked):
        raise UsageError(
            f"No label in {labels.path} meets a rain system. Check that its times are UTC and in "
            "the archive, and that its places lie in the rain."
        )
    if unmet := [name for name, own in zip(labels.names, marked.T, strict=True) if not own.any()]:
        log.warning("No rain system has the label %s.", ", ".join(unmet))
    each = max(MOST_BYTES // (4 * width * len(labels.names)), 50)
    chosen = np.unique(
        np.concatenate([own.nonzero()[0][evenly(own.sum(), each)] for own in marked.T])
    )
    return *fetch(engine, parts, counts, places[chosen], width), marked[chosen]


def _marked(labels: Labels, part: Part) -> tuple[int, Array, Array]:
    marked = labels.of(part.table(SEGMENTS))
    return len(marked), np.flatnonzero(marked.any(axis=1)), marked[marked.any(axis=1)]


def match_labels(names: list[str], marked: Array, members: Array) -> list[LabelMatch]:
    """Over the labelled systems."""
    both = marked.T.astype(float) @ members
    f1 = 2 * both / np.maximum(marked.sum(axis=0)[:, None] + members.sum(axis=0), 1)
    return [
        LabelMatch(
            label=name,
            systems=count,
            concept=scores.argmax() + 1,
            f1=scores.max(),
            shares=shared / count,
        )
        for name, count, scores, shared in zip(names, marked.sum(axis=0), f1, both, strict=True)
        if count
    ]
