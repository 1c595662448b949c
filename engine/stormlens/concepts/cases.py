"""Single systems for people to look at: choosing them from different events, and drawing them."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stormlens.archive.placement import NO_SLOT, stored_versions
from stormlens.archive.scenes import StoredScenes, stored_scenes
from stormlens.archive.schema import RADAR_SECTOR, time_text
from stormlens.archive.store import Store
from stormlens.archive.window import Window
from stormlens.concepts.parts import times_of
from stormlens.concepts.systems import box_of, outline_of
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.report.rain import rain_picture
from stormlens.runtime.engine import Engine

FEWEST_CELLS, MARGIN, PICTURE_SIDE = 16, 1.25, 192


class Picture(NamedTuple):
    url: str
    time: str
    segment: int
    width_km: float


def of_different_events(
    order: Iterable[int], times: Array, apart_ms: float, count: int, taken: Iterable[int] = ()
) -> list[int]:
    """The first places in `order` whose times lie apart from each other's and from `taken`."""
    chosen: list[int] = []
    places = np.fromiter(order, np.int64)
    for time in taken:
        places = places[abs(times[places] - time) >= max(apart_ms, 1)]
    while len(places) and len(chosen) < count:
        chosen.append(int(places[0]))
        places = places[1:][abs(times[places[1:]] - times[places[0]]) >= apart_ms]
    return chosen


def draw_systems(engine: Engine, archive: Store, table: pd.DataFrame) -> list[Picture]:
    index, times = archive.index(RADAR_SECTOR), times_of(table)
    slots, rows = stored_versions(index, times)
    if (slots == NO_SLOT).any():
        lost = time_text(times[slots == NO_SLOT][0])
        raise StormlensError(f"{archive.path} no longer has the frame of {lost}. Ingest it again.")
    assert archive.manifest.plane
    scenes = stored_scenes(index.sector, slots, rows).split(1)
    draw = partial(_draw, archive.manifest.plane.usual_km())
    return engine.all(draw, zip(scenes, table.to_dict("records"), strict=True))


def _start(both_edges: int, side: int, grid: int) -> int:
    """Of a picture around a box, within the grid; or around a grid that is narrower than it."""
    spare = grid - side
    return min(max((both_edges - side) // 2, 0), spare) if spare >= 0 else spare // 2


def _draw(pixel_km: float, task: tuple[StoredScenes, Mapping[Any, Any]]) -> Picture:
    scene, system = task
    box, cell = box_of(system), int(system["cell_pixels"])
    side = min(max(int(MARGIN * max(box.shape)), FEWEST_CELLS * cell), max(scene.shape))
    top = _start(box.top + box.bottom, side, scene.shape[0])
    left = _start(box.left + box.right, side, scene.shape[1])
    square = Window(top, top + side, left, left + side)
    seen = square.overlap(Window.whole(scene.shape))
    rain, inside = np.full(square.shape, np.nan, np.float32), np.zeros(square.shape, bool)
    rain[seen.within(square)] = scene.read(["rain_rate"], seen)["rain_rate"][0]
    shown = box.overlap(square)
    inside[shown.within(square)] = (
        outline_of(system).repeat(cell, 0).repeat(cell, 1)[shown.within(box)]
    )
    pixels = np.ix_(*[np.arange(PICTURE_SIDE) * side // PICTURE_SIDE] * 2)
    time = time_text(scene.rows["time"][0])
    return Picture(
        rain_picture(rain[pixels], inside[pixels]), time, int(system["segment"]), side * pixel_km
    )
