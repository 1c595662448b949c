"""Which clusters stand: tests on a graph that links each system to the nearest of other days.

Within a day, frames are minutes apart, and any cluster would seem to hold together.
"""

import numpy as np
import torch

from stormlens.kernels.jit import Array
from stormlens.nowcast.sequences import evenly
from stormlens.settings import Frozen

MOST_NODES, FEWEST_LINKS = 4000, 5
FEWEST_DAYS, SMALLEST_SHARE, LEVEL = 3, 0.01, 0.05
MOST_SWEEPS, SHIFTS = 30, 99


class ClusterTest(Frozen):
    share: float
    """Of the systems."""
    days: int
    cohesion: float
    """Share of its systems' neighbours that lie in it. By chance, that would be `share`."""
    p_value: float
    """Of its links within, against those of the same labels moved along time."""

    @property
    def passes(self) -> bool:
        return self.days >= FEWEST_DAYS and self.share >= SMALLEST_SHARE and self.p_value <= LEVEL


def neighbours(
    queries: Array, points: Array, count: int, days: tuple[Array, Array] | None = None
) -> Array:
    """The nearest `points` of each query; with the days of both, only those of other days."""
    among, found = torch.from_numpy(points), []
    halves = among.square().sum(1) / 2
    if days:
        known, sizes = np.unique(days[1], return_counts=True)
        count = min(count, len(points) - int(sizes[np.isin(known, days[0])].max()))
    for start in range(0, len(queries), 256):
        closeness = torch.from_numpy(queries[start : start + 256]) @ among.T - halves
        if days:
            closeness[torch.from_numpy(days[0][start : start + 256, None] == days[1])] = -np.inf
        found.append(closeness.topk(min(count, len(points))).indices)
    return torch.cat(found).numpy()


class Graph:
    def __init__(self, points: Array, days: Array, neighbourhood: float) -> None:
        self.nodes = evenly(len(points), MOST_NODES)
        self.points, self._days = points[self.nodes], days[self.nodes]
        count = max(round(neighbourhood * len(self.nodes)), FEWEST_LINKS)
        self._near = neighbours(self.points, self.points, count, (self._days, self._days))
        self._links = np.zeros((len(self.nodes),) * 2, np.float32)
        every = np.arange(len(self.nodes))[:, None]
        self._links[every, self._near] += 1
        self._links[self._near, every] += 1
        self._degrees = self._links.sum(axis=1).astype(float)

    def settled(self, labels: Array) -> Array:
        """Nodes move to the cluster that they are most linked to, and clusters merge, in turns."""
        for _ in range(3):
            for _ in range(MOST_SWEEPS):
                members = np.eye(labels.max() + 1, dtype=np.float32)[labels]
                chance = np.outer(self._degrees, self._degrees @ members / self._degrees.sum())
                before, labels = labels, (self._links @ members - chance).argmax(axis=1)
                if (before != labels).mean() < 1e-3:
                    break
            labels = np.unique(labels, return_inverse=True)[1]
            labels = self.merges(labels)[labels]
        return labels

    def merges(self, labels: Array, count: int = 0) -> Array:
        """Each cluster's new number. Two are one if more links join them than chance would give."""
        between = self._between(labels, count)
        numbers = np.arange(len(between))
        while True:
            chance = np.outer(between.sum(axis=1), between.sum(axis=1))
            ratios = np.triu(between / np.maximum(chance, 1e-300), 1)
            if ratios.max() <= 1:
                return np.unique(numbers, return_inverse=True)[1]
            kept, gone = np.unravel_index(ratios.argmax(), ratios.shape)
            between[kept] += between[gone]
            between[:, kept] += between[:, gone]
            between[gone], between[:, gone], numbers[numbers == gone] = 0, 0, kept

    def modularity(self, labels: Array) -> float:
        """Newman's: the share of links within clusters, less that by chance."""
        between = self._between(labels)
        return float(between.trace() - (between.sum(axis=1) ** 2).sum())

    def tests(self, labels: Array, count: int = 0) -> list[ClusterTest]:
        """The nodes are in the order of time, so labels that are moved along it still last."""
        shifts = np.arange(SHIFTS + 1) * len(labels) // (SHIFTS + 1)
        moved, found = labels[np.arange(len(labels))[:, None] - shifts], []
        for cluster in range(count or labels.max() + 1):
            own, members = labels == cluster, (moved == cluster).astype(np.float32)
            by_chance = (self._degrees @ members) ** 2 / self._degrees.sum()
            excess = (members * (self._links @ members)).sum(axis=0) - by_chance
            test = ClusterTest(
                share=own.mean(),
                days=len(np.unique(self._days[own])),
                cohesion=own[self._near[own]].mean() if own.any() else 0,
                p_value=(excess >= excess[0]).mean(),
            )
            found.append(test)
        return found

    def spread(self, labels: Array, points: Array) -> Array:
        """Labels for any points, by a vote of the nearest nodes."""
        votes = labels[neighbours(points, self.points, FEWEST_LINKS)]
        return np.asarray(np.eye(labels.max() + 1, dtype=np.int8)[votes].sum(axis=1).argmax(axis=1))

    def _between(self, labels: Array, count: int = 0) -> Array:
        count = count or labels.max() + 1
        pairs = np.bincount(
            (labels[:, None] * count + labels[self._near]).ravel(), minlength=count**2
        )
        directed = pairs.reshape(count, count)
        return np.asarray((directed + directed.T) / (2 * pairs.sum()))
