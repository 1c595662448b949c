"""Cutting scenes into tasks: several small scenes, or one tile of a large one."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stormlens.archive.manifest import LONGEST_SIDE
from stormlens.archive.scenes import Scenes
from stormlens.archive.sector import scenes_like_mesoscale
from stormlens.archive.window import Shape, Window
from stormlens.kernels.jit import Array
from stormlens.runtime.device import Device
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import Advance, progress
from stormlens.settings import Run

WHOLE_SCENES = {"tile_size": LONGEST_SIDE}  # the settings of a job that takes no tiles


@dataclass(frozen=True)
class Batch:
    scenes: Scenes
    tile: Window
    device: Device

    def pieces(self, factor: int = 1) -> Iterator["Batch"]:
        """As many scenes at a time as suit the device, however many the batch has."""
        size = _suited_size(self.scenes.shape, self.device, factor)
        return (replace(self, scenes=scenes) for scenes in self.scenes.split(size))

    @property
    def share(self) -> float:
        """How many scenes' worth of pixels this is."""
        return len(self.scenes) * self.tile.size / Window.whole(self.scenes.shape).size


def tiles(shape: Shape, tile_size: int, chunk: Shape) -> list[Window]:
    """Tiles of about this size, made of whole chunks, since one task must own a chunk."""
    whole = Window.whole(shape)
    height, width = (
        side if side <= tile_size else max(tile_size // step, 1) * step
        for side, step in zip(shape, chunk, strict=True)
    )
    return [tile.overlap(whole) for tile in whole.cells((height, width))]


def over_tiles(
    function: Callable[[Batch], Sequence[Array]], scenes: Scenes, tile_size: int, device: Device
) -> list[Array]:
    """Arrays over (scene, y, x) of whole scenes, from a function of their tiles."""
    whole, joined = Window.whole(scenes.shape), list[Array]()
    for tile in tiles(scenes.shape, tile_size, (1, 1)):
        parts = list(function(Batch(scenes, tile, device)))
        if tile == whole:
            return parts
        joined = joined or [np.empty((len(scenes), *scenes.shape), own.dtype) for own in parts]
        for pixels, part in zip(joined, parts, strict=True):
            pixels[tile.within(whole)] = part
    return joined


def batch_size(shape: Shape, settings: Run, device: Device, factor: int) -> int:
    """About `factor` mesoscale scenes' worth of pixels, unless the user chose."""
    return settings.batch_scenes or _suited_size(shape, device, factor)


def _suited_size(shape: Shape, device: Device, factor: int) -> int:
    return scenes_like_mesoscale(shape, max(factor, device.scenes_at_once))


class Reduction[Summary](ABC):
    """A job that writes nothing, and sums up each batch in a small value."""

    label: str
    batch_factor = 1
    ramp_up = False  # for a job whose summaries shrink once it knows the total so far

    @abstractmethod
    def summarise(self, batch: Batch) -> Summary:
        """Runs on a worker."""

    @abstractmethod
    def combine(self, total: Summary, part: Summary) -> Summary:
        """Must be associative; it may update `total` in place."""

    def knowing(self, total: Summary) -> Self:
        """This job, told the total so far. That may save it work, but never changes the result."""
        return self


def reduce[Summary](
    engine: Engine, job: Reduction[Summary], slabs: Iterable[Scenes], count: int, settings: Run
) -> Summary:
    """Combine the summaries of all batches of `count` scenes. There must be at least one."""
    with progress(job.label, count) as advance:
        return fold(engine, job, slabs, settings, advance)


def fold[Summary](
    engine: Engine,
    job: Reduction[Summary],
    slabs: Iterable[Scenes],
    settings: Run,
    advance: Advance,
) -> Summary:
    """As `reduce`, for one part of a longer run."""
    total: list[Summary] = []
    batches = _cut(slabs, settings, engine.device, job.batch_factor)
    tasks = ((job.knowing(*total) if total else job, batch) for batch in batches)
    with engine.map(_summarise, tasks, job.ramp_up) as results:
        for part, share in results:
            total[:] = [job.combine(total[0], part) if total else part]
            advance(share)
    return total[0]


def _summarise[Summary](task: tuple[Reduction[Summary], Batch]) -> tuple[Summary, float]:
    job, batch = task
    parts = map(job.summarise, batch.pieces(job.batch_factor))
    return functools.reduce(job.combine, parts), batch.share


def _cut(slabs: Iterable[Scenes], settings: Run, device: Device, factor: int) -> Iterator[Batch]:
    for scenes in slabs:
        windows = tiles(scenes.shape, settings.tile_size, (1, 1))
        for group in scenes.split(batch_size(scenes.shape, settings, device, factor)):
            yield from (Batch(group, tile, device) for tile in windows)
