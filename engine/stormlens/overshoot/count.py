"""Detections against labels: each scene's pixel counts, reduced across batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stormlens.archive.schema import MISSING_FLAG, NOT_ASSESSED
from stormlens.kernels.counts import count_pairs, count_pixels
from stormlens.kernels.jit import Array
from stormlens.overshoot.labels import LabelledScenes, mask_warm
from stormlens.runtime.batches import Batch, Reduction, reduce
from stormlens.runtime.engine import Engine
from stormlens.runtime.selection import inside_box
from stormlens.settings import Verify
from stormlens.verify.scores import COUNTS

FIELDS = ("time", *COUNTS, "no_radar_coverage")
Records = dict[str, bytearray]  # by sector: rows of FIELDS in int64, compact for a million scenes


def judged_pixels(batch: Batch, settings: Verify) -> tuple[Array, Array, Array]:
    """Detections and labels, both -1 outside the box, and each scene's pixels inside it."""
    pixels = batch.scenes.read(["detected", "convection"], batch.tile)
    detected, labels = pixels["detected"], pixels["convection"]
    if settings.mask_warm_labels:
        mask_warm(labels, batch.scenes.temperature(batch.tile))
    if not settings.bbox:
        return detected, labels, np.full(len(detected), batch.tile.size)
    inside = inside_box(settings.bbox, batch.scenes.rows, batch.tile)
    detected[~inside] = labels[~inside] = MISSING_FLAG
    return detected, labels, count_pixels(inside)


@dataclass(frozen=True)
class CountScenes(Reduction[Records]):
    settings: Verify

    label = "counting"
    batch_factor = 8  # a scene takes a fraction of a millisecond

    def summarise(self, batch: Batch) -> Records:
        detected, labels, pixels = judged_pixels(batch, self.settings)
        counts = count_pairs(detected.reshape(len(pixels), -1), labels.reshape(len(pixels), -1))
        assessed = counts[:, :4].sum(axis=1)
        unlabelled = count_pixels(detected != MISSING_FLAG) - assessed
        fields = (batch.scenes.rows["time"], counts[:, :4], pixels - assessed, unlabelled)
        return {batch.scenes.sector: bytearray(np.column_stack(fields).astype(np.int64).data)}

    def combine(self, total: Records, part: Records) -> Records:
        for sector, records in part.items():
            total.setdefault(sector, bytearray()).extend(records)
        return total


def count_scenes(
    engine: Engine, slabs: Sequence[LabelledScenes], settings: Verify
) -> tuple[pd.DataFrame, dict[str, int]]:
    """One row of counts a scene, in time order, and why pixels were not assessed."""
    records = reduce(engine, CountScenes(settings), slabs, sum(map(len, slabs)), settings)
    tables = []
    for sector, content in records.items():
        tiles = np.frombuffer(content, np.int64).reshape(-1, len(FIELDS))
        table = pd.DataFrame(tiles, columns=list(FIELDS)).groupby("time", as_index=False).sum()
        labelled = np.concatenate([scenes.labelled for scenes in slabs if scenes.sector == sector])
        tables.append(table.assign(sector=sector, labelled=labelled))
    table = pd.concat(tables).sort_values(["time", "sector"], ignore_index=True)
    table["time"] = pd.to_datetime(table["time"], unit="ms")
    return table, _causes(table, slabs, settings)


def _causes(
    table: pd.DataFrame, slabs: Sequence[LabelledScenes], settings: Verify
) -> dict[str, int]:
    labelled = table[table["labelled"]]
    causes = {
        "no_radar_file": int(table["not_assessed"].sum() - labelled["not_assessed"].sum()),
        "no_radar_coverage": int(labelled["no_radar_coverage"].sum()),
    }
    if settings.bbox:  # the detector's own tallies are of whole scenes
        causes["undecided"] = int(table["not_assessed"].sum()) - sum(causes.values())
    else:
        for column in NOT_ASSESSED:
            total = sum(int(scenes.rows[column.name][scenes.labelled].sum()) for scenes in slabs)
            causes[column.name.removesuffix("_pixels")] = total
    return {name: pixels for name, pixels in causes.items() if pixels}
