"""The frames of a radar archive that make a network's inputs. No sequence spans a gap."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.plane import Plane
from stormlens.archive.scenes import stored_scenes
from stormlens.archive.schema import RADAR_SECTOR
from stormlens.archive.sector import Sector, scenes_like_mesoscale
from stormlens.archive.store import Store
from stormlens.archive.window import Shape, Window
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import coarsen
from stormlens.nowcast.spec import MINUTE_MS, Timing
from stormlens.report.memory import digest
from stormlens.runtime import selection
from stormlens.settings import Forecast, Select

LATE_SHARE = 0.1  # of a step, by which a frame may miss its time
SHORTEST_STEP_MINUTES, USUAL_LEAD_MINUTES = 5, 30
COLUMNS = ["time", "rain_rate_checksum", "covered_pixels", "wet_pixels"]


@dataclass(frozen=True)
class View:
    """The pixels that a network sees: a window of the archive's grid, in blocks."""

    plane: Plane
    window: Window
    factor: int

    @property
    def shape(self) -> Shape:
        return self.window.shape[0] // self.factor, self.window.shape[1] // self.factor

    @property
    def pixel_km(self) -> float:
        return self.plane.usual_km() * self.factor

    @property
    def key(self) -> str:
        return digest(self.plane, self.window, self.factor)[:16]

    def in_archive(self, rows: Array, columns: Array) -> tuple[Array, Array]:
        middle = (self.factor - 1) / 2
        top, left = self.window.top + middle, self.window.left + middle
        return top + rows * self.factor, left + columns * self.factor


def view_of(store: Store, settings: Select, factor: int | None, pixel_km: float) -> View:
    """Without a `factor`, the one that gives pixels nearest to `pixel_km`."""
    shape, plane = store.index(settings.sector).sector.shape, store.manifest.plane
    assert plane
    window = selection.radar_window(settings.bbox, plane, shape)
    view = View(plane, window, factor or max(round(pixel_km / plane.usual_km()), 1))
    if min(view.shape) < 8:
        raise UsageError(
            f"That leaves {view.shape[0]} x {view.shape[1]} pixels of {view.pixel_km:.3g} km, and "
            "8 a side are needed. Widen bbox, or lower coarsen."
        )
    return view


def timing_of(store: Store, settings: Forecast) -> Timing:
    times = selection.select_stored(store, settings.model_copy(update={"every": None}))
    gaps = np.diff(times.column("time"))
    seconds, counts = np.unique((gaps / 30_000).round().clip(1) * 30, return_counts=True)
    usual = seconds[counts.argmax()] / 60 if len(gaps) else SHORTEST_STEP_MINUTES
    step = settings.frame_step or usual * math.ceil(SHORTEST_STEP_MINUTES / usual)
    lead = settings.lead or step * math.ceil(USUAL_LEAD_MINUTES / step)
    return Timing(frames=settings.frames, frame_step=step, lead=lead)


