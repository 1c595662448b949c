"""One row for each top of some scenes, and where it stands over the ground."""

from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import POSITION
from stormlens.archive.window import Window
from stormlens.kernels import tops
from stormlens.kernels.ebm import PROBABILITY_STEPS
from stormlens.kernels.geometry import PIXEL_RAD, degrees_under, sines
from stormlens.kernels.jit import Array
from stormlens.kernels.tally import absent
from stormlens.settings import Catalog

HIGHEST_TOP_KM = 20
JITTER_KM = 8.0  # by which a top's coldest pixel may jump from one scene to the next
PARTS = pd.Index(["day", "night"])


def find_tops(scenes: Scenes) -> pd.DataFrame:
    """All that needs pixels. A scene with no top is not read."""
    scenes = scenes.take(scenes.rows["detected_pixels"] > 0)
    found, parts = _measured(scenes) if len(scenes) else ([], absent(np.int8))
    measures = np.concatenate([np.empty((0, len(tops.MEASURES))), *found])
    scene = np.repeat(np.arange(len(found)), list(map(len, found)))
    row, column = measures[:, tops.ROW].astype(np.int32), measures[:, tops.COLUMN].astype(np.int32)
    return pd.DataFrame(
        {
            "sector": pd.Series([scenes.sector] * len(scene), dtype=str),
            **{name: scenes.rows[name][scene] for name in ("time", *(c.name for c in POSITION))},
            "row": row,
            "column": column,
            "pixels": measures[:, tops.PIXELS].astype(np.int32),
            "area_km2": measures[:, tops.AREA].astype(np.float32),
            "min_temperature": measures[:, tops.COLDEST].astype(np.float32),
            "anvil_temperature": measures[:, tops.ANVIL].astype(np.float32),
            "peak_probability": (measures[:, tops.PEAK] / PROBABILITY_STEPS).astype(np.float32),
            "decided_by": parts[scene, row, column] if parts.size else np.zeros(len(row), np.int8),
        }
    )


def _measured(scenes: Scenes) -> tuple[list[Array], Array]:
    rows, whole, columns = scenes.rows, Window.whole(scenes.shape), scenes.rows.dtype.names or ()
    names = ["detected", "infrared_counts", *["probability"] * ("probability_checksum" in columns)]
    names += ["decided_by"] * bool(
        "night_part_pixels" in columns and rows["night_part_pixels"].any()
    )
    pixels, tables = scenes.read(names, whole), scenes.kelvin_tables()
    centres = sines(*whole.angles(rows["x_origin"], rows["y_origin"]))
    steps = pixels.get("probability", np.empty((len(scenes), 0, 0), np.uint16))
    images = zip(pixels["detected"], pixels["infrared_counts"], tables.of_scene, steps, strict=True)
    found = [
        tops.measure_tops(detected, counts, tables.kelvin[table], own, centres, scene)
        for scene, (detected, counts, table, own) in enumerate(images)
    ]
    return found, pixels.get("decided_by", absent(np.int8))


def placed(found: pd.DataFrame, has_model: bool, settings: Catalog) -> pd.DataFrame:
    """The catalogue's columns, but for the tracks. A top stands where its coldest pixel does."""
    column: dict[Any, Array] = {
        name: own.to_numpy(copy=True) for name, own in found.items() if name != "sector"
    }
    cooling = settings.surface_temperature - column["min_temperature"].astype(float)
    height_km = (cooling / settings.lapse_rate).clip(0, HIGHEST_TOP_KM)
    x = column["x_origin"] + column["column"] * PIXEL_RAD
    y = column["y_origin"] - column["row"] * PIXEL_RAD
    latitude, longitude = degrees_under(x, y, column["projection_longitude"], 1000 * height_km)
    return pd.DataFrame(
        {
            "time": column["time"].astype("datetime64[ms]"),
            "latitude": latitude.round(5),
            "longitude": longitude.round(5),
            "height_km": height_km.astype(np.float32),
            **{name: column[name] for name in ("area_km2", "min_temperature", "anvil_temperature")},
            "peak_probability": np.where(has_model, column["peak_probability"], np.float32(np.nan)),
            "decided_by": pd.Categorical.from_codes(
                np.where(has_model, column["decided_by"], -1), PARTS
            ),
            "sector": found["sector"],
            **{name: column[name] for name in ("row", "column", "pixels")},
        }
    )


def tracked(table: pd.DataFrame, settings: Catalog) -> pd.DataFrame:
    """In time order, with each top's number and its track's. A track stays in one sector."""
    table = table.sort_values(["time", "sector", "latitude"], kind="stable", ignore_index=True)
    minutes, points = times_and_points(table)
    firsts, km_a_minute = np.arange(len(table)), settings.max_speed * 60 / 1000
    for own in table.groupby("sector").indices.values():
        linked = tops.link_tracks(
            minutes[own], points[own], settings.max_gap, JITTER_KM, km_a_minute
        )
        firsts[own] = np.asarray(own)[linked]
    table.insert(0, "top", np.arange(1, len(table) + 1))
    table.insert(1, "track", np.cumsum(firsts == np.arange(len(table)))[firsts])
    return table


def times_and_points(table: pd.DataFrame) -> tuple[Array, Array]:
    """In minutes since 1970, and in km from the Earth's centre."""
    minutes = table["time"].to_numpy("datetime64[ms]").astype(np.int64) / 60_000
    return minutes, tops.points_km(table["latitude"].to_numpy(), table["longitude"].to_numpy())
