"""The times and the grid of a variable in a CF dataset, which is opened without decoding."""

import json
import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xarray

from stormlens.archive.manifest import LONGEST_SIDE
from stormlens.archive.plane import Plane, anchor_places
from stormlens.errors import FileFormatError
from stormlens.kernels.jit import Array

Variables = dict[Any, xarray.Variable]
MOST_PIXELS = 200_000_000
UNEVEN_STEPS = 0.1
YEAR_1900, YEAR_2200 = -2_208_988_800, 7_258_118_400
OTHER_TIMES = re.compile(r"start|begin|ref|init|origin|base|creat|bnds|bounds", re.IGNORECASE)
STARTS = re.compile(r"^(?!.*(scan|sweep|vol|ref|init)).*(start|begin)", re.IGNORECASE)
ENDS = re.compile(r"^(?!.*(scan|sweep|vol)).*(end|stop)", re.IGNORECASE)
LARGEST_ORIGIN_KM = 20_000
ACROSS = re.compile(r"(?:n|r|grid_|projection_)?(?:x|xc|lon|longitude|east\w*)(?:_coordinate)?")
LENGTHS = {"km": r"km|kilomet(er|re)s?", "m": r"m|met(er|re)s?"}


class Axes(NamedTuple):
    """How a variable's dimensions become (time, y, x). Any others have one element."""

    time: str | None
    y: str
    x: str
    flip_y: bool
    flip_x: bool


def is_time(variable: xarray.Variable) -> bool:
    return " since " in str(variable.attrs.get("units", "")).lower()


def _milliseconds(variable: xarray.Variable, like: xarray.Variable) -> Array:
    """To the second, as times in floating days are off by a little."""
    about = {key: like.attrs[key] for key in ("units", "calendar") if key in like.attrs}
    values = variable.values.ravel()
    try:
        # Only the unit and the origin are decoded: floating days overflow xarray's nanoseconds.
        coder = xarray.coders.CFDatetimeCoder(use_cftime=False, time_unit="us")
        origin, later = coder.decode(xarray.Variable("time", [0, 1], about)).values
    except (ValueError, OverflowError, TypeError):
        raise FileFormatError(f"has times that cannot be read: {about}.") from None
    second = np.timedelta64(1, "s")
    since_1970 = (origin - np.datetime64(0, "s")) / second
    seconds = since_1970 + values.astype(np.float64) * ((later - origin) / second)
    known = (values != variable.attrs.get("_FillValue", np.nan)).all()
    if not (known and ((seconds >= YEAR_1900) & (seconds < YEAR_2200)).all()):
        raise FileFormatError("has a time that is missing, or is not within 1900 to 2200.")
    return np.asarray(seconds.round().astype(np.int64) * 1000).reshape(variable.shape)


def find_times(variables: Variables, name: str) -> tuple[str | None, Array, Array | None]:
    """The time dimension if any, the valid times, and the hours that each frame spans if stated."""
    own = variables[name]
    found = {
        key: variable
        for key, variable in variables.items()
        if is_time(variable)
        and (variable.size == 1 or (variable.ndim == 1 and variable.dims[0] in own.dims))
    }

    def rank(key: str) -> tuple[Any, ...]:
        standard = found[key].attrs.get("standard_name")
        other = bool(OTHER_TIMES.search(f"{key} {standard}"))
        return found[key].size, not other, "valid" in key, standard == "time", "end" in key

    if not found:
        raise FileFormatError("has no time: no variable has units like 'seconds since 1970-01-01'.")
    if not own.size:
        raise FileFormatError("holds no frame yet.")
    time = found[max(found, key=rank)]
    times, spans = _milliseconds(time, time).ravel(), None
    start, end = (
        next((v for k, v in found.items() if pattern.search(k) and v.size == len(times)), None)
        for pattern in (STARTS, ENDS)
    )
    if (bounds := variables.get(time.attrs.get("bounds"))) is not None:
        edges = _milliseconds(bounds, bounds if is_time(bounds) else time).reshape(len(times), -1)
        times, spans = edges.max(axis=1), np.ptp(edges, axis=1)
    elif start is not None:
        times = times if end is None else _milliseconds(end, end).ravel()
        spans = times - _milliseconds(start, start).ravel()
    dimension = str(time.dims[0]) if time.ndim and time.dims[0] in own.dims else None
    return dimension, times, spans / 3.6e6 if spans is not None and (spans > 0).all() else None


