"""Gridded radar in CF netCDF or Zarr."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from stormlens.archive.plane import Plane
from stormlens.archive.window import Window
from stormlens.errors import BadFilesError, FileFormatError, PassingFileError, SetAside
from stormlens.kernels.jit import Array
from stormlens.readers import hdf5
from stormlens.readers.cf_files import variables_of
from stormlens.readers.cf_grid import Axes, Variables, find_grid, find_times
from stormlens.readers.hdf5_chunks import ChunkMap, map_chunks
from stormlens.readers.opening import keeping_downloads, opened, version_of
from stormlens.readers.rain_units import Packing, Relation, parse_units, rain_rate
from stormlens.settings import IngestRadar

OF_RAIN = re.compile(r"precip|rain|accum|reflect|dbz|qpe|^(rr|tp|pr|pcp|prate)$", re.IGNORECASE)
ABOUT_RAIN = re.compile(r"error|uncertain|quality|std|bias|spread", re.IGNORECASE)
MOST_NAMED = 12
FORMATS = "netCDF-3, netCDF-4 or GRIB2"


class Contents(NamedTuple):
    """What a file holds, and how to read it."""

    plane: Plane
    variable: str
    axes: Axes
    packing: Packing
    times: Array
    factors: Array
    """For each frame, what turns its values into mm/h; 0 for reflectivity."""
    dimensions: tuple[Any, ...]
    version: str | None
    chunks: ChunkMap | None = None


def inspect(url: str, settings: IngestRadar) -> Contents:
    with keeping_downloads():
        contents = _describe(url, settings, None if url.endswith("/") else version_of(url))
        if url.endswith("/"):
            return contents
        with opened(url) as stream:
            if stream.read(len(hdf5.SIGNATURE)) != hdf5.SIGNATURE:
                return contents
            with hdf5.netcdf(url, stream) as file:
                return contents._replace(chunks=map_chunks(hdf5.variable(file, contents.variable)))


def _describe(url: str, settings: IngestRadar, version: str | None) -> Contents:
    with variables_of(url, FORMATS) as variables:
        name = _choose(variables, settings.variable)
        dimension, times, hours = find_times(variables, name)
        axes, plane = find_grid(variables, name, dimension)
        own = variables[name]
        if own.dtype.kind not in "iuf":
            raise FileFormatError(f"has {own.dtype} in {name}, and not numbers.")
        text = settings.units or own.attrs.get("units")
        if not (units := parse_units(text)):
            raise PassingFileError(
                f"has {name} in units of {text!r}, which are no rate, depth or dBZ. Give --units."
            )
        if units.hours or not units.millimetres:
            hours = np.array(units.hours or 1)
        elif settings.accumulation:
            hours = np.array(settings.accumulation / 60)
        elif hours is None:
            raise PassingFileError(
                f"has {name} as a depth of rain, but no time bounds. Give --accumulation MINUTES."
            )
        factors = np.broadcast_to(units.millimetres / hours, times.shape)
        try:
            packing = Packing.of(own.attrs, own.dtype)
        except ValueError as error:
            raise FileFormatError(
                f"has text as a fill, scale or limit of {name}: {error}."
            ) from None
        return Contents(plane, name, axes, packing, times, factors, own.dims, version)


def read_frames(
    url: str,
    contents: Contents,
    positions: Array,
    window: Window,
    relation: Relation,
    target: Array,
) -> None:
    """Fills `target` with each frame's window, in mm/h."""
    axes = contents.axes
    height, width = contents.plane.shape
    factors = contents.factors[positions]
    top, bottom, left, right = window
    place: dict[Any, range] = {
        axes.y: range(height - bottom, height - top) if axes.flip_y else range(top, bottom),
        axes.x: range(width - right, width - left) if axes.flip_x else range(left, right),
    }
    order = [contents.dimensions.index(name) for name in (axes.y, axes.x)]
    upright = np.s_[:, :: -1 if axes.flip_y else 1, :: -1 if axes.flip_x else 1]
    starts = np.flatnonzero((np.diff(positions) != 1) | (np.diff(factors) != 0)) + 1
    with _reader(url, contents) as read:
        for first, last in pairwise([0, *starts, len(positions)]):
            place[axes.time] = range(positions[first], positions[last - 1] + 1)
            stored = read([place.get(name, range(1)) for name in contents.dimensions])
            frames = np.moveaxis(stored, order, [-2, -1]).reshape(-1, *window.shape)[upright]
            rain_rate(frames, contents.packing, float(factors[first]), relation, target[first:last])


@contextmanager
def _reader(url: str, contents: Contents) -> Iterator[Callable[[list[range]], Array]]:
    if contents.chunks:
        with opened(url) as stream, hdf5.naming_damage():
            yield partial(contents.chunks.read, stream)
    else:
        with variables_of(url, FORMATS) as variables:
            own = variables[contents.variable]
            yield lambda wanted: own[tuple(slice(a.start, a.stop) for a in wanted)].values
    # Looking at a Zarr folder's every file for each task would cost more than reading it.
    if not url.endswith("/") and version_of(url) != contents.version:
        raise BadFilesError(SetAside(url, "changed while it was being read."))


def _choose(variables: Variables, wanted: str | None) -> str:
    maps = {str(name): variable for name, variable in variables.items() if variable.ndim >= 2}
    if wanted in maps:
        return str(wanted)
    likely = [name for name, variable in maps.items() if _may_be_rain(name, variable.attrs)]
    if len(likely) == 1 and not wanted:
        return likely[0]
    listed = ", ".join(
        f"{name} ({maps[name].attrs.get('units', 'no units')})"
        for name in (likely if likely[1:] and not wanted else list(maps))[:MOST_NAMED]
    )
    fault = f"no variable {wanted}" if wanted else "several variables that may be the rain"
    fault = fault if wanted or likely else "no variable that is plainly rain"
    advice = f"Give --variable, as one of: {listed}." if listed else "It holds no map."
    raise PassingFileError(f"has {fault}. {advice}")


def _may_be_rain(name: str, attributes: dict[Any, Any]) -> bool:
    words = [name, *(str(attributes.get(key)) for key in ("standard_name", "long_name"))]
    units = parse_units(attributes.get("units"))
    if not units or any(map(ABOUT_RAIN.search, words)):
        return False
    # Heights are in metres too, and winds in metres a second.
    by_units = not units.millimetres or (units.millimetres < 1000 and units.hours > 0)
    return by_units or any(map(OF_RAIN.search, words))
