"""The scenes that a report shows as maps."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from stormlens.archive.schema import time_text
from stormlens.archive.window import Window
from stormlens.kernels.geometry import latitude_longitude
from stormlens.kernels.jit import Array
from stormlens.overshoot.count import CountScenes
from stormlens.overshoot.labels import LabelledScenes
from stormlens.report.figures import SceneMap
from stormlens.runtime.batches import Batch, tiles
from stormlens.runtime.device import Device
from stormlens.runtime.engine import Engine
from stormlens.verify.tables import storm_days

MAPS = 6
SIDE = 200  # pixels; any more, and single ones could not be seen


def example_maps(
    engine: Engine, slabs: Sequence[LabelledScenes], table: pd.DataFrame, job: CountScenes
) -> list[SceneMap]:
    """The busiest scenes of the table, from different days where there are enough."""
    events = table["hits"] + table["misses"] + table["false_alarms"]
    ranked = table.assign(events=events, day=storm_days(table["time"].to_numpy()))
    ranked = ranked[events + table["correct_rejections"] > 0]
    ranked = ranked.sort_values("events", ascending=False, kind="stable")
    turn = ranked.groupby("day").cumcount().where(ranked["events"] > 0, len(ranked))
    chosen = ranked.loc[turn.sort_values(kind="stable").index[:MAPS]].sort_index()
    times = chosen["time"].to_numpy("datetime64[ms]").astype(np.int64)
    single = [
        scenes.take(found)
        for sector, time in zip(chosen["sector"], times, strict=True)
        for scenes in slabs
        if scenes.sector == sector and (found := scenes.rows["time"] == time).any()
    ]
    with engine.map(partial(_scene_map, job, engine.device), single) as maps:
        return list(maps)


def _scene_map(job: CountScenes, device: Device, scene: LabelledScenes) -> SceneMap:
    whole = Window.whole(scene.shape)
    detected, labels = judged = np.empty((2, 1, *scene.shape), np.int8)
    for tile in tiles(scene.shape, job.settings.tile_size, (1, 1)):
        judged[tile.within(whole)] = job.judged_pixels(Batch(scene, tile, device))
    assessed = (detected[0] >= 0) & (labels[0] >= 0)
    events = assessed & (detected[0] + labels[0] > 0)
    window = _busiest_window(events if events.any() else assessed)
    row, inner = scene.rows[0], window.within(whole)
    angles = window.angles(row["x_origin"], row["y_origin"])
    return SceneMap(
        f"{scene.sector} {time_text(row['time'])}",
        scene.temperature(window)[0],
        detected[0][inner].copy(),
        labels[0][inner].copy(),
        *latitude_longitude(*angles, float(row["projection_longitude"]), 0.0),
    )


def _busiest_window(events: Array) -> Window:
    """Centred on the events of the fullest cell of a grid of half-size windows."""
    whole = Window.whole(events.shape)
    cells = [cell.overlap(whole) for cell in whole.cells((SIDE // 2, SIDE // 2))]
    fullest = max(cells, key=lambda cell: int(np.count_nonzero(events[cell.within(whole)])))
    centre = np.argwhere(events[fullest.within(whole)]).mean(axis=0)
    centre += fullest.top, fullest.left
    top, left = np.clip(centre - SIDE / 2, 0, np.maximum(np.subtract(events.shape, SIDE), 0))
    window = Window(int(top), int(top) + SIDE, int(left), int(left) + SIDE)
    return window.overlap(whole)
