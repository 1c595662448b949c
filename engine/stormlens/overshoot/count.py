"""Detections against labels: each scene's pixel counts, reduced across batches."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from stormlens.archive.schema import MISSING_FLAG, NOT_ASSESSED
from stormlens.kernels.counts import count_pixels
from stormlens.kernels.jit import Array
from stormlens.kernels.tally import NO, UNLABELLED, YES, absent, tally
from stormlens.overshoot.detectors import Detector
from stormlens.overshoot.labels import LabelledScenes, read_labels
from stormlens.overshoot.view import causes_in
from stormlens.runtime.batches import Batch, Reduction, reduce
from stormlens.runtime.engine import Engine
from stormlens.runtime.selection import inside_box
from stormlens.settings import Verify
from stormlens.verify.scores import COUNTS

FIELDS = ("time", *COUNTS, "no_radar_coverage")


class Counts(NamedTuple):
    records: dict[str, bytearray]  # by sector: FIELDS in int64, compact for a million scenes
    causes: Counter[str]  # of the detector's pixels that were not assessed, in labelled scenes


@dataclass(frozen=True)
class CountScenes(Reduction[Counts]):
    settings: Verify
    detector: Detector | None = None
    """With none, the scenes hold their detections."""

    label = "counting"

    @property
    def batch_factor(self) -> int:  # type: ignore[override]
        return 1 if self.detector else 8  # a stored scene takes a fraction of a millisecond

    def judged_pixels(self, batch: Batch) -> tuple[Array, Array]:
        """Detections and labels, both -1 outside the box."""
        return self._detections(batch), self._boxed(read_labels(batch, self.settings), batch)

    def summarise(self, batch: Batch) -> Counts:
        scenes, box = cast(LabelledScenes, batch.scenes), self.settings.bbox
        labels = read_labels(batch, self.settings)
        if self.detector and scenes.labelled.any():
            counts = self.detector.tally(batch, labels)
        else:  # with no label, there is nothing to detect for
            detected = labels if self.detector else self._detections(batch)
            counts = batch.device.run(tally, detected, absent(np.uint8), labels)
        pairs = counts[:, [YES, NO, YES, NO], [1, 1, 0, 0]]
        pixels = count_pixels(inside_box(box, scenes.rows, batch.tile)) if box else batch.tile.size
        unlabelled = counts[:, NO, UNLABELLED] + counts[:, YES, UNLABELLED]
        fields = (scenes.rows["time"], pairs, pixels - pairs.sum(axis=1), unlabelled)
        return Counts(
            {scenes.sector: bytearray(np.column_stack(fields).astype(np.int64).tobytes())},
            Counter({k: int(v.sum()) for k, v in causes_in(counts[scenes.labelled]).items()}),
        )

    def combine(self, total: Counts, part: Counts) -> Counts:
        for sector, records in part.records.items():
            total.records.setdefault(sector, bytearray()).extend(records)
        total.causes.update(part.causes)
        return total

    def _detections(self, batch: Batch) -> Array:
        if self.detector:
            return self.detector.derive(batch)[1]["detected"]
        stored = batch.scenes.read(["detected"], batch.tile, batch.device.empty)
        return self._boxed(stored["detected"], batch)

    def _boxed(self, pixels: Array, batch: Batch) -> Array:
        if self.settings.bbox:
            pixels[~inside_box(self.settings.bbox, batch.scenes.rows, batch.tile)] = MISSING_FLAG
        return pixels


def count_scenes(
    engine: Engine, slabs: Sequence[LabelledScenes], job: CountScenes
) -> tuple[pd.DataFrame, dict[str, int]]:
    """One row of counts a scene, in time order, and why pixels were not assessed."""
    records, found = reduce(engine, job, slabs, sum(map(len, slabs)), job.settings)
    tables = []
    for sector, content in records.items():
        tiles = np.frombuffer(content, np.int64).reshape(-1, len(FIELDS))
        table = pd.DataFrame(tiles, columns=list(FIELDS)).groupby("time", as_index=False).sum()
        labelled = np.concatenate([scenes.labelled for scenes in slabs if scenes.sector == sector])
        tables.append(table.assign(sector=sector, labelled=labelled))
    table = pd.concat(tables).sort_values(["time", "sector"], ignore_index=True)
    table["time"] = pd.to_datetime(table["time"], unit="ms")
    return table, _causes(table, found if job.detector else _stored_causes(slabs), job.settings)


def _stored_causes(slabs: Sequence[LabelledScenes]) -> Counter[str]:
    causes: Counter[str] = Counter()
    for scenes, column in product(slabs, NOT_ASSESSED):
        pixels = scenes.rows[column.name][scenes.labelled]
        causes[column.name.removesuffix("_pixels")] += int(pixels.sum())
    return causes


def _causes(table: pd.DataFrame, of_detector: Counter[str], settings: Verify) -> dict[str, int]:
    labelled = table[table["labelled"]]
    causes = {
        "no_radar_file": int(table["not_assessed"].sum() - labelled["not_assessed"].sum()),
        "no_radar_coverage": int(labelled["no_radar_coverage"].sum()),
    }
    if settings.bbox:  # a store's own tallies are of whole scenes
        causes["undecided"] = int(table["not_assessed"].sum()) - sum(causes.values())
    else:
        causes |= of_detector
    return {name: pixels for name, pixels in causes.items() if pixels}
