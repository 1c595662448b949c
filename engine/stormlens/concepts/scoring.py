"""Every system's concepts, part by part."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from stormlens.archive.storage import Storage
from stormlens.archive.tables import read_arrow
from stormlens.concepts.clustering import MEMBER, Clusterer, clusterer_of
from stormlens.concepts.extract import Extracted
from stormlens.concepts.parts import CONCEPTS, SEGMENTS
from stormlens.concepts.probes import Probes
from stormlens.concepts.stages import Stage
from stormlens.concepts.summary import Models
from stormlens.kernels.jit import Array
from stormlens.nowcast.compute import torch_threads
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import progress


class Tally(NamedTuple):
    systems: Array
    """Of each concept: those whose strongest it is."""
    members: Array
    overlaps: int


@dataclass(frozen=True)
class Scoring:
    clusterer: Stage
    probes: Stage

    @classmethod
    def of(cls, folder: Storage, models: Models) -> Self:
        return cls(Stage(folder, models.clusterer), Stage(folder, models.probes))

    @property
    def key(self) -> str:
        """Begins the key of each part that it has scored."""
        return self.probes.name

    def models(self) -> tuple[Clusterer, Probes]:
        return _models(self)

    def __call__(self, done: Extracted) -> Tally:
        (clusterer, probes), part, key = self.models(), done.part, f"{self.key} {done.key}"
        count, width = clusterer.prototypes.shape
        if (kept := part.kept("soft", width, key)) is not None:
            return _tally(kept[[f"membership_{n + 1}" for n in range(count)]].to_numpy())
        found = [np.empty((2, 0, count), np.float32)]

        def soft_vectors() -> Iterator[Array]:
            for z in part.chunks("z", len(clusterer.encoder.mean), done.systems):
                soft, memberships = clusterer.score(z)
                found.append(np.stack([memberships, probes.probabilities(z)]))
                yield soft

        with torch_threads():
            part.save_vectors("soft", width, soft_vectors())
        memberships, probabilities = np.concatenate(found, axis=1)
        members, segments = memberships >= MEMBER, read_arrow(part.storage, part.file(SEGMENTS))
        assert segments is not None
        ends = np.append(0, members.sum(axis=1).cumsum()).astype(np.int32)
        columns = dict(zip(segments.column_names, segments.columns, strict=True)) | {
            "concept": (memberships.argmax(axis=1) + 1).astype(np.int16),
            "concepts": pa.ListArray.from_arrays(ends, (members.nonzero()[1] + 1).astype(np.int16)),
        }
        for name, values in (("membership", memberships), ("probability", probabilities)):
            columns |= {f"{name}_{n}": own.copy() for n, own in enumerate(values.T, 1)}
        part.save_table(CONCEPTS, columns, key)
        return _tally(memberships)


@lru_cache(maxsize=1)
def _models(scoring: Scoring) -> tuple[Clusterer, Probes]:
    return clusterer_of(scoring.clusterer.load()), Probes(**scoring.probes.load().arrays)


def _tally(memberships: Array) -> Tally:
    members, count = memberships >= MEMBER, memberships.shape[1]
    strongest = np.bincount(memberships.argmax(axis=1), minlength=count)
    return Tally(strongest, members.sum(axis=0), int((members.sum(axis=1) > 1).sum()))


def score_parts(engine: Engine, job: Scoring, parts: list[Extracted]) -> Tally:
    with (
        progress("scoring systems", sum(done.systems for done in parts), "systems") as advance,
        engine.map(job, parts) as results,
    ):
        tallies = []
        for done, tally in zip(parts, results, strict=True):
            tallies.append(tally)
            advance(done.systems)
    systems, members, overlaps = zip(*tallies, strict=True)
    return Tally(np.sum(systems, axis=0), np.sum(members, axis=0), sum(overlaps))
