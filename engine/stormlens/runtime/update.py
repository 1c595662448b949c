"""Bringing a store up to date: do what is new, commit as it finishes, go on without bad files."""

import copy
import time
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.index import Index
from stormlens.archive.placement import Placement, stored_versions
from stormlens.archive.repair import review_losses
from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.sector import Sector, choose_chunk
from stormlens.archive.window import Window
from stormlens.archive.writer import Writer
from stormlens.errors import BadFilesError, DamagedStoreError, SetAside
from stormlens.kernels.jit import Array
from stormlens.readers.opening import keeping_downloads
from stormlens.runtime.batches import Batch, batch_size, tiles
from stormlens.runtime.device import Device
from stormlens.runtime.engine import Engine
from stormlens.runtime.inputs import Inputs, or_bad_files
from stormlens.runtime.progress import Advance, log, progress
from stormlens.settings import Run, Write

COMMIT_SECONDS = 5.0
TABLE = "table"  # among a task's pixels: rows that go to `save_tables`, and not to an array


class WriteJob(ABC):
    """A pure function from a batch to that batch's part of a store."""

    label: str
    batch_factor = 1
    why_left_out = ""

    def accept(self, layers: Array, inputs: Inputs) -> None:  # noqa: B027
        """Raise if the job can do nothing with scenes that have these layers."""

    @abstractmethod
    def pending(self, offered: Array, stored: Array) -> Array:
        """Bits of the layers to write for each scene, from its source's row and its stored one."""

    @abstractmethod
    def repairs(self, offered: Array, stored: Array, lost: Array) -> Array:
        """Bits of the layers to write, as they were, for scenes whose `lost` layers are damaged."""

    def lacking(self, offered: Array, stored: Array) -> Array:
        """The scenes that have something new, but not all that the job needs."""
        return np.zeros(len(offered), bool)

    @abstractmethod
    def compute(self, batch: Batch, placement: Placement) -> tuple[Array, Pixels]:
        """Index rows and pixels of the batch's tile. Runs on a worker."""

    def save_tables(self, sector: Sector, rows: Array, tables: list[Array]) -> None:  # noqa: B027
        """Called just before these scenes are shown."""


@dataclass
class Outcome:
    """What a command that writes a store did."""

    store: str
    synthetic: bool
    written: int = 0
    """Scenes written by this run."""
    unchanged: int = 0
    """Scenes that were already up to date."""
    set_aside: tuple[SetAside, ...] = ()
    """Bad files that no earlier run reported."""
    repaired: int = 0
    """Of the scenes written, those that were damaged."""
    still_set_aside: int = 0
    """Bad files that an earlier run reported."""
    pixels: dict[str, int] = field(default_factory=dict)
    """Tallies over the scenes written, with their size under "all"."""
    seconds: float = 0.0
    noun: str = "scene"

    def __str__(self) -> str:
        scenes = counted(self.written, "synthetic " * self.synthetic + self.noun)
        parts = [f"{scenes} written to {self.store} in {self.seconds:.1f} s"]
        if self.repaired:
            parts.append(f"{self.repaired:,} of them repaired")
        if self.unchanged:
            parts.append(f"{self.unchanged:,} already up to date")
        if self.set_aside:
            parts.append(f"{counted(len(self.set_aside), 'file')} set aside")
        return "; ".join(parts)