@dataclass(frozen=True)
class Sequences:
    """One for each time of a forecast, in rising order; cheap to cut up and send to a worker."""

    sector: Sector
    view: View
    times: Array
    members: Array
    """Over (sequence, frame): places in `slots` and `rows`. A target frame comes last."""
    slots: Array
    rows: Array
    inputs: int

    def __len__(self) -> int:
        return len(self.times)

    def take(self, chosen: Array) -> Self:
        used, members = np.unique(self.members[chosen], return_inverse=True)
        members = members.reshape(-1, self.members.shape[1])
        own = {"slots": self.slots[used], "rows": self.rows[used]}
        return replace(self, times=self.times[chosen], members=members, **own)

    def at(self, times: Array) -> Self:
        return self.take(np.isin(self.times, times))

    def spread(self, most: int) -> Self:
        """At most so many, evenly over the whole."""
        return self.take(evenly(len(self), most))

    def split(self, size: int) -> list[Self]:
        return [
            self.take(np.arange(n, min(n + size, len(self)))) for n in range(0, len(self), size)
        ]

    def column(self, name: str) -> Array:
        """Of the latest input frames."""
        return np.asarray(self.rows[name][self.members[:, self.inputs - 1]])

    def digest(self) -> str:
        """Changes with any value that they give."""
        frames = (self.rows[name][self.members] for name in COLUMNS)
        content = b"".join(array.tobytes() for array in (self.times, *frames))
        return hashlib.sha256(content + repr(self.view).encode()).hexdigest()

    def batches(self, size: int) -> Iterator[tuple[Array, Array]]:
        """Times, and mm/h over (sequence, frame, y, x). A frame is decoded once."""
        held: dict[int, Array] = {}
        ahead = max(scenes_like_mesoscale(self.sector.shape, 4), self.sector.chunk[0])
        read = 0
        for start in range(0, len(self), size):
            members = self.members[start : start + size]
            held = {n: frame for n, frame in held.items() if n >= members.min()}
            while read <= members.max():
                places = np.arange(read, min(read + ahead, len(self.slots)))
                held.update(zip(places.tolist(), self._frames(places), strict=True))
                read += len(places)
            rain = np.stack([held[n] for n in members.ravel().tolist()])
            yield self.times[start : start + size], rain.reshape(*members.shape, *self.view.shape)

    def _frames(self, places: Array) -> Array:
        rows = self.sector.schema.rows_like(self.rows[places])
        scenes = stored_scenes(self.sector, self.slots[places], rows)
        rain = scenes.read(["rain_rate"], self.view.window)["rain_rate"]
        return coarsen(rain, self.view.factor) if self.view.factor > 1 else rain


def evenly(count: int, most: int) -> Array:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def find_sequences(
    store: Store, times: Array, view: View, timing: Timing, with_target: bool = False
) -> Sequences:
    """Those of the `times` at which every frame is there, and radar saw something in each."""
    index, offsets = store.index(RADAR_SECTOR), np.array(timing.offsets_ms(with_target))
    late = LATE_SHARE * timing.frame_step * MINUTE_MS
    first, last = (times[0], times[-1]) if len(times) else (0, 0)
    slots = index.current(int(first + offsets[0] - late), int(last + offsets[-1] + late + 1))
    slots = slots[index.column("covered_pixels")[slots] > 0]
    names = ["layers", *COLUMNS]
    rows = np.empty(len(slots), [(name, store.schema.dtype[name]) for name in names])
    for name in names:
        rows[name] = index.column(name)[slots]
    stored, wanted = np.append(rows["time"], np.iinfo(np.int64).max // 2), times[:, None] + offsets
    members = np.searchsorted((stored[1:] + stored[:-1]) // 2, wanted)
    whole = (abs(stored[members] - wanted) <= late).all(axis=1)
    every = Sequences(index.sector, view, times, members, slots, rows, timing.frames)
    return every.take(whole)


def require_sequences(
    store: Store, settings: Select, view: View, timing: Timing, with_target: bool = False
) -> Sequences:
    """Wholly within the window, so that frames which arrive outside it change nothing."""
    times = selection.select_stored(store, settings).column("time")
    found = find_sequences(store, times, view, timing, with_target)
    (start, end), frames = selection.time_window(settings), found.rows["time"][found.members]
    found = found.take((frames[:, 0] >= start) & (frames[:, -1] < end))
    if not len(found):
        later = f", and one {timing.lead:g} minutes later" * with_target
        advice = "Check for gaps, and set frames, frame_step and lead to suit the archive."
        raise StormlensError(f"{lack_of_sequences(store, times, timing)}{later}. {advice}")
    return found


def lack_of_sequences(store: Store, times: Array, timing: Timing) -> str:
    return (
        f"Of {counted(len(times), 'frame')} in {store.path}, none ends a run of {timing.frames} "
        f"that are {timing.frame_step:g} minutes apart"
    )
