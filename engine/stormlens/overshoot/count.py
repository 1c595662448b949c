"""Detections against labels: each scene's pixel counts, reduced across batches."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from stormlens.archive.schema import MISSING_FLAG
from stormlens.kernels.counts import count_pixels
from stormlens.kernels.jit import Array
from stormlens.kernels.tally import NO, UNLABELLED, YES, absent, tally
from stormlens.overshoot.detectors import Detector
from stormlens.overshoot.labels import LabelledScenes, read_labels
from stormlens.overshoot.view import CAUSE_OF_CODE, causes_in
from stormlens.runtime.batches import WHOLE_SCENES, Batch, Reduction, fold
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import Advance
from stormlens.runtime.selection import inside_box
from stormlens.settings import Judge
from stormlens.verify.scores import COUNTS

DETECTOR_CAUSES = tuple(CAUSE_OF_CODE.values())
FIELDS = ("time", *COUNTS, "no_radar_coverage", *DETECTOR_CAUSES)


class Counts(NamedTuple):
    records: bytearray
    """The job's fields in int64, for each tile of each scene."""
    histograms: dict[int, Array]
    """Of probabilities, by day."""

    @classmethod
    def of(cls, records: Array, histograms: dict[int, Array] | None = None) -> "Counts":
        return cls(bytearray(records.astype(np.int64).tobytes()), histograms or {})


@dataclass(frozen=True)
class Counting(Reduction[Counts]):
    """A job that gives some integers for each scene of one sector. The first is its time."""

    settings: Judge

    label = "counting"
    takes_whole_scenes = False

    @property
    def fields(self) -> list[str]:
        return list(FIELDS)

    def combine(self, total: Counts, part: Counts) -> Counts:
        total.records.extend(part.records)
        for day, histogram in part.histograms.items():
            total.histograms[day] = total.histograms.get(day, 0) + histogram
        return total

    def boxed(self, pixels: Array, batch: Batch) -> Array:
        if self.settings.bbox:
            pixels[~inside_box(self.settings.bbox, batch.scenes.rows, batch.tile)] = MISSING_FLAG
        return pixels

    def labels(self, batch: Batch) -> Array:
        """-1 outside the box."""
        return self.boxed(read_labels(batch, self.settings), batch)

    def pixels_to_judge(self, batch: Batch) -> Array | int:
        """Of each scene's tile."""
        box = self.settings.bbox
        return (
            count_pixels(inside_box(box, batch.scenes.rows, batch.tile)) if box else batch.tile.size
        )


@dataclass(frozen=True)
class CountScenes(Counting):
    detector: Detector | None = None
    """With none, the scenes hold their detections."""

    @property
    def batch_factor(self) -> int:  # type: ignore[override]
        return 1 if self.detector else 8  # a stored scene takes a fraction of a millisecond

    def judged_pixels(self, batch: Batch) -> tuple[Array, Array]:
        """Detections and labels, both -1 outside the box."""
        return self.pixels(batch, ["detected"])[0], self.labels(batch)

    def pixels(self, batch: Batch, names: list[str]) -> list[Array]:
        """Variables of a detections store, `detected` first."""
        if self.detector:
            return list(map(self.detector.derive(batch)[1].__getitem__, names))
        stored = batch.scenes.read(names, batch.tile, batch.device.empty)
        return [self.boxed(stored["detected"], batch), *(stored[name] for name in names[1:])]

    def summarise(self, batch: Batch) -> Counts:
        labels = read_labels(batch, self.settings)
        if self.detector and cast(LabelledScenes, batch.scenes).labelled.any():
            counts = self.detector.tally(batch, labels)
        else:  # with no label, there is nothing to detect for
            detected = labels if self.detector else self.pixels(batch, ["detected"])[0]
            counts = batch.device.run(tally, detected, absent(np.uint8), labels)
        return Counts.of(self.records(batch, counts))

    def records(self, batch: Batch, counts: Array) -> Array:
        """FIELDS of a tile, from its tally."""
        scenes, pairs, pixels = batch.scenes, pairs_in(counts), self.pixels_to_judge(batch)
        unlabelled = counts[:, NO, UNLABELLED] + counts[:, YES, UNLABELLED]
        if self.detector:
            causes = list(causes_in(counts).values())
        else:  # a store's own tallies are of whole scenes, so only the first tile gives them
            first = batch.tile.top == batch.tile.left == 0
            causes = [scenes.rows[f"{name}_pixels"] * first for name in DETECTOR_CAUSES]
        fields = (scenes.rows["time"], pairs, pixels - pairs.sum(axis=1), unlabelled, *causes)
        return np.column_stack(fields)


def pairs_in(counts: Array) -> Array:
    """Each scene's first four COUNTS, from a tally."""
    return counts[:, [YES, NO, YES, NO], [1, 1, 0, 0]]


def count_slab(
    engine: Engine, scenes: LabelledScenes, job: Counting, advance: Advance
) -> tuple[Array, dict[int, Array]]:
    """The job's fields for each scene, and the histograms."""
    settings = job.settings.model_copy(update=WHOLE_SCENES if job.takes_whole_scenes else {})
    records, histograms = fold(engine, job, [scenes], settings, advance)
    tiles = pd.DataFrame(np.frombuffer(records, np.int64).reshape(-1, len(job.fields)))
    return tiles.groupby(0, as_index=False).sum().to_numpy(), histograms


def causes_of(table: pd.DataFrame, settings: Judge) -> dict[str, int]:
    """Why pixels were not assessed, from one row a scene."""
    labelled = table[table["labelled"]]
    causes = {
        "no_radar_file": int(table["not_assessed"].sum() - labelled["not_assessed"].sum()),
        "no_radar_coverage": int(labelled["no_radar_coverage"].sum()),
    }
    if settings.bbox:  # a store's own tallies are of whole scenes
        causes["undecided"] = int(table["not_assessed"].sum()) - sum(causes.values())
    else:
        causes |= {name: int(labelled[name].sum()) for name in DETECTOR_CAUSES}
    return {name: pixels for name, pixels in causes.items() if pixels}