def update(engine: Engine, job: WriteJob, inputs: Inputs, store: Writer, settings: Run) -> Outcome:
    """Write every pending scene. A batch that meets a bad file or damage is planned again."""
    started, outcome = time.perf_counter(), Outcome(str(store.path), store.manifest.synthetic)
    damage = _Damage(store.path)
    while True:
        review_losses(store)
        census = _survey(job, inputs, store, settings)
        known = len(inputs.set_aside), len(damage.seen)
        damage.in_the_target.clear()
        if census.pending:
            with progress(job.label, census.pending) as advance:
                for scenes in map(damage.readable, inputs.slabs(store)):
                    if len(scenes):
                        run = _SlabRun(job, scenes, store, settings, outcome)
                        run.execute(engine, inputs, damage, advance)
        if (len(inputs.set_aside), len(damage.seen)) == known:
            break
    damage.raise_any()
    outcome.unchanged = max(census.offered - census.lacking - outcome.written, 0)
    outcome.set_aside = inputs.newly_set_aside()
    outcome.still_set_aside = len(inputs.set_aside) - len(outcome.set_aside)
    outcome.seconds = time.perf_counter() - started
    inputs.report()
    inputs.remember(store.storage)
    if left := review_losses(store):
        log.warning("%s left. %s", counted(len(left), "damaged chunk"), left[0])
    if census.lacking:
        log.warning("%s left out: %s", counted(census.lacking, "scene"), job.why_left_out)
    log.info("%s", outcome)
    return outcome


class _Damage:
    """Damage fails a run, but only once all the scenes that it does not touch are done."""

    def __init__(self, target: str) -> None:
        self._target = target
        self.seen: dict[str, DamagedStoreError] = {}
        self.in_the_target: list[DamagedStoreError] = []
        """Of this pass. The next is planned around it."""

    def note(self, error: DamagedStoreError) -> None:
        self.seen[str(error)] = error
        if not error.scenes or error.scenes[0] == self._target:
            self.in_the_target.append(error)

    def readable(self, scenes: Scenes) -> Scenes:
        lost = (error.scenes for error in self._in_sources() if error.scenes)
        times = [time for _, sector, some in lost if sector == scenes.sector for time in some]
        return scenes.take(~np.isin(scenes.rows["time"], times)) if times else scenes

    def raise_any(self) -> None:
        for error in (*self._in_sources(), *self.in_the_target):
            raise error

    def _in_sources(self) -> list[DamagedStoreError]:
        return [e for e in self.seen.values() if e.scenes and e.scenes[0] != self._target]


class _Census(NamedTuple):
    offered: int
    pending: int
    lacking: int


def _survey(job: WriteJob, inputs: Inputs, store: Writer, settings: Run) -> _Census:
    """Count the scenes, and let the job refuse them, before anything is written."""
    layers, pending, lacking = [], 0, 0
    for scenes in inputs.slabs(store):
        new, repaired, _, stored = _compare(job, scenes, _target_index(store, scenes, settings))
        layers.append(scenes.rows["layers"].copy())
        pending += int(np.count_nonzero(new | repaired))
        lacking += int(np.count_nonzero(job.lacking(scenes.rows, stored)))
    job.accept(np.concatenate(layers), inputs)
    return _Census(sum(map(len, layers)), pending, lacking)


def _compare(job: WriteJob, scenes: Scenes, index: Index) -> tuple[Array, Array, Array, Array]:
    """For each scene, bits of the new layers and of those to repair, and its slot and row."""
    slots, stored = stored_versions(index, scenes.rows["time"])
    new = job.pending(scenes.rows, stored).astype(np.uint16)
    lost = index.lost_layers(slots) & stored["layers"] & ~new
    repaired = job.repairs(scenes.rows, stored, lost) if lost.any() else lost
    return new, repaired.astype(np.uint16), slots, stored


def _write_tiles(
    job: WriteJob, device: Device, task: tuple[Scenes, list[Window], Placement]
) -> tuple[Array, list[Array]] | DamagedStoreError:
    scenes, windows, placement = task
    parts, tables = [], []
    with keeping_downloads() if windows[1:] else nullcontext():
        for tile in windows:
            batch = Batch(replace(scenes, rows=scenes.rows.copy()), tile, device)
            try:
                rows, pixels = job.compute(batch, placement)
                parts.append(placement.write(rows, pixels, tile))
                tables += [pixels[TABLE]] if TABLE in pixels else []
                del pixels  # before the next tile's are made
            except DamagedStoreError as error:
                return copy.copy(error)  # without the traceback, which holds on to pixels
    return placement.joined(parts), tables


