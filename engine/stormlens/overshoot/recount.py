"""Every selected scene's counts, from those of earlier reports wherever they still hold."""

import time
from typing import NamedTuple

import numpy as np
import pandas as pd

from stormlens.archive.store import Store
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.overshoot.count import FIELDS, CountScenes, count_slab
from stormlens.overshoot.labels import LabelledScenes, with_labels
from stormlens.report.memory import KeptCounts, digest
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import progress
from stormlens.runtime.selection import Selection

SAVE_SECONDS = 60.0


class Counted(NamedTuple):
    scenes: pd.DataFrame
    """In time order: sector, time, labelled, fingerprint and counts."""
    anew: int
    pixels_anew: int


def list_scenes(selected: Selection, truth: Store, method: str) -> pd.DataFrame:
    """`method` is a hash of what decides a count, apart from the scene and its labels."""
    table = pd.concat(
        pd.DataFrame(
            {
                "sector": scenes.sector,
                "time": scenes.rows["time"].copy(),
                "labelled": scenes.labelled,
                "fingerprint": _fingerprints(scenes, method),
            }
        )
        for scenes in (with_labels(slab, truth) for slab in selected)
    )
    if not table["labelled"].any():
        raise StormlensError(
            f"{truth.path} has no label for any of these scenes. Add labels with "
            "`stormlens ingest mrms`, or name a labelled archive with --labels."
        )
    return table


def _fingerprints(scenes: LabelledScenes, method: str) -> Array:
    """Index rows hold checksums of the pixels, so they change whenever the pixels do."""
    columns = [
        rows[name] for rows in (scenes.rows, scenes.labels.rows) for name in rows.dtype.names or ()
    ]
    salt = np.full(len(scenes), int(digest(method, scenes.sector)[:15], 16))
    table = pd.DataFrame(dict(enumerate([salt, *columns])))
    return pd.util.hash_pandas_object(table, index=False).to_numpy().view(np.int64)


def recount(
    engine: Engine,
    job: CountScenes,
    selected: Selection,
    truth: Store,
    listed: pd.DataFrame,
    kept: KeptCounts,
) -> Counted:
    fingerprints, times = listed["fingerprint"].to_numpy(), listed["time"].to_numpy()
    unknown = ~kept.has(fingerprints)
    waiting, pixels, saved = fingerprints[unknown], 0, time.monotonic()
    try:
        with progress(job.label, len(waiting)) as advance:
            for slab in selected.only(unknown):
                records = count_slab(engine, with_labels(slab, truth), job, advance)
                kept.add(waiting[: len(slab)], records)
                waiting, pixels = waiting[len(slab) :], pixels + slab.pixels
                if time.monotonic() - saved > SAVE_SECONDS:
                    kept.save(fingerprints, times)
                    saved = time.monotonic()
    finally:
        kept.save(fingerprints, times)
    table = listed.assign(**dict(zip(FIELDS, kept.of(fingerprints).T, strict=True)))
    table = table.sort_values(["time", "sector"], ignore_index=True)
    table["time"] = pd.to_datetime(table["time"], unit="ms")
    return Counted(table, int(unknown.sum()), pixels)
