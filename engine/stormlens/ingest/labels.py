"""Radar flags seen from the satellite: `convection` on a scene's own grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.schema import MISSING_FLAG, positions
from stormlens.archive.window import Window
from stormlens.errors import BadFiles
from stormlens.kernels.geometry import latitude_longitude
from stormlens.kernels.jit import Array, Empty
from stormlens.readers.mrms import Field, Grid, read_field

OFF_GRID = -1


@dataclass(frozen=True)
class RadarScenes(Scenes):
    """Addresses are each scene's RadarFile."""

    cloud_height_km: float
    flags: tuple[int, ...]

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        labels = empty((len(self), *window.shape), np.int8)
        places = positions(self.rows).tolist()
        with BadFiles() as bad:
            for file in dict.fromkeys(self.addresses):
                with bad.noted():
                    field = read_field(file)
                    for scene in np.flatnonzero(self.rows["radar_time"] == file.time_ms):
                        x, y, east = places[scene]
                        cells = _nearest_cells(field.grid, x, y, east, window, self.cloud_height_km)
                        labels[scene] = self._labels(field, cells)
        return {"convection": labels}

    def _labels(self, field: Field, cells: Array) -> Array:
        codes = field.codes[cells[0], cells[1]]
        flags = np.rint(codes * np.float32(field.scale) + np.float32(field.offset))
        labels = np.isin(flags, self.flags).astype(np.int8)
        labels[~(flags >= 0) | (cells[0] == OFF_GRID)] = MISSING_FLAG
        return labels


@lru_cache(maxsize=9)
def _nearest_cells(
    grid: Grid, x_origin: float, y_origin: float, east: float, window: Window, height_km: float
) -> Array:
    """The radar row and column under each pixel's cloud top. Kept, as a sector seldom moves."""
    latitude, longitude = latitude_longitude(
        *window.angles(x_origin, y_origin), east, height_km * 1e3
    )
    row = np.floor((grid.north - latitude) / grid.latitude_step + 0.5)
    column = np.floor((longitude - grid.west + grid.longitude_step / 2) % 360 / grid.longitude_step)
    on_grid = (row >= 0) & (row < grid.rows) & (column < grid.columns)
    return np.where(on_grid, (row, column), OFF_GRID).astype(np.int32)
