"""Storms as objects: where a detector or radar, or both, say convection. And their measures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from stormlens.archive.window import Window
from stormlens.kernels.features import FEATURES
from stormlens.kernels.geometry import PIXEL_RAD, degrees_under, pixel_areas
from stormlens.kernels.illumination import zenith_angles
from stormlens.kernels.jit import Array
from stormlens.kernels.regions import elongation
from stormlens.overshoot.count import CountScenes
from stormlens.overshoot.detectors import DetectByModel
from stormlens.overshoot.labels import LabelledScenes, read_labels
from stormlens.runtime.batches import Batch, over_tiles
from stormlens.runtime.device import Device

NEIGHBOURS = np.argwhere(np.ones((3, 3))) - 1
RING = np.rint(4 * np.exp(1j * np.pi * np.arange(16) / 8)[:, None].view(float)).astype(int)
"""Four pixels away, which is 8 km or a little more."""
WITHIN_A_SCENE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True)
class FindObjects:
    job: CountScenes
    device: Device

    def __call__(self, scenes: LabelledScenes) -> pd.DataFrame:
        """predicted_label is empty where an unassessed pixel in or beside it might change it."""
        detected, labels, fields = self._pixels(scenes)
        unknown = (detected < 0) | (labels < 0)
        events = (detected > 0) | (labels > 0)
        numbered, count = ndimage.label(events, WITHIN_A_SCENE)
        places = np.unravel_index(np.flatnonzero(events), events.shape)
        number, kelvin = numbered[places] - 1, fields.pop("temperature")

        def total(values: Any) -> Array:
            return np.bincount(number, values, count)

        pixels, said, seen = total(None), total(detected[places]) > 0, total(labels[places]) > 0
        doubtful = total(_around(unknown, places, NEIGHBOURS, False).any(axis=1)) > 0
        outcome = np.select([said & seen, doubtful, said], ["hit", "", "false alarm"], "miss")
        coldest = np.lexsort((kelvin[places], number))[pixels.cumsum() - pixels]
        scene, row, column = top = tuple(axis[coldest] for axis in places)
        ring, rows = _around(kelvin, top, RING, np.nan), scenes.rows[scene]
        x, y = rows["x_origin"] + column * PIXEL_RAD, rows["y_origin"] - row * PIXEL_RAD
        longitudes = rows["projection_longitude"].copy()
        latitude, longitude = degrees_under(x, y, longitudes, np.zeros(count))
        sun, satellite = zenith_angles(x, y, rows["time"].copy(), longitudes)
        down, across = (axis - (total(axis) / pixels)[number] for axis in places[1:])
        moments = [total(product) / pixels for product in (down**2, across**2, down * across)]
        return pd.DataFrame(
            {
                "sector": pd.Series([scenes.sector] * count, dtype=str),
                "time": rows["time"].astype("datetime64[ms]"),
                "row": row,
                "column": column,
                "latitude": latitude,
                "longitude": longitude,
                "predicted_label": pd.Series(outcome, dtype=str),
                "min_temperature": kelvin[top],
                "depth": pd.DataFrame(ring).mean(axis=1).to_numpy(float) - kelvin[top],
                "area_km2": pixels * pixel_areas(x, y),
                "elongation": elongation(moments[0] + 1 / 12, moments[1] + 1 / 12, moments[2]),
                "solar_zenith": sun,
                "satellite_zenith": satellite,
                **{name: field[top] for name, field in fields.items()},
            }
        )

    def _pixels(self, scenes: LabelledScenes) -> tuple[Array, Array, dict[str, Array]]:
        settings, whole = self.job.settings, Window.whole(scenes.shape)
        if isinstance(detector := self.job.detector, DetectByModel):
            features, _, detected, _ = detector.whole(scenes, settings.tile_size, self.device)
            batch = Batch(scenes, whole, self.device)
            labels = self.job.boxed(read_labels(batch, settings), batch)
            names = FEATURES if detector.max_zenith_deg else ["temperature"]
            return detected, labels, {name: features[name] for name in names}
        detected, labels = over_tiles(
            self.job.judged_pixels, scenes, settings.tile_size, self.device
        )
        return detected, labels, {"temperature": scenes.temperature(whole)}


def _around(pixels: Array, places: tuple[Array, ...], offsets: Array, outside: float) -> Array:
    """Over (place, offset)."""
    rows, columns = (
        axis[:, None] + steps for axis, steps in zip(places[1:], offsets.T, strict=True)
    )
    inner = rows.clip(0, pixels.shape[1] - 1), columns.clip(0, pixels.shape[2] - 1)
    return np.where(
        (rows == inner[0]) & (columns == inner[1]), pixels[places[0][:, None], *inner], outside
    )
