"""Storm reports against tops. A report that no scene assessed is neither matched nor missed."""

import numpy as np
import pandas as pd

from stormlens.archive.scenes import StoredScenes
from stormlens.archive.schema import positions, unassessed_pixels
from stormlens.archive.window import Window
from stormlens.catalog.tops import times_and_points
from stormlens.kernels.geometry import pixel_of
from stormlens.kernels.jit import Array
from stormlens.kernels.tops import match_points
from stormlens.runtime.engine import Engine
from stormlens.runtime.selection import Selection, contains
from stormlens.settings import Catalog


def match(
    engine: Engine, tops: pd.DataFrame, reports: pd.DataFrame, scenes: Selection, settings: Catalog
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables, each with what it has of the other."""
    within = float(settings.within_km), float(settings.within_minutes)
    nearest, km, counts = match_points(*times_and_points(reports), *times_and_points(tops), within)
    matched = nearest >= 0
    top = tops.reindex(nearest).set_axis(reports.index)
    seen = matched.copy()
    seen[~matched] = _were_assessed(engine, reports[~matched], scenes, settings)
    outcome = {
        "outcome": np.select([matched, seen], ["matched", "no top"], "not assessed"),
        "top": top["top"].astype("Int64"),
        "track": top["track"].astype("Int64"),
        "distance_km": np.where(matched, km, np.nan).round(2),
        "minutes_after_top": (reports["time"] - top["time"]).dt.total_seconds().div(60).round(2),
    }
    theirs = reports.rename(columns={name: f"report_{name}" for name in outcome})
    return tops.assign(reports=counts), theirs.assign(**outcome)


def _were_assessed(
    engine: Engine, reports: pd.DataFrame, scenes: Selection, settings: Catalog
) -> Array:
    """Whether any scene near its time assessed the pixel that it lies in."""
    times = reports["time"].to_numpy("datetime64[ms]").astype(np.int64)
    degrees = reports["latitude"].to_numpy(), reports["longitude"].to_numpy()
    reach, seen = settings.within_minutes * 60_000, np.zeros(len(reports), bool)
    asked = contains(settings.bbox, *degrees) if settings.bbox else ~seen
    for slab in scenes:
        first = np.searchsorted(slab.rows["time"], times - reach)
        last = np.searchsorted(slab.rows["time"], times + reach, "right")
        waiting = np.flatnonzero(asked & ~seen & (first < last))
        tasks = (
            (slab.take(np.arange(first[n], last[n])), degrees[0][n], degrees[1][n]) for n in waiting
        )
        seen[waiting] = engine.all(_was_assessed, tasks)
    return seen


def _was_assessed(task: tuple[StoredScenes, float, float]) -> bool:
    scenes, latitude, longitude = task
    rows, columns = pixel_of(latitude, longitude, tuple(positions(scenes.rows).T))
    inside = (rows >= 0) & (rows < scenes.shape[0]) & (columns >= 0) & (columns < scenes.shape[1])
    unassessed, size = unassessed_pixels(scenes.rows), Window.whole(scenes.shape).size
    if (inside & (unassessed == 0)).any():
        return True
    for n in np.flatnonzero(inside & (unassessed < size)):
        pixel = Window(int(rows[n]), int(rows[n]) + 1, int(columns[n]), int(columns[n]) + 1)
        if scenes.take(np.array([n])).read(["detected"], pixel)["detected"].item() >= 0:
            return True
    return False
