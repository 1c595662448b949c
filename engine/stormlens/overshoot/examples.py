"""The scenes that a report shows as maps."""

from functools import partial

import numpy as np
import pandas as pd

from stormlens.archive.placement import stored_versions
from stormlens.archive.scenes import stored_scenes
from stormlens.archive.schema import time_text
from stormlens.archive.store import Store
from stormlens.archive.window import Window
from stormlens.kernels.geometry import latitude_longitude
from stormlens.kernels.jit import Array
from stormlens.overshoot.count import CountScenes
from stormlens.overshoot.labels import LabelledScenes, with_labels
from stormlens.report.memory import KeptPictures
from stormlens.report.subjects import SceneMap
from stormlens.runtime.batches import over_tiles
from stormlens.runtime.device import Device
from stormlens.runtime.engine import Engine
from stormlens.verify.tables import storm_days

MAPS = 6
SIDE = 200  # pixels; any more, and single ones could not be seen


def example_maps(
    engine: Engine,
    job: CountScenes,
    judged: Store,
    truth: Store,
    table: pd.DataFrame,
    kept: KeptPictures,
) -> list[tuple[str, str, SceneMap | None]]:
    """Each map's title and key, and its pixels unless an earlier report drew it."""
    chosen = _busiest_scenes(table)
    times = chosen["time"].to_numpy("datetime64[ms]").astype(np.int64).tolist()
    keys, titles, undrawn = list(map(str, chosen["fingerprint"])), [], {}
    for key, sector, time in zip(keys, chosen["sector"], times, strict=True):
        titles.append(_title(sector, time))
        if key not in kept:
            index = judged.index(sector)
            scene = stored_scenes(index.sector, *stored_versions(index, np.array([time])))
            undrawn[key] = with_labels(scene, truth)
    with engine.map(partial(_scene_map, job, engine.device), undrawn.values()) as results:
        maps = dict(zip(undrawn, results, strict=True))
    return [(title, key, maps.get(key)) for title, key in zip(titles, keys, strict=True)]


def _title(sector: str, time_ms: int) -> str:
    return f"{sector} {time_text(time_ms)}"


def _busiest_scenes(table: pd.DataFrame) -> pd.DataFrame:
    """From different days, where there are enough."""
    events = table["hits"] + table["misses"] + table["false_alarms"]
    ranked = table.assign(events=events, day=storm_days(table["time"].to_numpy()))
    ranked = ranked[events + table["correct_rejections"] > 0]
    ranked = ranked.sort_values("events", ascending=False, kind="stable")
    turn = ranked.groupby("day").cumcount().where(ranked["events"] > 0, len(ranked))
    return ranked.loc[turn.sort_values(kind="stable").index[:MAPS]].sort_index()


def _scene_map(job: CountScenes, device: Device, scene: LabelledScenes) -> SceneMap:
    whole = Window.whole(scene.shape)
    detected, labels = over_tiles(job.judged_pixels, scene, job.settings.tile_size, device)
    assessed = (detected[0] >= 0) & (labels[0] >= 0)
    events = assessed & (detected[0] + labels[0] > 0)
    window = _busiest_window(events if events.any() else assessed)
    row, inner = scene.rows[0], window.within(whole)
    angles = window.angles(row["x_origin"], row["y_origin"])
    return SceneMap(
        _title(scene.sector, row["time"]),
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
