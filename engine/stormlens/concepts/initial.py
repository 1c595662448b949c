"""Step 3, first half: k-means with too many clusters, which are then merged and tested."""

from typing import NamedTuple

import numpy as np

from stormlens.concepts.graph import ClusterTest, Graph
from stormlens.concepts.kmeans import kmeans, nearest_centres
from stormlens.concepts.sample import Sample
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.nowcast.days import TRAINING
from stormlens.runtime.engine import Engine
from stormlens.settings import Frozen

STARTS, MOST_NUMBERS = 10, 1 << 20
DROPPED = -1


class Grouping(Frozen):
    clusters: int
    neighbourhood: float
    seed: int


class Initial(NamedTuple):
    labels: Array
    """Of every system in the sample, or DROPPED."""
    tests: list[ClusterTest]
    """Of the clusters that merging left."""


def initial_clusters(engine: Engine, points: Array, sample: Sample, settings: Grouping) -> Initial:
    """Of several starts, the one with the highest modularity. Only training days play a part."""
    rows = sample.rows(TRAINING)
    graph = Graph(points[rows], sample.days[rows], settings.neighbourhood)
    seeds = np.random.default_rng(settings.seed).integers(2**31, size=STARTS).tolist()
    fitted = points[rows[:: -(-len(rows) * points.shape[1] // MOST_NUMBERS)]]
    starts = kmeans(engine, fitted, settings.clusters, seeds)
    settled = (graph.settled(nearest_centres(graph.points, centres)[0]) for centres in starts)
    labels = max(settled, key=graph.modularity)
    tests = graph.tests(labels)
    passed = np.array([test.passes for test in tests])
    numbers = np.where(passed, passed.cumsum() - 1, DROPPED)
    return Initial(numbers[graph.spread(labels, points)], tests)


def require_clusters(tests: list[ClusterTest], unit: str) -> None:
    if sum(test.passes for test in tests) >= 2:
        return
    if len(tests) < 2:
        raise StormlensError(
            "The clustering collapsed: all clusters merged into one, as the systems' vectors form "
            "no separate groups. Lower neighbourhood, or choose another layer."
        )
    raise StormlensError(
        f"The clustering collapsed: {sum(not test.passes for test in tests)} of {len(tests)} "
        f"clusters were dropped, as they do not recur on three {unit}s or more beyond chance. "
        "Ingest more events, or choose another layer."
    )
