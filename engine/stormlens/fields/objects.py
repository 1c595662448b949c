"""A segments store's table of objects: a Parquet file for each day of each sector."""

import numpy as np
import pyarrow as pa

from stormlens.archive.index import Index
from stormlens.archive.schema import OBJECT_COUNT
from stormlens.archive.storage import Storage
from stormlens.archive.tables import read_arrow, table_bytes
from stormlens.kernels.jit import Array

FOLDER = "objects.parquet"
ROW = np.dtype(
    [
        ("time", "datetime64[ms]"),
        *((name, "i4") for name in ("label", "area")),
        *(
            (name, "f4")
            for name in ("area_km2", "centroid_y", "centroid_x", "latitude", "longitude")
        ),
        *((f"box_{edge}", "i4") for edge in ("top", "left", "bottom", "right")),
        *((name, "f4") for name in ("peak", "mean")),
    ]
)
COLUMNS = list(ROW.names or ())


def replace_objects(storage: Storage, sector: str, times_ms: Array, objects: Array) -> None:
    """These are now all the objects of those scenes."""
    times = times_ms.astype(ROW["time"])
    for day in np.unique(_days(times)):
        key = key_of(sector, day)
        before = _read(storage, key)
        rows = objects[_days(objects["time"]) == day]
        if before is not None:
            rows = np.concatenate([before[~np.isin(before["time"], times)], rows])
        rows = rows[np.argsort(rows["time"], kind="stable")]
        columns = {name: np.ascontiguousarray(rows[name]) for name in COLUMNS}
        table = pa.table({"sector": pa.repeat(sector, len(rows)), **columns})
        storage.put({key: table_bytes(table, ["sector", "time"])})


def unlisted(index: Index, slots: Array) -> dict[str, Array]:
    """By file, the times of the scenes whose objects it does not have. `slots` rise in time."""
    rows, found = index.rows(slots, ["time", OBJECT_COUNT.name]), {}
    days, starts = np.unique(_days(rows["time"].astype(ROW["time"])), return_index=True)
    for day, scenes in zip(days, np.split(rows, starts[1:]), strict=False):
        listed = _read(index.sector.storage, key := key_of(index.sector.name, day))
        times = scenes["time"]
        if listed is not None:
            known = np.ascontiguousarray(listed["time"]).view(np.int64)
            counts = known.searchsorted(times, "right") - known.searchsorted(times)
            times = times[counts != scenes[OBJECT_COUNT.name]]
        if len(times):
            found[key] = times
    return found


def key_of(sector: str, day: np.datetime64) -> str:
    return f"{FOLDER}/{sector}-{day}.parquet"


def _days(times: Array) -> Array:
    return times.astype("datetime64[D]")


def _read(storage: Storage, key: str) -> Array | None:
    """None if it is lost or damaged."""
    table = read_arrow(storage, key)
    if table is None or not set(COLUMNS) <= set(table.column_names):
        return None
    rows = np.empty(len(table), ROW)
    for name in COLUMNS:
        rows[name] = table[name].to_numpy()
    return rows
