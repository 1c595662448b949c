"""The concept demo: synthetic radar with planted mechanisms, through to the atlas."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from stormlens.archive.disk import replace_files
from stormlens.archive.plane import Plane
from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.schema import RADAR_SECTOR, radar_rows, time_text
from stormlens.archive.storage import PathLike
from stormlens.archive.window import Window
from stormlens.archive.writer import writing
from stormlens.concepts import synthetic
from stormlens.concepts.discover import Discovered, concepts_discover
from stormlens.concepts.synthetic import FRAMES, PIXEL_KM, SIDE, STEP_MINUTES
from stormlens.ingest.radar import StoreRain, radar_manifest
from stormlens.kernels.jit import Array, Empty
from stormlens.nowcast.spec import MINUTE_MS
from stormlens.readers.user_tables import csv_bytes
from stormlens.runtime.engine import start_engine
from stormlens.runtime.inputs import FixedInputs
from stormlens.runtime.update import update
from stormlens.settings import IngestRadar, parse

EVENTS, EVENTS_A_DAY = 240, 4
DAYS_APART = 6
FIRST_MS = int(np.datetime64("2024-01-03T00:00", "ms").astype(np.int64))
PLANE = Plane(shape=(SIDE, SIDE), y=(0, -PIXEL_KM), x=(0, PIXEL_KM), units="km")
QUICK: dict[str, Any] = {"training_steps": 500, "epochs": 6}
NAMES = ("radar.zarr", "planted.csv", "concepts")


def concept_demo(folder: Path, **compute: Any) -> Discovered:
    archive, labels, output = (folder / name for name in NAMES)
    write_planted(archive, labels, EVENTS, **compute)
    return concepts_discover(archive, output, labels=labels, **QUICK, **compute)


def event_times(count: int) -> Array:
    """Over (event, frame), in milliseconds. Events come at any hour, all through a year."""
    day, turn = np.divmod(np.arange(count), EVENTS_A_DAY)
    hours = 24 * DAYS_APART * day + 12 + 6 * turn + day % 5
    return np.asarray(
        FIRST_MS + MINUTE_MS * (60 * hours[:, None] + STEP_MINUTES * np.arange(FRAMES))
    )


def write_planted(
    archive: PathLike, labels: Path, count: int, seed: int = 0, **compute: Any
) -> None:
    """A synthetic archive, and a table of labels that says what was planted where."""
    chosen, times = parse(IngestRadar, compute), event_times(count)
    scenes = _Planted(
        RADAR_SECTOR, PLANE.shape, radar_rows(times.ravel()), np.arange(times.size), seed
    )
    manifest = radar_manifest(chosen, synthetic=True).model_copy(update={"plane": PLANE})
    with writing(archive, manifest) as store, start_engine(chosen, has_kernels=False) as engine:
        update(engine, StoreRain(), FixedInputs([scenes]), store, chosen)
    rows = [
        (time_text(own[0]), time_text(own[-1] + MINUTE_MS), name, *map(round, system.centre))
        for number, own in enumerate(times)
        for system in synthetic.plant(seed, number)
        for name in system.mechanisms
    ]
    replace_files({labels: csv_bytes(["start", "end", "label", "row", "column"], rows)})


@dataclass(frozen=True)
class _Planted(Scenes):
    """Addresses count the frames of all events."""

    seed: int

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        rain = lru_cache(1)(lambda number: synthetic.event(self.seed, number).sum(axis=0))
        frames = np.stack([rain(n // FRAMES)[n % FRAMES] for n in self.addresses.tolist()])
        return dict.fromkeys(variables, frames[window.within(Window.whole(self.shape))])
