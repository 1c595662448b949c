"""The climatology's grid, and which of its cells some scenes assessed in each time slot."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import positions, unassessed_pixels
from stormlens.archive.sector import scenes_like_mesoscale
from stormlens.archive.window import Shape, Window
from stormlens.kernels.frequency import Footprint, look, runs_of, slot_runs
from stormlens.kernels.geometry import EARTH_RADIUS_KM, PIXEL_RAD, latitude_longitude, pixel_areas
from stormlens.kernels.jit import Array
from stormlens.runtime.selection import Place

WESTMOST = -270  # no GOES satellite sees 90 east, so rows may begin and end there
LEAST_ASSESSED_SHARE = 0.5
ROWS_AT_ONCE, SCENES_AT_ONCE = 128, 16
ALL_CLEAR = np.empty((0, 0), np.int8)
RECORD = np.dtype([("slot", "i8"), ("first", "i4"), ("length", "i4"), ("share", "i4")])
# By slot and by position of a sector: its cells, and how often each was assessed and had a top.
Looks = dict[int, dict[tuple[Place, Shape], tuple[Array, Array]]]


@dataclass(frozen=True)
class Globe:
    """Cells have their edges at multiples of `degrees`, and pixels are placed at `height_km`."""

    degrees: float
    height_km: float

    @property
    def corner(self) -> tuple[int, int]:
        """The first row and column, counted from the equator and from Greenwich."""
        return math.floor(-90 / self.degrees), math.floor(WESTMOST / self.degrees)

    @property
    def width(self) -> int:
        return math.ceil(360 / self.degrees) + 2

    def cells(self, latitude: Array, longitude: Array) -> Array:
        """-1 for NaN."""
        longitude = np.where(longitude >= WESTMOST + 360, longitude - 360, longitude)
        rows, columns = np.floor(latitude / self.degrees), np.floor(longitude / self.degrees)
        numbers = (rows - self.corner[0]) * self.width + columns - self.corner[1]
        return np.asarray(np.nan_to_num(numbers, nan=-1), np.int32)

    def centres(self, axis: int, numbers: Array) -> Array:
        return np.asarray((numbers + self.corner[axis] + 0.5) * self.degrees)


@lru_cache(maxsize=16)
def footprint_of(globe: Globe, place: Place, shape: Shape) -> Footprint:
    """Worked out once for each position of a sector."""
    whole, parts = Window.whole(shape), []
    for strip in (own.overlap(whole) for own in whole.cells((ROWS_AT_ONCE, shape[1]))):
        degrees = latitude_longitude(
            *strip.angles(place[0], place[1]), place[2], 1000.0 * globe.height_km
        )
        parts.append(runs_of(globe.cells(*degrees), strip.top))
    row, first, after, cell = np.concatenate(parts).T
    cells, one, own = np.unique(cell, return_index=True, return_inverse=True)
    pixel_km2 = pixel_areas(place[0] + first[one] * PIXEL_RAD, place[1] - row[one] * PIXEL_RAD)
    side_km = math.radians(globe.degrees) * EARTH_RADIUS_KM
    cell_km2 = side_km**2 * np.cos(np.radians(globe.centres(0, cells // globe.width)))
    needed = np.maximum(LEAST_ASSESSED_SHARE * cell_km2 / pixel_km2, 1)  # NaN beside space
    return Footprint(
        np.searchsorted(row, np.arange(shape[0] + 1)),
        np.column_stack([first, after, own]).astype(np.int32),
        cells,
        np.bincount(own, after - first, len(cells)) - needed,
    )


@dataclass(frozen=True)
class LookAtSlots:
    globe: Globe
    slot_ms: int

    def __call__(self, sectors: list[Scenes]) -> Array:
        """RECORDs of whole slots. Each slot has one, if only of no cell."""
        slots: Looks = defaultdict(dict)
        for scenes in sectors:
            for some in scenes.split(scenes_like_mesoscale(scenes.shape, SCENES_AT_ONCE)):
                self._look(some, slots)
        records = []
        for slot, seen in sorted(slots.items()):
            cells, totals = (np.concatenate(own) for own in zip(*seen.values(), strict=True))
            if len(seen) > 1:
                cells, places = np.unique(cells, return_inverse=True)
                summed = [np.bincount(places, own) for own in totals.T]
                totals = np.column_stack(summed).astype(np.int32)
            runs = slot_runs(cells, totals)
            records.append(own := np.zeros(max(len(runs), 1), RECORD))
            own["slot"] = slot
            for name, values in zip(("first", "length", "share"), runs.T, strict=True):
                own[name][: len(runs)] = values
        return np.concatenate(records)

    def _look(self, scenes: Scenes, slots: Looks) -> None:
        """The index tells which scenes are clear all over, or not assessed at all."""
        whole, unassessed = Window.whole(scenes.shape), unassessed_pixels(scenes.rows)
        mixed = (unassessed + scenes.rows["detected_pixels"] > 0) & (unassessed < whole.size)
        images = iter(scenes.take(mixed).read(["detected"], whole)["detected"])
        numbers = (scenes.rows["time"] // self.slot_ms).tolist()
        for n, place in enumerate(map(tuple, positions(scenes.rows).tolist())):
            footprint = footprint_of(self.globe, place, scenes.shape)
            blank = footprint.cells, np.zeros((len(footprint.cells), 2), np.int32)
            _, totals = slots[numbers[n]].setdefault((place, scenes.shape), blank)
            if unassessed[n] < whole.size:
                look(next(images) if mixed[n] else ALL_CLEAR, footprint, totals)
