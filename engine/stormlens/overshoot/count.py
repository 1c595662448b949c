"""Detections against labels: each scene's pixel counts, reduced across batches."""

from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd

from stormlens.archive.schema import MISSING_FLAG
from stormlens.kernels.counts import count_pixels
from stormlens.kernels.jit import Array
from stormlens.kernels.tally import NO, UNLABELLED, YES, absent, tally
from stormlens.overshoot.detectors import Detector
from stormlens.overshoot.labels import LabelledScenes, read_labels
from stormlens.overshoot.view import CAUSE_OF_CODE, causes_in
from stormlens.runtime.batches import Batch, Reduction, fold
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import Advance
from stormlens.runtime.selection import inside_box
from stormlens.settings import Verify
from stormlens.verify.scores import COUNTS

DETECTOR_CAUSES = tuple(CAUSE_OF_CODE.values())
FIELDS = ("time", *COUNTS, "no_radar_coverage", *DETECTOR_CAUSES)


@dataclass(frozen=True)
class CountScenes(Reduction[bytearray]):
    """Of one sector. A summary is FIELDS in int64 for each tile of each scene."""

    settings: Verify
    detector: Detector | None = None
    """With none, the scenes hold their detections."""

    label = "counting"

    @property
    def batch_factor(self) -> int:  # type: ignore[override]
        return 1 if self.detector else 8  # a stored scene takes a fraction of a millisecond

    def judged_pixels(self, batch: Batch) -> tuple[Array, Array]:
        """Detections and labels, both -1 outside the box."""
        return self._detections(batch), self.boxed(read_labels(batch, self.settings), batch)

    def summarise(self, batch: Batch) -> bytearray:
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
        if self.detector:
            causes = list(causes_in(counts).values())
        else:  # a store's own tallies are of whole scenes, so only the first tile gives them
            first = batch.tile.top == batch.tile.left == 0
            causes = [scenes.rows[f"{name}_pixels"] * first for name in DETECTOR_CAUSES]
        fields = (scenes.rows["time"], pairs, pixels - pairs.sum(axis=1), unlabelled, *causes)
        return bytearray(np.column_stack(fields).astype(np.int64).tobytes())

    def combine(self, total: bytearray, part: bytearray) -> bytearray:
        total += part
        return total

    def _detections(self, batch: Batch) -> Array:
        if self.detector:
            return self.detector.derive(batch)[1]["detected"]
        stored = batch.scenes.read(["detected"], batch.tile, batch.device.empty)
        return self.boxed(stored["detected"], batch)

    def boxed(self, pixels: Array, batch: Batch) -> Array:
        if self.settings.bbox:
            pixels[~inside_box(self.settings.bbox, batch.scenes.rows, batch.tile)] = MISSING_FLAG
        return pixels


def count_slab(engine: Engine, scenes: LabelledScenes, job: CountScenes, advance: Advance) -> Array:
    """FIELDS for each scene."""
    content = fold(engine, job, [scenes], job.settings, advance)
    tiles = pd.DataFrame(np.frombuffer(content, np.int64).reshape(-1, len(FIELDS)))
    return tiles.groupby(0, as_index=False).sum().to_numpy()


def causes_of(table: pd.DataFrame, settings: Verify) -> dict[str, int]:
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
