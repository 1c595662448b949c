"""Every selected scene's counts, from those of earlier reports wherever they still hold."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from stormlens.archive.scenes import StoredScenes
from stormlens.errors import StormlensError
from stormlens.overshoot.count import Counting, count_slab
from stormlens.overshoot.labels import LabelledScenes
from stormlens.report.memory import KeptCounts, KeptHistograms, digest
from stormlens.runtime.engine import Engine
from stormlens.runtime.gathering import fingerprints_of
from stormlens.runtime.progress import progress
from stormlens.runtime.selection import Selection
from stormlens.verify.tables import day_numbers

SAVE_SECONDS = 60.0
Labeller = Callable[[StoredScenes], LabelledScenes]


class Counted(NamedTuple):
    scenes: pd.DataFrame
    """In time order: sector, time, labelled, fingerprint and counts."""
    anew: int
    pixels_anew: int


def list_scenes(selected: Selection, label: Labeller, truth: str, method: str) -> pd.DataFrame:
    """`method` is a hash of what decides a count, apart from the scene and its labels."""
    table = pd.concat(
        pd.DataFrame(
            {
                "sector": scenes.sector,
                "time": scenes.rows["time"].copy(),
                "labelled": scenes.labelled,
                "fingerprint": fingerprints_of(
                    [own.rows for own in scenes.sources], digest(method, scenes.sector)
                ),
            }
        )
        for scenes in map(label, selected)
    )
    if not table["labelled"].any():
        raise StormlensError(
            f"{truth} has no label for any of these scenes. Add labels with "
            "`stormlens ingest mrms`, or name a labelled archive with --labels."
        )
    return table


def recount(
    engine: Engine,
    job: Counting,
    selected: Selection,
    label: Labeller,
    listed: pd.DataFrame,
    kept: KeptCounts,
    histograms: KeptHistograms | None = None,
) -> Counted:
    fingerprints, times = listed["fingerprint"].to_numpy(), listed["time"].to_numpy()
    days, labelled = day_numbers(times), listed["labelled"].to_numpy()
    unknown = ~kept.has(fingerprints)
    if histograms:
        unknown |= ~histograms.keep_only(days, fingerprints, ~unknown) & labelled

    def save() -> None:
        kept.save(fingerprints, times)
        if histograms:
            histograms.save()

    waiting, pixels, saved = np.flatnonzero(unknown), 0, time.monotonic()
    try:
        with progress(job.label, len(waiting)) as advance:
            for slab in selected.only(unknown):
                own, waiting = np.split(waiting, [len(slab)])
                pixels += slab.pixels
                records, by_day = count_slab(engine, label(slab), job, advance)
                kept.add(fingerprints[own], records)
                for day, histogram in by_day.items():
                    assert histograms
                    of_day = own[labelled[own] & (days[own] == day)]
                    histograms.add(day, fingerprints[of_day], histogram)
                if time.monotonic() - saved > SAVE_SECONDS:
                    save()
                    saved = time.monotonic()
    finally:
        save()
    counts = pd.DataFrame(kept.of(fingerprints), columns=job.fields)
    table = listed.drop(columns="time").reset_index(drop=True).join(counts)
    table = table.sort_values(["time", "sector"], ignore_index=True)
    table["time"] = pd.to_datetime(table["time"], unit="ms")
    return Counted(table, int(unknown.sum()), pixels)
