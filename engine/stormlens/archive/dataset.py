"""A store as a lazy xarray Dataset in physical units."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import dask.array
import numpy as np
import xarray

from stormlens.archive import metadata
from stormlens.archive.index import Index
from stormlens.archive.physical import Grid, Reader, physical_variables
from stormlens.archive.plane import Plane
from stormlens.archive.scenes import Scenes, stored_scenes
from stormlens.archive.schema import POSITION, Column, positions
from stormlens.archive.sector import Sector
from stormlens.archive.storage import PathLike
from stormlens.archive.store import open_store
from stormlens.archive.window import Window
from stormlens.errors import SaliencyStoreError
from stormlens.kernels.geometry import latitude_longitude
from stormlens.kernels.jit import Array

CHUNKS_ALONG_BLOCK = 4
MOST_REMEMBERED_PIXELS = 1024**2  # of a block whose coordinates are kept: 16 MB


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
        name: lazy(own.read, own.layer.columns, own.zoom, "float32", own.attributes)
        for name, own in physical_variables(opened.schema).items()
    }
    for data in variables.values():
        data.attrs["grid_mapping"] = "projection"

    plane = opened.manifest.plane
    ground = _Ground(uuid.uuid4().hex, Grid.of(opened.manifest), plane)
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
            coordinates[name] = lazy(partial(ground.read, axis), POSITION, 1, "float64", about)
    attributes = metadata.global_attributes(opened.manifest) | {"sector": index.sector.name}
    settings = opened.manifest.settings | opened.manifest.label_settings
    attributes |= {
        k: int(v) if isinstance(v, bool) else v for k, v in settings.items() if v is not None
    }
    attributes["synthetic"] = int(opened.manifest.synthetic)
    return xarray.Dataset(variables, coordinates, attributes)


@dataclass(frozen=True)
class _Ground:
    """Latitudes and longitudes. They cost far more than pixels, and a sector stays for hours."""

    opening: str  # stands for the others in the cache, as a plane cannot be hashed
    grid: Grid = field(compare=False)
    plane: Plane | None = field(compare=False)

    def read(self, axis: int, scenes: Scenes, window: Window) -> Array:
        degrees = _remembered if window.size <= MOST_REMEMBERED_PIXELS else _Ground.degrees
        if self.plane:
            return np.broadcast_to(degrees(self, (), window)[axis], (len(scenes), *window.shape))
        places = list(map(tuple, positions(scenes.rows).tolist()))
        seen = {place: degrees(self, place, window)[axis] for place in set(places)}
        return np.array([seen[place] for place in places]).reshape(len(scenes), *window.shape)

    def degrees(self, place: tuple[float, ...], window: Window) -> tuple[Array, Array]:
        if self.plane:
            return self.plane.degrees(*self.grid.centres(window), crossed=True)
        x_origin, y_origin, east = place
        return latitude_longitude(*self.grid.angles(x_origin, y_origin, window), east, 0.0)


_remembered = lru_cache(maxsize=8)(_Ground.degrees)


@dataclass(frozen=True)
class _LazyPixels:
    """What Dask slices. Each block reads its own index rows, so that opening reads few."""

    sector: Sector
    length: int
    slots: Array
    layers: Array  # as they were on opening
    reader: Reader
    columns: list[str]  # those that the reader needs; each is a file to read
    zoom: int
    dtype: np.dtype[Any]
    ndim = 3

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.slots), *(side * self.zoom for side in self.sector.shape))

    def block(self, key: tuple[slice, slice, slice]) -> Array:
        time, y, x = key
        slots = self.slots[time]
        rows = Index(self.sector, self.length).rows(slots, self.columns)
        rows["layers"] = self.layers[time]
        window = Window(*(edge // self.zoom for edge in (y.start, y.stop, x.start, x.stop)))
        return self.reader(stored_scenes(self.sector, slots, rows), window)


def _lazy(
    sector: Sector,
    length: int,
    slots: Array,
    layers: Array,
    reader: Reader,
    columns: Sequence[Column],
    zoom: int,
    dtype: str,
    attributes: dict[str, Any],
) -> xarray.Variable:
    names = ["time", *(column.name for column in columns)]
    pixels = _LazyPixels(sector, length, slots, layers, reader, names, zoom, np.dtype(dtype))
    sides = (side * zoom * CHUNKS_ALONG_BLOCK for side in sector.chunk[1:])
    data = dask.array.from_array(
        pixels,
        chunks=(sector.chunk[0], *sides),
        name=f"stormlens-{uuid.uuid4().hex}",
        getitem=_LazyPixels.block,
        meta=np.empty((0, 0, 0), dtype),
    )
    return xarray.Variable(metadata.dimensions(zoom), data, attributes)
