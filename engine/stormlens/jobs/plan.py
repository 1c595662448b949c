"""`run --dry-run`: the scenes that each step would meet, from file names and indexes alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.manifest import Manifest
from stormlens.archive.placement import stored_versions
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import CONVECTION, INFRARED, VISIBLE
from stormlens.archive.store import (
    Store,
    is_store,
    kind_at,
    may_be_store,
    open_store,
    storage_at,
)
from stormlens.errors import printable, without_secrets
from stormlens.jobs import steps
from stormlens.jobs.file import JobStep
from stormlens.jobs.step import SceneStep, Step
from stormlens.kernels.jit import Array
from stormlens.readers.sources import size_of
from stormlens.runtime import selection
from stormlens.runtime.abi_inputs import AbiInputs
from stormlens.runtime.engine import start_engine
from stormlens.settings import Compute


@dataclass
class PlannedStep:
    title: str
    places: str
    window: str = ""
    scenes: int | None = None
    """In the window, once the earlier steps have run."""
    pixels: int = 0
    new: int | None = None
    """Of those, how many the step would write, at most."""
    source_bytes: int | None = None
    """Of NOAA's files that it would read."""

    def __str__(self) -> str:
        lines = [f"{self.title}: {printable(without_secrets(self.places))}"]
        if self.scenes is not None:
            size = f"{self.pixels / 1e6:,.1f} megapixels"
            lines.append(f"  {counted(self.scenes, 'scene')}{self.window}, {size}")
        if self.new is not None:
            size = f", from {self.source_bytes / 1e6:,.1f} MB of files" if self.source_bytes else ""
            lines.append(f"  up to {self.new:,} to write{size}" if self.new else "  nothing new")
        return "\n".join(lines)


@dataclass(frozen=True)
class Plan:
    name: str
    now: datetime
    steps: list[PlannedStep]

    def __str__(self) -> str:
        heading = f"{printable(self.name)} at {self.now:%Y-%m-%dT%H:%M:%SZ} (nothing was written)"
        return "\n".join([heading, *map(str, self.steps)])


class _Part(NamedTuple):
    """Scenes of one sector. `times` rise."""

    sector: str
    pixels_each: int
    times: Array
    new: Array


def plan(name: str, now: datetime, entries: list[JobStep]) -> Plan:
    planner, planned = _Planner(), []
    for entry in entries:
        with entry.named_in_errors():
            planned.append(planner.step(entry))
    return Plan(name, now, planned)


