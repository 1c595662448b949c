"""Any file of gridded radar, and the frames in many of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stormlens.archive.plane import Plane
from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.window import Window
from stormlens.errors import BadFiles, BadFilesError, SetAside
from stormlens.kernels.jit import Array, Empty
from stormlens.readers import cf_radar, mrms
from stormlens.readers.opening import opened
from stormlens.readers.rain_units import Packing, Relation, rain_rate
from stormlens.settings import IngestRadar

CF_SUFFIXES = (".nc", ".nc4", ".netcdf", ".cdf", ".h5", ".nc.gz", "/")


class RainFile(NamedTuple):
    url: str
    times: Array
    plane: Plane | None = None
    """Of an MRMS file, it may be unknown until the file is read."""
    contents: cf_radar.Contents | None = None
    """Of a CF file."""


def inspect(settings: IngestRadar, url: str) -> RainFile:
    if _is_grib(url):
        file, grid = mrms.header(url, mrms.RATE)
        return RainFile(url, np.array([file.time_ms]), _plane_of(grid))
    contents = cf_radar.inspect(url, settings)
    return RainFile(url, contents.times, contents.plane, contents)


def _is_grib(url: str) -> bool:
    if url.lower().endswith(CF_SUFFIXES):
        return False
    with opened(url) as stream:
        return stream.read(4) == b"GRIB" or url.lower().endswith(mrms.SUFFIXES)


def _plane_of(grid: mrms.Grid) -> Plane:
    y, x = (grid.north, -grid.latitude_step), ((grid.west + 180) % 360 - 180, grid.longitude_step)
    return Plane(shape=(grid.rows, grid.columns), y=y, x=x, units="degrees")


def on_other_grid(url: str, difference: str) -> SetAside:
    return SetAside(url, f"is on another grid: it has {difference}. Give it its own archive.")


@dataclass(frozen=True)
class RadarFrames(Scenes):
    """Addresses are records of a `file` and a `position` in it."""

    plane: Plane
    relation: Relation

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        top, left = self.plane.corner
        source = Window(*(np.add(window, [top, top, left, left]).tolist()))
        frames, done = empty((len(self), *window.shape), np.float32), 0
        with BadFiles() as bad:
            for _, together in groupby(self.addresses["file"], lambda file: file.url):
                files = list(together)
                own, done = slice(done, done + len(files)), done + len(files)
                with bad.noted():
                    self._fill(frames[own], files[0], self.addresses["position"][own], source)
        return dict.fromkeys(variables, frames)

    def _fill(self, target: Array, file: RainFile, positions: Array, window: Window) -> None:
        if file.contents:
            cf_radar.read_frames(file.url, file.contents, positions, window, self.relation, target)
            return
        field = mrms.read_field(mrms.RadarFile(int(file.times[0]), file.url), mrms.RATE)
        if difference := self.plane.difference(_plane_of(field.grid)):
            raise BadFilesError(on_other_grid(file.url, difference))
        codes = field.codes[window.within(Window.whole(self.plane.shape))]
        rain_rate(codes[None], Packing(field.scale, field.offset), 1, self.relation, target)
