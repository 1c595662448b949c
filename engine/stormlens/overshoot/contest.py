"""Several detectors on the pixels that all of them, and radar, assessed."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np

from stormlens.archive.scenes import Scenes, StoredScenes
from stormlens.archive.store import Store
from stormlens.kernels.histogram import blank_histogram
from stormlens.kernels.jit import Array
from stormlens.kernels.tally import absent, tally
from stormlens.overshoot.count import Counting, Counts, CountScenes, pairs_in
from stormlens.overshoot.labels import LabelledScenes, counterparts
from stormlens.runtime.batches import Batch, over_tiles
from stormlens.verify.curves import THRESHOLDS
from stormlens.verify.scores import COUNTS
from stormlens.verify.sums import Sums


@dataclass(frozen=True)
class Lineup(LabelledScenes):
    """With the same scenes in each contender's store."""

    entries: tuple[Scenes, ...]

    @classmethod
    def of(cls, truth: Store, stores: list[Store], scenes: StoredScenes) -> Self:
        own = scenes.sector, scenes.shape, scenes.rows, scenes.addresses, scenes.arrays
        entries = tuple(counterparts(scenes, store) for store in stores)
        return cls(*own, counterparts(scenes, truth), entries)

    @property
    def sources(self) -> tuple[Scenes, ...]:
        return self.labels, *self.entries

    def take(self, chosen: Array) -> Self:
        return replace(
            super().take(chosen), entries=tuple(own.take(chosen) for own in self.entries)
        )


class Entry(NamedTuple):
    job: CountScenes
    sums: Sums

    @property
    def fields(self) -> list[str]:
        return [*COUNTS, *self.sums.fields]

    def pixels(self, batch: Batch) -> list[Array]:
        return list(map(np.ascontiguousarray, self.job.pixels(batch, self.sums.variables)))


@dataclass(frozen=True)
class Contest(Counting):
    entries: tuple[Entry, ...]

    label = "comparing"
    takes_whole_scenes = True

    @property
    def fields(self) -> list[str]:
        return [
            "time",
            *(f"{n}.{name}" for n, own in enumerate(self.entries) for name in own.fields),
        ]

    def summarise(self, batch: Batch) -> Counts:
        scenes = cast(Lineup, batch.scenes)
        joined = partial(over_tiles, tile_size=self.settings.tile_size, device=batch.device)
        found = [joined(e.pixels, own) for e, own in zip(self.entries, scenes.entries, strict=True)]
        labels = self.labels(batch)
        for detected, *_ in found:
            labels |= np.minimum(detected, 0)
        pixels = self.pixels_to_judge(batch)
        columns, unused = [scenes.rows["time"]], blank_histogram(THRESHOLDS)
        for entry, (detected, *steps) in zip(self.entries, found, strict=True):
            pairs = pairs_in(tally(detected, absent(np.uint8), labels))
            probabilities = steps[0] if steps else [None] * len(scenes)
            images = zip(detected, labels, probabilities, scenes.rows, strict=True)
            sums = [entry.sums.of_scene(*image, unused) for image in images]
            columns += [pairs, pixels - pairs.sum(axis=1), np.array(sums)]
        return Counts.of(np.column_stack(columns))
