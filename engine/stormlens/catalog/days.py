"""Each day's time slots, kept in the climatology's folder, so that only changed ones are read."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from stormlens.archive.scenes import Scenes, stored_scenes
from stormlens.archive.storage import NOTES, Storage
from stormlens.archive.tables import read_keyed, save_keyed
from stormlens.catalog.cells import RECORD, LookAtSlots
from stormlens.catalog.scenes import fingerprints
from stormlens.readers.noaa_folders import DAY_MS
from stormlens.runtime.engine import Engine
from stormlens.runtime.gathering import tagged
from stormlens.runtime.progress import progress
from stormlens.runtime.selection import Selection
from stormlens.version import __version__

PIXELS_A_TASK = 40 * 500 * 500


class Day(NamedTuple):
    records: pd.DataFrame
    read: int
    """Scenes that had to be gone through."""


def slots_by_day(
    engine: Engine, folder: Storage, pool: str, selected: Selection, job: LookAtSlots
) -> Iterator[Day]:
    """In no promised order. A slot is known by the sum of its scenes' fingerprints."""
    sizes = [len(slots) for _, slots in selected.sectors]
    scenes = pd.DataFrame(
        {
            "sector": np.repeat(np.arange(len(sizes)), sizes),
            "address": np.concatenate([slots for _, slots in selected.sectors]),
            "pixels": np.repeat([np.prod(i.sector.shape) for i, _ in selected.sectors], sizes),
            "slot": selected.column("time") // job.slot_ms,
            "key": fingerprints(selected, f"{__version__} {job}"),
        }
    )
    scenes["key"] = scenes.groupby("slot")["key"].transform("sum")
    stale = {}
    for day, own in scenes.groupby(scenes["slot"] * job.slot_ms // DAY_MS):
        file = f"{NOTES}/{pool}/{np.datetime64(int(str(day)), 'D')}.parquet"
        kept = _still_valid(folder, file, own)
        if len(new := own[~own["key"].isin(kept["key"])]):
            stale[file] = own, new
        else:
            yield Day(kept, 0)
    tasks = ((file, task) for file, (_, new) in stale.items() for task in _tasks(selected, new))
    with (
        progress(f"mapping {pool} scans", sum(len(new) for _, new in stale.values())) as advance,
        engine.map(partial(tagged, job), tasks) as results,
    ):
        for file, found in groupby(results, lambda result: result[0]):
            (own, new), fresh = stale[file], pd.DataFrame(np.concatenate([r for _, r in found]))
            fresh["key"] = fresh["slot"].map(new.groupby("slot")["key"].first())
            records = pd.concat([_still_valid(folder, file, own), fresh], ignore_index=True)
            save_keyed(folder, file, {str(name): column for name, column in records.items()}, "")
            advance(len(new))
            yield Day(records, len(new))


def _still_valid(folder: Storage, file: str, scenes: pd.DataFrame) -> pd.DataFrame:
    found = read_keyed(folder, file)
    kept = found[0] if found else pd.DataFrame(np.empty(0, [*RECORD.descr, ("key", "i8")]))
    return kept[kept["key"].isin(scenes["key"])]


def _tasks(selected: Selection, scenes: pd.DataFrame) -> Iterator[list[Scenes]]:
    """Whole slots, with the scenes of every sector."""
    pixels = scenes.groupby("slot")["pixels"].sum()
    task = scenes["slot"].map((pixels.cumsum() - pixels) // PIXELS_A_TASK).to_numpy()
    sector, address = scenes["sector"].to_numpy(), scenes["address"].to_numpy()
    for number in np.unique(task):
        yield [
            stored_scenes(index.sector, slots, index.rows(slots))
            for n, (index, _) in enumerate(selected.sectors)
            if len(slots := address[(task == number) & (sector == n)])
        ]