@dataclass
class _Planner:
    coming: dict[str, list[_Part]] = field(default_factory=dict)
    """What earlier steps would write, by store."""

    def step(self, entry: JobStep) -> PlannedStep:
        step = entry.step
        given = step.places()
        places = (f"{k} {', '.join(v) if isinstance(v, list) else v}" for k, v in given.items())
        planned = PlannedStep(entry.title, "; ".join(places))
        match step:
            case steps.Check() if kind_at(step.store) == "saliency":
                return planned
            case steps.FileStep() | steps.FieldStep():
                parts = self._writing(step, planned)
                planned.new = sum(int(part.new.sum()) for part in parts)
                self.coming.setdefault(storage_at(step.output).identity, []).extend(parts)
            case (
                steps.Train()
                | steps.Judging()
                | steps.Check()
                | steps.RadarStep()
                | steps.OfDetections()
            ):
                parts = self._held(given[step.arguments[0]], step)
            case steps.Compare(labels=str(archive)) | steps.Edit(archive=str(archive)):
                parts = self._held(archive, step)
            case steps.SecaSaliency() if self._is_archive(step.sources[0]):
                parts = self._held(step.sources[0], step)
            case _:
                return planned
        planned.window = selection.describe(step)
        planned.scenes = sum(len(part.times) for part in parts)
        planned.pixels = sum(len(part.times) * part.pixels_each for part in parts)
        return planned

    def _writing(self, step: steps.FileStep | steps.FieldStep, planned: PlannedStep) -> list[_Part]:
        target = _store_or_empty(step.output)
        if isinstance(step, steps.FieldStep):
            parts = self._held(step.store, step)
            return [p._replace(new=p.new | (_rows(target, p)["layers"] == 0)) for p in parts]
        source = step.sources[0]
        if isinstance(step, steps.IngestMrms):
            parts = self._held(step.output, step)
            return [p._replace(new=p.new | _lack_labels(target, p) | step.replace) for p in parts]
        if isinstance(step, steps.IngestRadar):
            return list(_from_radar_files(step, target))
        if self._is_archive(source):
            archive = _store_or_empty(source)
            return [
                part._replace(new=part.new | _is_later(_rows(archive, part), target, part, step))
                for part in self._held(source, step)
            ]
        with start_engine(Compute(), step.sources) as engine:
            slabs = AbiInputs(step.sources, step, engine, target).slabs(target)
            return list(_from_files(slabs, target, step, planned))

    def _is_archive(self, source: str) -> bool:
        is_coming = may_be_store(source) and storage_at(source).identity in self.coming
        return is_coming or is_store(source)

    def _held(self, place: str, step: SceneStep) -> list[_Part]:
        """The scenes that a store would offer the step; new where an earlier step writes them."""
        parts = list(self.coming.get(storage_at(place).identity, []))
        for index, slots in selection.chosen_scenes(_store_or_empty(place), step).sectors:
            (height, width), times = index.sector.shape, index.column("time")[slots]
            parts.append(_Part(index.sector.name, height * width, times, times < times))
        (start, end), held = selection.time_window(step), []
        for sector, pixels_each in {part.sector: part.pixels_each for part in parts}.items():
            own = [part for part in parts if part.sector == sector]
            times = np.unique(np.concatenate([part.times for part in own]))
            times = times[(start <= times) & (times < end) & (step.sector in (None, sector))]
            times = times[selection.best_of_each_period(times, np.zeros_like(times), step)]
            new = np.isin(times, np.concatenate([part.times[part.new] for part in own]))
            held += [_Part(sector, pixels_each, times, new)] if len(times) else []
        return held


def _from_files(
    slabs: Iterable[Scenes], target: Store, step: steps.WritingStep, planned: PlannedStep
) -> Iterator[_Part]:
    for scenes in slabs:
        times = scenes.rows["time"].copy()
        part = _Part(scenes.sector, scenes.pixels // len(scenes), times, times < times)
        new = _is_later(scenes.rows, target, part, step)
        files = (file for band in _bands(step) for file in scenes.addresses[band][new] if file)
        size = sum(size_of(file.url, file.listed_bytes) for file in files)
        planned.source_bytes = (planned.source_bytes or 0) + size
        yield part._replace(new=new)


def _from_radar_files(step: steps.IngestRadar, target: Store) -> Iterator[_Part]:
    from stormlens.ingest.radar_inputs import RadarFiles

    with start_engine(Compute(), step.sources) as engine:
        inputs = RadarFiles(step.sources, step, engine, target)
        inputs.compare_with_stored(target)
        for scenes in inputs.slabs(target):
            times, changed = scenes.rows["time"].copy(), scenes.rows["revision"] > 0
            part = _Part(scenes.sector, scenes.pixels // len(scenes), times, changed)
            yield part._replace(new=changed | (_rows(target, part)["layers"] == 0))


def _store_or_empty(place: str) -> Store:
    return (
        open_store(place) if is_store(place) else Store(storage_at(place), Manifest.for_archive())
    )


def _rows(store: Store, part: _Part) -> Array:
    if part.sector not in store.indexes:
        return store.schema.blank_rows(len(part.times))
    return stored_versions(store.index(part.sector), part.times)[1]


def _lack_labels(store: Store, part: _Part) -> Array:
    return ~CONVECTION.within(_rows(store, part))


def _bands(step: Step) -> list[str]:
    infrared_only = isinstance(step, steps.Detect) and (not step.model or step.part == "night")
    return [INFRARED.name] if infrared_only else [INFRARED.name, VISIBLE.name]


def _is_later(offered: Array, target: Store, part: _Part, step: Step) -> Array:
    stored = _rows(target, part)
    later = [offered[f"{band}_issued"] > stored[f"{band}_issued"] for band in _bands(step)]
    return np.asarray(np.any(later, axis=0))