def find_grid(variables: Variables, name: str, time: str | None) -> tuple[Axes, Plane]:
    own = variables[name]
    sides = [str(key) for key, size in own.sizes.items() if key != time and size > 1]
    if len(sides) != 2:
        sizes = ", ".join(f"{key} {size}" for key, size in own.sizes.items())
        raise FileFormatError(f"has {name} over {sizes}, which is not a map for each time.")
    y, x = sides[::-1] if _runs_across(variables, sides[0]) else sides
    shape = own.sizes[y], own.sizes[x]
    if shape[0] * shape[1] > MOST_PIXELS or max(shape) > LONGEST_SIDE:
        raise FileFormatError(
            f"has {shape[0]} x {shape[1]} pixels. The limit is {MOST_PIXELS:,}, "
            f"and {LONGEST_SIDE:,} a side."
        )
    units = _units(variables, x) if _units(variables, x) == _units(variables, y) else "pixels"
    mapping = variables.get(str(own.attrs.get("grid_mapping", "")).partition(":")[0])
    described = None if mapping is None else json.dumps(_plain(mapping.attrs), sort_keys=True)
    if units == "degrees" and "rotated" in (described or ""):
        units = "rotated degrees"
    degrees = _degrees_given(variables, y, x) if units != "degrees" else None
    if units != "pixels":
        down, across = (_evenly_spaced(variables[key], key) for key in (y, x))
        flips = bool(down[1] > 0), bool(across[1] < 0)
    elif degrees is not None:
        down, across = (0.0, -1.0), (0.0, 1.0)
        eastward = np.unwrap(degrees[1, 0], period=360)
        flips = bool(degrees[0, -1, 0] > degrees[0, 0, 0]), bool(eastward[-1] < eastward[0])
    else:
        raise FileFormatError(f"does not say where its pixels lie: {y} and {x} have no units.")
    if units != "pixels":
        down, across = (
            (first + (side - 1) * step, -step) if flip else (first, step)
            for (first, step), side, flip in zip((down, across), shape, flips, strict=True)
        )
    plane = Plane(
        shape=shape, y=down, x=across, units=units, mapping=json.loads(described or "null")
    )
    anchors = None
    if degrees is not None:
        upright = degrees[:, :: -1 if flips[0] else 1, :: -1 if flips[1] else 1]
        anchors = upright[:, anchor_places(shape[0])][:, :, anchor_places(shape[1])]
    elif described and units != "degrees":
        anchors = _projected(described, shape, down, across, units)
    if anchors is not None and np.isfinite(anchors).all():
        plane = Plane(**dict(plane) | {"anchors": anchors.round(7).tolist()})
    elif units in ("pixels", "rotated degrees"):
        raise FileFormatError("does not say where its pixels lie: some have no latitude.")
    return Axes(time, y, x, *flips), plane


def _runs_across(variables: Variables, dimension: str) -> bool:
    about = variables[dimension].attrs if dimension in variables else {}
    names = (dimension, about.get("standard_name"), about.get("axis"))
    return any(ACROSS.fullmatch(str(name).lower()) for name in names)


def _units(variables: Variables, dimension: str) -> Any:
    if dimension not in variables:
        return "pixels"
    units = str(variables[dimension].attrs.get("units", "")).strip().lower()
    if units.startswith("deg") or (not units and dimension.lower().startswith(("lat", "lon"))):
        return "degrees"
    return next((name for name, spelt in LENGTHS.items() if re.fullmatch(spelt, units)), "pixels")


def _decoded(variable: xarray.Variable) -> Array:
    scale, offset = variable.attrs.get("scale_factor", 1), variable.attrs.get("add_offset", 0)
    return np.asarray(variable.values.astype(np.float64) * scale + offset)


def _evenly_spaced(variable: xarray.Variable, name: str) -> tuple[float, float]:
    values = _decoded(variable)
    if "deg" in str(variable.attrs.get("units", "deg")):
        values = np.unwrap(values, period=360)
    step = (values[-1] - values[0]) / (len(values) - 1)
    if not abs(values - np.linspace(values[0], values[-1], len(values))).max() < UNEVEN_STEPS * abs(
        step
    ):
        raise FileFormatError(f"has uneven steps in {name}. Put it on a regular grid first.")
    return float(values[0]), float(step)


def _degrees_given(variables: Variables, y: str, x: str) -> Array | None:
    """Latitude and longitude over (2, y, x), if the file has them for each pixel."""
    found = {
        str(variable.attrs.get("standard_name", key)).lower()[:3]: variable
        for key, variable in variables.items()
        if set(variable.dims) == {y, x}
    }
    if not {"lat", "lon"} <= found.keys():
        return None
    degrees = np.stack([_decoded(found[key].transpose(y, x)) for key in ("lat", "lon")])
    return np.where(abs(degrees) <= 360, degrees, np.nan)


def _plain(attributes: dict[Any, Any]) -> dict[str, Any]:
    values = {str(key): np.asarray(value) for key, value in attributes.items()}
    return {
        key: value.tolist()
        for key, value in values.items()
        if not key.startswith("_")
        and (value.dtype.kind in "iuU" or (value.dtype.kind == "f" and np.isfinite(value).all()))
    }


@lru_cache(maxsize=8)
def _projected(
    mapping: str, shape: tuple[int, int], y: tuple[float, float], x: tuple[float, float], units: str
) -> Array | None:
    """None where the mapping is incomplete: pixels then have a size, but no position."""
    import pyproj

    described = json.loads(mapping)
    try:
        # CF gives these in the units of the axes, but pyproj and many files in metres.
        origin = {key: described.get(key, 0) for key in ("false_easting", "false_northing")}
        if units == "km" and max(map(abs, origin.values())) <= LARGEST_ORIGIN_KM:
            described |= {key: 1000 * value for key, value in origin.items()}
        system = pyproj.CRS.from_cf(described)
        to_degrees = pyproj.Transformer.from_crs(system, system.source_crs, always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError, TypeError, ValueError):
        return None
    factor = 1.0
    if units in LENGTHS:
        factor = (1000 if units == "km" else 1) / system.axis_info[0].unit_conversion_factor
    down, across = (
        (first + anchor_places(side) * step) * factor
        for (first, step), side in zip((y, x), shape, strict=True)
    )
    return np.array(to_degrees.transform(*np.meshgrid(across, down))[::-1])
