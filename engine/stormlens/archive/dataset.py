"""A store as a lazy xarray Dataset in physical units."""

import uuid
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array
import numpy as np
import xarray

from stormlens.archive import metadata
from stormlens.archive.index import Index
from stormlens.archive.physical import Grid, Reader, physical_variables
from stormlens.archive.plane import Plane
from stormlens.archive.scenes import Scenes, stored_scenes
from stormlens.archive.schema import POSITION, positions
from stormlens.archive.sector import Sector
from stormlens.archive.storage import PathLike
from stormlens.archive.store import open_store
from stormlens.archive.window import Window
from stormlens.errors import SaliencyStoreError
from stormlens.kernels.geometry import latitude_longitude
from stormlens.kernels.jit import Array

CHUNKS_ALONG_BLOCK = 4


def open(store: PathLike, sector: str | None = None) -> xarray.Dataset:
    """Open any store: lazy, sorted by time, in physical units.

    `sector`, such as "G16-M1", is needed only where the store holds several.
    """
    try:
        opened = open_store(store)
    except SaliencyStoreError:
        from stormlens.archive.saliency import Maps

        return Maps.at(store).dataset()
    index = opened.index(sector)
    slots = index.current()
    lazy = partial(_lazy, index.sector, index.length, slots, index.column("layers")[slots])
    variables = {
        name: lazy(variable.read, variable.zoom, "float32", variable.attributes)
        for name, variable in physical_variables(opened.schema).items()
    }
    for data in variables.values():
        data.attrs["grid_mapping"] = "projection"

    plane, grid = opened.manifest.plane, Grid.of(opened.manifest)
    coordinates: dict[str, Any] = {
        "time": index.column("time")[slots].astype("datetime64[ms]").astype("datetime64[ns]"),
        "projection": ((), 0, metadata.projection(opened.manifest, index.sector.name)),
    }
    for name, (values, about) in metadata.plane_axes(opened.manifest, index.sector).items():
        coordinates[name] = name, values, about
    for column in () if plane else POSITION:
        coordinates[column.name] = "time", index.column(column.name)[slots], dict(column.attributes)
    for axis, (name, units) in enumerate((("latitude", "north"), ("longitude", "east"))):
        about = {"standard_name": name, "units": f"degrees_{units}"}
        if not plane or plane.is_located:
            coordinates[name] = lazy(partial(_degrees, axis, grid, plane), 1, "float64", about)
    attributes = metadata.global_attributes(opened.manifest) | {"sector": index.sector.name}
    settings = opened.manifest.settings | opened.manifest.label_settings
    attributes |= {
        k: int(v) if isinstance(v, bool) else v for k, v in settings.items() if v is not None
    }
    attributes["synthetic"] = int(opened.manifest.synthetic)
    return xarray.Dataset(variables, coordinates, attributes)


def _degrees(axis: int, grid: Grid, plane: Plane | None, scenes: Scenes, window: Window) -> Array:
    if plane:
        degrees = plane.degrees(*grid.centres(window), crossed=True)[axis]
        return np.broadcast_to(degrees, (len(scenes), *window.shape))
    places, which = np.unique(positions(scenes.rows), axis=0, return_inverse=True)
    seen = [
        latitude_longitude(*grid.angles(x, y, window), east, 0.0)[axis] for x, y, east in places
    ]
    return np.stack(seen)[which.ravel()]


@dataclass(frozen=True)
class _LazyPixels:
    """What Dask slices. Each block reads its own index rows, so that opening reads few."""

    sector: Sector
    length: int
    slots: Array
    layers: Array  # as they were on opening
    reader: Reader
    zoom: int
    dtype: np.dtype[Any]
    ndim = 3

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.slots), *(side * self.zoom for side in self.sector.shape))

    def block(self, key: tuple[slice, slice, slice]) -> Array:
        time, y, x = key
        slots = self.slots[time]
        rows = Index(self.sector, self.length).rows(slots)
        rows["layers"] = self.layers[time]
        window = Window(*(edge // self.zoom for edge in (y.start, y.stop, x.start, x.stop)))
        return self.reader(stored_scenes(self.sector, slots, rows), window)


def _lazy(
    sector: Sector,
    length: int,
    slots: Array,
    layers: Array,
    reader: Reader,
    zoom: int,
    dtype: str,
    attributes: dict[str, Any],
) -> xarray.Variable:
    pixels = _LazyPixels(sector, length, slots, layers, reader, zoom, np.dtype(dtype))
    sides = (side * zoom * CHUNKS_ALONG_BLOCK for side in sector.chunk[1:])
    data = dask.array.from_array(
        pixels,
        chunks=(sector.chunk[0], *sides),
        name=f"stormlens-{uuid.uuid4().hex}",
        getitem=_LazyPixels.block,
        meta=np.empty((0, 0, 0), dtype),
    )
    return xarray.Variable(metadata.dimensions(zoom), data, attributes)
