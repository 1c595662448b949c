"""Counting in detail, in the same pass: neighbourhoods, probabilities, and each part's share."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from stormlens.kernels.histogram import blank_histogram
from stormlens.kernels.jit import Array
from stormlens.kernels.parts import BY_NIGHT
from stormlens.kernels.tally import NOT_KNOWN, absent, tally
from stormlens.overshoot.count import FIELDS, Counts, CountScenes, pairs_in
from stormlens.overshoot.labels import LabelledScenes
from stormlens.runtime.batches import Batch, over_tiles
from stormlens.verify.curves import THRESHOLDS
from stormlens.verify.details import NIGHT_COUNTS
from stormlens.verify.sums import Sums
from stormlens.verify.tables import day_numbers


@dataclass(frozen=True, kw_only=True)
class ScoreScenes(CountScenes):
    """Tiles are put together again, which spares a halo: the sums are cheap beside detecting."""

    sums: Sums
    has_parts: bool

    takes_whole_scenes = True

    @property
    def fields(self) -> list[str]:
        return [*FIELDS, *self.sums.fields, *NIGHT_COUNTS * self.has_parts]

    def summarise(self, batch: Batch) -> Counts:
        scenes, of_tiles = cast(LabelledScenes, batch.scenes), list[Array]()
        records = np.zeros((len(scenes), len(self.fields)), np.int64)
        histograms: dict[int, Array] = defaultdict(partial(blank_histogram, THRESHOLDS))
        work = partial(self._of_tile, of_tiles)
        detected, labels, *steps = over_tiles(work, scenes, self.settings.tile_size, batch.device)
        counts = np.sum(of_tiles, axis=0)
        records[:, : len(FIELDS)], records[:, 0] = counts[:, : len(FIELDS)], scenes.rows["time"]
        if self.has_parts:
            records[:, -len(NIGHT_COUNTS) :] = counts[:, len(FIELDS) :]
        days = day_numbers(scenes.rows["time"]).tolist()
        for n in np.flatnonzero(scenes.labelled):
            own = steps[0][n] if steps else None
            sums = self.sums.of_scene(
                detected[n], labels[n], own, scenes.rows[n], histograms[days[n]]
            )
            records[n, len(FIELDS) : len(FIELDS) + len(sums)] = sums
        return Counts.of(records, dict(histograms) if steps else {})

    def _of_tile(self, records: list[Array], batch: Batch) -> list[Array]:
        """Detections, labels and any probabilities. The tile's counts go to `records`."""
        scenes = cast(LabelledScenes, batch.scenes)
        labels = self.labels(batch)
        detected, steps, parts, counts = labels, None, None, None
        if scenes.labelled.any() and self.detector:
            counts, detected, steps, parts = self.detector.find(batch, labels)
        elif scenes.labelled.any():
            names = self.sums.variables
            if self.has_parts and scenes.rows["night_part_pixels"].any():
                names.append("decided_by")
            detected, steps, parts, *_ = *self.pixels(batch, names), None, None
        if counts is None:
            counts = tally(detected, absent(np.uint8), labels)
        at_night = np.zeros((len(scenes), len(NIGHT_COUNTS)), np.int64)
        if parts is not None:
            own = np.where(parts == BY_NIGHT, detected, NOT_KNOWN)
            at_night = pairs_in(tally(own, absent(np.uint8), labels))
        records.append(np.column_stack([self.records(batch, counts), at_night]))
        return [np.ascontiguousarray(detected), labels, *([] if steps is None else [steps])]
