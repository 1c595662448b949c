"""The tropopause's temperature, from CF files on a latitude-longitude grid."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import xarray
from scipy import ndimage

from stormlens.archive.schema import positions, time_text
from stormlens.archive.storage import local_path
from stormlens.archive.window import Window
from stormlens.errors import BadFilesError, FileFormatError, UsageError
from stormlens.kernels.geometry import latitude_longitude, scan_angles
from stormlens.kernels.jit import Array
from stormlens.readers.cf_files import variables_of
from stormlens.readers.cf_grid import Axes, Variables, find_grid, find_times, is_time
from stormlens.readers.noaa_folders import HOUR_MS, Wanted
from stormlens.readers.opening import version_of
from stormlens.readers.sources import find_files
from stormlens.settings import TROPOPAUSE_RANGE_K

SUFFIXES = (".nc", ".nc4", ".netcdf", ".nc.gz", "/")
SHORTEST_REACH_MS, LONGEST_REACH_MS = 6 * HOUR_MS, 31 * 24 * HOUR_MS
KELVIN, CELSIUS = r"(deg(rees?)?[ _]?)?(k|kelvin)", r"(°|deg(rees?)?[ _]?)?(c|celsius)"


class _WithZarr(Wanted):
    takes_zarr = True


class _File(NamedTuple):
    url: str
    version: int
    variable: str
    axes: Axes
    y: tuple[float, float]  # first and step
    x: tuple[float, float]
    offset_k: float


@dataclass(frozen=True)
class Tropopause:
    """A scene lies between the frames before and after it, of those that are within reach."""

    files: list[_File]
    times: Array | None
    """Of the frames, rising. With none, one frame holds for all time."""
    frames: Array
    """Over (frame, 2): its file, and its place there."""

    @property
    def variable(self) -> str:
        return self.files[0].variable

    def versions(self, time_ms: Array) -> Array:
        """Changes with the files that each time takes; 0 where there are none."""
        frames, weights = self._around(time_ms)
        versions = np.array([file.version for file in self.files])[self.frames[frames, 0]]
        return np.asarray((versions * (weights > 0)) @ [1, 1 << 30])

    def in_blocks(self, rows: Array, window: Window, side: int) -> Array:
        """Kelvin over (scene, y, x), in the middle of each block that the window touches."""
        first = window.top // side, window.left // side
        blocks = Window(first[0], -(-window.bottom // side), first[1], -(-window.right // side))
        kelvin = np.zeros((len(rows), *blocks.shape), np.float32)
        around = zip(kelvin, positions(rows).tolist(), *self._around(rows["time"]), strict=True)
        for own, place, frames, weights in around:
            for (file, frame), weight in zip(self.frames[frames].tolist(), weights, strict=True):
                if weight:
                    own += weight * _sampled(self.files[file], frame, tuple(place), blocks, side)
        return np.where(kelvin > 0, kelvin, np.float32(np.nan))

    def _around(self, time_ms: Array) -> tuple[Array, Array]:
        """The frames before and after each time, and their weights."""
        if self.times is None:
            return np.zeros((len(time_ms), 2), int), np.tile([1.0, 0.0], (len(time_ms), 1))
        usual = np.median(np.diff(self.times)) if len(self.times) > 1 else 0
        frames = np.searchsorted(self.times, time_ms, "right")[:, None] + [-1, 0]
        known = frames.clip(0, len(self.times) - 1)
        apart = abs(self.times[known] - time_ms[:, None])
        near = (frames == known) & (apart <= np.clip(usual, SHORTEST_REACH_MS, LONGEST_REACH_MS))
        both = apart[:, ::-1] / np.maximum(apart.sum(axis=1, keepdims=True), 1)
        return known, np.where(near.all(axis=1, keepdims=True), both, near)


def read_tropopause(source: str, variable: str | None) -> Tropopause:
    found = find_files(str(local_path(source)), _WithZarr())
    urls = sorted(file.url for file in found if file.named or file.has_suffix(SUFFIXES))
    if not urls:
        raise UsageError(f"{source} holds no netCDF file of the tropopause.")
    described = [_describe(url, version_of(url), variable) for url in urls]
    files, times = [file for file, _ in described], [own for _, own in described if own is not None]
    _frame(files[0], 0)  # refuses what cannot be a tropopause
    if len(times) < len(files):
        if len(files) > 1:
            raise UsageError(f"{source} has several files, and not each says its time. Name one.")
        return Tropopause(files, None, np.zeros((1, 2), int))
    frames = np.array([(file, n) for file, own in enumerate(times) for n in range(len(own))])
    order = np.argsort(joined := np.concatenate(times))
    if len(twice := joined[order][1:][np.diff(joined[order]) == 0]):
        raise UsageError(f"{source} has {time_text(twice[0])} twice. Keep one of them.")
    return Tropopause(files, joined[order], frames[order])


@contextmanager
def _opened(url: str) -> Iterator[Variables]:
    """Unlike a bad scan, such a file cannot be set aside."""
    try:
        with variables_of(url, "netCDF. Convert the tropopause to that") as variables:
            yield variables
    except BadFilesError as error:
        raise UsageError(str(error)) from None


@lru_cache(maxsize=4096)
def _describe(url: str, version: str | None, name: str | None) -> tuple[_File, Array | None]:
    with _opened(url) as variables:
        name = name or _choose(variables)
        if name not in variables:
            raise FileFormatError(f"has no variable {name}, but {_maps(variables)}.")
        offset = _offset_k(variables[name])
        if offset is None:
            units = variables[name].attrs.get("units", "no units")
            raise FileFormatError(f"has {name} in {units}, and a temperature needs K or degC.")
        dimension, times = None, None
        if any(map(is_time, variables.values())):
            dimension, times, _ = find_times(variables, name)
        axes, plane = find_grid(variables, name, dimension)
        if plane.units != "degrees":
            raise FileFormatError("is not on a latitude-longitude grid. Regrid it first.")
    number = zlib.crc32(f"{version}".encode()) % (1 << 30) + 1
    return _File(url, number, name, axes, plane.y, plane.x, offset), times


def _choose(variables: Variables) -> str:
    temperatures = [k for k, v in variables.items() if v.ndim > 1 and _offset_k(v) is not None]
    words = {
        key: " ".join(str(variables[key].attrs.get(a)) for a in ("standard_name", "long_name"))
        + key
        for key in temperatures
    }
    named = [key for key in temperatures if "trop" in words[key].lower()]
    if len(named or temperatures) != 1:
        raise FileFormatError(
            f"has {_maps(variables)}. Name the tropopause's temperature, in K or degC, with "
            "--tropopause-variable."
        )
    return str((named or temperatures)[0])


def _maps(variables: Variables) -> str:
    maps = ((key, v.attrs.get("units", "no units")) for key, v in variables.items() if v.ndim > 1)
    return ", ".join(f"{key} ({units})" for key, units in maps)[:300] or "no map"


def _offset_k(variable: xarray.Variable) -> float | None:
    units = str(variable.attrs.get("units", "")).strip().lower()
    return 0.0 if re.fullmatch(KELVIN, units) else 273.15 if re.fullmatch(CELSIUS, units) else None


@lru_cache(maxsize=8)
def _frame(file: _File, number: int) -> Array:
    """From north to south and west to east; NaN where a value cannot be right."""
    axes, (low, high) = file.axes, TROPOPAUSE_RANGE_K
    with _opened(file.url) as variables:
        own = variables[file.variable]
        others = {
            key: number * (key == axes.time) for key in own.dims if key not in (axes.y, axes.x)
        }
        packed = xarray.Dataset({"map": own.isel(others).transpose(axes.y, axes.x)})
        decoded = xarray.decode_cf(packed, decode_times=False, decode_coords=False)
        kelvin = decoded["map"].values.astype(np.float32) + file.offset_k
        plausible = (kelvin >= low) & (kelvin <= high)
        if 2 * plausible.sum() < np.isfinite(kelvin).sum():
            raise FileFormatError(
                f"has {file.variable} around {np.nanmedian(kelvin):.0f} K, which is no tropopause."
            )
    kelvin[~plausible] = np.nan
    kelvin = kelvin[:: -1 if axes.flip_y else 1, :: -1 if axes.flip_x else 1]
    goes_around = abs(kelvin.shape[1] * file.x[1] - 360) < file.x[1] / 2
    return np.asarray(np.hstack([kelvin, kelvin[:, : int(goes_around)]]))


@lru_cache(maxsize=64)
def _sampled(
    file: _File, number: int, place: tuple[float, ...], blocks: Window, side: int
) -> Array:
    rows, columns = (np.arange(*ends) * side + (side - 1) / 2 for ends in (blocks[:2], blocks[2:]))
    north, east = latitude_longitude(*scan_angles(place[0], place[1], rows, columns), place[2], 0.0)
    places = np.stack([(north - file.y[0]) / file.y[1], (east - file.x[0]) % 360 / file.x[1]])
    frame = _frame(file, number)
    return np.asarray(
        ndimage.map_coordinates(frame, np.nan_to_num(places, nan=-1), order=1, cval=np.nan)
    )