class _SlabRun:
    """The pending scenes of one slab, from planning to commit."""

    def __init__(
        self, job: WriteJob, scenes: Scenes, store: Writer, settings: Run, outcome: Outcome
    ) -> None:
        self.job, self.store, self.settings, self.outcome = job, store, settings, outcome
        self.index = _target_index(store, scenes, settings)
        new, repaired, slots, stored = _compare(job, scenes, self.index)
        todo = new | repaired != 0
        self.scenes, self.repaired = scenes.take(todo), repaired[todo]
        self.placement = Placement.plan(
            self.index, new[todo], self.repaired, slots[todo], stored[todo]
        )
        self.fresh = store.schema.blank_rows(len(self.scenes))
        self.finished: list[Array] = []
        self.tables: list[Array] = []

    def execute(self, engine: Engine, inputs: Inputs, damage: _Damage, advance: Advance) -> None:
        if not len(self.scenes):
            return
        shape = self.scenes.shape
        size = batch_size(
            self.scenes.work_shape, self.settings, engine.device, self.job.batch_factor
        )
        groups = self.placement.groups(size)
        windows = tiles(shape, self.settings.tile_size, self.index.sector.chunk[1:])
        shares = [windows] if self.scenes.is_downloaded else [[tile] for tile in windows]
        tasks = (
            (self.scenes.take(group), share, self.placement.take(group))
            for group in groups
            for share in shares
        )
        write = partial(or_bad_files, partial(_write_tiles, self.job, engine.device))
        committed = time.monotonic()
        with engine.map(write, tasks) as results:
            try:
                for group in groups:
                    if self._collect(group, [next(results) for _ in shares], inputs, damage):
                        advance(len(group))
                    if time.monotonic() - committed > COMMIT_SECONDS:
                        self._commit()
                        committed = time.monotonic()
            finally:
                self._commit()  # what is finished stays, also after Ctrl-C

    def _collect(self, group: Array, parts: list[Any], inputs: Inputs, damage: _Damage) -> bool:
        """Join the tiles of some scenes, and say whether all were written."""
        good = [part for part in parts if not isinstance(part, Exception)]
        for part in parts:
            if isinstance(part, BadFilesError):
                inputs.reject(part.files)
            elif isinstance(part, DamagedStoreError):
                damage.note(part)
        if len(good) < len(parts):
            return False
        self.fresh[group] = self.placement.joined([rows for rows, _ in good])
        self.tables += [table for _, tables in good for table in tables]
        self.finished.append(group)
        return True

    def _commit(self) -> None:
        if not self.finished:
            return
        done = np.concatenate(self.finished)
        self.finished.clear()
        placement = self.placement.take(done)
        rows = placement.final_rows(self.fresh[done])
        tables, self.tables = self.tables, []
        self.job.save_tables(self.index.sector, rows, tables)
        self.store.commit(self.index, placement.slots, rows)
        self.outcome.written += len(done)
        self.outcome.repaired += int(np.count_nonzero(self.repaired[done]))
        sums = {name: rows[name].sum() for name in self.store.schema.tallies}
        sums["all_pixels"] = len(done) * self.scenes.shape[0] * self.scenes.shape[1]
        for name, total in sums.items():
            tally = name.removesuffix("_pixels")
            self.outcome.pixels[tally] = self.outcome.pixels.get(tally, 0) + int(total)


def _target_index(store: Writer, scenes: Scenes, settings: Run) -> Index:
    layout = settings if isinstance(settings, Write) else Write()
    chunk = choose_chunk(
        scenes.shape, scenes.work_shape, store.schema, layout.chunk_size, layout.chunk_scenes
    )
    return store.sector_index(scenes.sector, scenes.shape, chunk)
