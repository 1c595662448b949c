"""Step 1: the network's activations, split into systems, as a table and vectors for each part."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from stormlens.archive.schema import time_text
from stormlens.archive.storage import Storage
from stormlens.archive.window import Shape, Window
from stormlens.concepts.parts import SCENES, SEGMENTS, Part
from stormlens.concepts.stages import key_of
from stormlens.concepts.systems import Systems, describe, find_systems, measure_rain
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import PATCHES, PROFILE, pool
from stormlens.nowcast.network import Network, Tiled
from stormlens.nowcast.sequences import Sequences
from stormlens.runtime.engine import Engine, stop_if_unwanted
from stormlens.runtime.gathering import part_names
from stormlens.runtime.progress import progress
from stormlens.settings import Segmenting

PASSES_AT_ONCE = 4  # of small frames, whose segmenting is mostly the cost of its calls


class _Found(NamedTuple):
    times: Array
    boxes: Array
    measured: Array
    outlines: list[bytes]


class Extracted(NamedTuple):
    part: Part
    key: str
    scenes: int
    assessed: int
    systems: int
    is_new: bool


@dataclass(frozen=True)
class Extraction:
    network: Network
    settings: Segmenting
    channels: int

    @classmethod
    def of(
        cls, engine: Engine, network: Network, sequences: Sequences, settings: Segmenting
    ) -> Self:
        return cls(network, settings, engine.one(_channels, (network, sequences.view.shape)))

    @property
    def width(self) -> int:
        return PATCHES * self.channels

    def __call__(self, task: tuple[Part, Array, Sequences]) -> Extracted:
        """`times` are all of the part's scenes; those without a sequence are not assessed."""
        part, times, sequences = task
        key = key_of(self.network.key, self.settings, sequences.digest(), times.tolist())
        kept, scenes = part.kept("z", self.width, key), part.find(SCENES)
        if kept is not None and scenes and scenes[1] == key:
            assessed = int(scenes[0]["assessed"].sum())
            return Extracted(part, key, len(times), assessed, len(kept), False)
        no_boxes, no_measures = np.empty((0, 6), np.int64), np.empty((0, len(PROFILE)))
        found = [_Found(np.empty(0, np.int64), no_boxes, no_measures, [])]
        covered = sequences.column("covered_pixels") / Window.whole(sequences.sector.shape).size
        with self.network.on(sequences.view.shape) as tiled:
            part.save_vectors("z", self.width, self._vectors(tiled, sequences, covered, found))
        *arrays, outlines = zip(*found, strict=True)
        at, boxes, measured = map(np.concatenate, arrays)
        columns = describe(at, boxes, measured, sequences.view, tiled.stride, self.network.spec)
        columns["outline"] = pa.array([one for some in outlines for one in some], pa.binary())
        part.save_table(SCENES, _scenes(times, sequences.times, covered, at), key)
        part.save_table(SEGMENTS, columns, key)
        return Extracted(part, key, len(times), int((covered > 0).sum()), len(at), True)

    def _vectors(
        self, tiled: Tiled, sequences: Sequences, covered: Array, found: list[_Found]
    ) -> Iterator[Array]:
        """The index knows only of the whole grid, so within a box `covered` is measured here."""
        in_box = sequences.view.window.shape != sequences.sector.shape
        wanted = sequences.take(
            in_box | (sequences.column("wet_pixels") >= self.settings.min_pixels)
        )
        for times, rain in wanted.batches(tiled.batch * (PASSES_AT_ONCE if tiled.batch > 1 else 1)):
            stop_if_unwanted()
            if in_box:
                shares = (rain == rain).mean(axis=(2, 3))
                whole = shares.all(axis=1)
                covered[np.searchsorted(sequences.times, times)] = shares[:, -1] * whole
                rain[~whole] = np.nan
            starts = range(0, len(rain), tiled.batch)
            passes = [tiled.activations(rain[n : n + tiled.batch]) for n in starts]
            activations = np.concatenate(passes) if passes[1:] else passes[0]
            if not (finite := np.isfinite(activations).all(axis=(1, 2, 3))).all():
                raise tiled.runner.not_finite(f"the frames up to {time_text(times[~finite][0])}")
            systems = find_systems(activations, rain[:, -1], tiled.stride, self.settings)
            measured = measure_rain(rain, systems, tiled.stride, self.network.spec)
            large = measured[:, PROFILE.index("wet_pixels")] >= self.settings.min_pixels
            systems = Systems(systems.labels, boxes := systems.boxes[large])
            found.append(_Found(times[boxes[:, 0]], boxes, measured[large], systems.outlines()))
            yield pool(activations, *systems, False).reshape(-1, self.width)


def _channels(task: tuple[Network, Shape]) -> int:
    with task[0].on(task[1]) as tiled:
        return tiled.channels


def _scenes(times: Array, of_sequences: Array, shares: Array, of_systems: Array) -> dict[str, Any]:
    covered = np.zeros(len(times), np.float32)
    covered[np.isin(times, of_sequences)] = shares
    assessed = covered > 0
    counts = np.searchsorted(of_systems, times, "right") - np.searchsorted(of_systems, times)
    return {
        "time": times.astype("datetime64[ms]"),
        "assessed": assessed,
        "systems": pa.array(counts.astype(np.int32), mask=~assessed),
        "covered": pa.array(covered, mask=~assessed),
    }


def extract(
    engine: Engine, job: Extraction, storage: Storage, times: Array, sequences: Sequences
) -> list[Extracted]:
    """Brings the parts of these times up to date."""
    names, starts = np.unique(part_names(times, sequences.sector.shape), return_index=True)
    cuts = np.append(np.searchsorted(sequences.times, times[starts]), len(sequences))
    tasks = (
        (Part(storage, str(name)), own, sequences.take(np.arange(first, last)))
        for name, own, first, last in zip(
            names, np.split(times, starts[1:]), cuts, cuts[1:], strict=False
        )
    )
    done = []
    with (
        progress("segmenting activations", len(times)) as advance,
        engine.map(job, tasks) as results,
    ):
        for result in results:
            done.append(result)
            advance(result.scenes)
    return done
