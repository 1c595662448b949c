"""The scenes in a user's pile of ABI files. Names do the planning, so that few files are opened."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.placement import NO_SLOT, stored_versions
from stormlens.archive.s3 import is_s3
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import INFRARED, POSITION, positions
from stormlens.archive.store import Store
from stormlens.archive.window import Shape
from stormlens.errors import BadFilesError
from stormlens.kernels.jit import Array
from stormlens.readers.abi import identify_by_content, read_header
from stormlens.readers.abi_list import FileList
from stormlens.readers.abi_names import AbiFile, identify
from stormlens.readers.abi_scenes import pair_bands
from stormlens.readers.noaa_folders import Wanted, WantedScans
from stormlens.readers.sources import Sources, as_list, find_files, first_few
from stormlens.runtime import selection
from stormlens.runtime.engine import Engine
from stormlens.runtime.inputs import Inputs
from stormlens.runtime.progress import log
from stormlens.settings import Run

SUFFIXES = (".nc", ".nc4", ".netcdf", ".h5")
KINDS_NAMED = 6
SHAPE_VOTES = 5


class AbiInputs(Inputs):
    def __init__(self, sources: Sources, settings: Run, engine: Engine, target: Store) -> None:
        super().__init__(target.storage)
        self._settings = settings
        sources = as_list(sources)
        self._where = first_few(sources)
        self._passed_over: Counter[str] = Counter()
        self._shapes: dict[str, Shape | None] = {}
        self._files = FileList()
        start, end = selection.time_window(settings)
        self._files.add(
            file
            for file in self._identify(sources, WantedScans(start, end, settings.sector), engine)
            if start <= file.time_ms < end and settings.sector in (None, file.sector)
        )
        if settings.bbox:
            self._files = self._in_box(settings.bbox, engine, target)

    def slabs(self, target: Store) -> Iterator[Scenes]:
        found = False
        for name in self._files.sectors():
            if name not in self._shapes:
                stored = target.manifest.sectors.get(name)
                self._shapes[name] = stored.shape if stored else self._usual_shape(name)
            if shape := self._shapes[name]:
                for files in self._whole_periods(self._usable(name)):
                    scenes, found = pair_bands(name, shape, files), True
                    times, layers = scenes.rows["time"], scenes.rows["layers"]
                    yield scenes.take(selection.best_of_each_period(times, layers, self._settings))
        if not found:
            others = f" It has {self._others()}." if self._passed_over else ""
            raise self.nothing_usable(
                f"{self._where} has no usable ABI file of channel 2 or 13"
                f"{selection.describe(self._settings)}.{others}"
            )

    def report(self) -> None:
        if self._passed_over:
            log.info("passed over %s", self._others())
        super().report()

    def _identify(self, sources: Sources, wanted: Wanted, engine: Engine) -> Iterator[AbiFile]:
        def identities() -> Iterator[AbiFile | str]:
            renamed = []
            for found in find_files(sources, wanted):
                if not found.named and not found.has_suffix(SUFFIXES):
                    yield "not named .nc"
                elif identity := identify(found.name, found.url, found.listed_bytes):
                    yield identity
                elif self.is_usable(found.url):
                    renamed.append(found.url)
            yield from self.inspect(engine, identify_by_content, renamed)

        for identity in identities():
            if isinstance(identity, str):
                self._passed_over[identity] += 1
            else:
                yield identity

    def _in_box(self, box: selection.Box, engine: Engine, target: Store) -> FileList:
        """The files of the scans that overlap the box. The store knows where its own scans lie."""
        inside = FileList()
        for name in self._files.sectors():
            for files in self._whole_periods(self._usable(name)):
                times = np.unique([file.time_ms for file in files])
                verdicts = _stored_overlaps(box, target, name, times)
                # One file speaks for its scan: channel 13, the small one, unless it is bad.
                while asked := {
                    file.time_ms: file
                    for file in sorted(files, key=lambda file: file.band == INFRARED.name)
                    if file.time_ms not in verdicts and self.is_usable(file.url)
                }:
                    verdicts |= self.inspect(engine, partial(_overlaps, box), [*asked.values()])
                inside.add(file for file in files if verdicts.get(file.time_ms))
        return inside

    def _usable(self, sector: str) -> Iterator[AbiFile]:
        return (file for file in self._files.of(sector) if self.is_usable(file.url))

    def _whole_periods(self, files: Iterator[AbiFile]) -> Iterator[list[AbiFile]]:
        """A slab's worth at a time, never parting one scan or one period of --every."""
        slab: list[AbiFile] = []
        period = selection.period_ms(self._settings)
        for _, together in groupby(files, lambda file: file.time_ms // period):
            slab += together
            if len(slab) >= selection.SLAB_SCENES:
                yield slab
                slab = []
        if slab:
            yield slab

    def _usual_shape(self, sector: str) -> Shape | None:
        """By a vote of the first few good files, so that one stray crop does not set the size."""
        votes: Counter[Shape] = Counter()
        # Where channel 2 would have to be downloaded, it votes only if channel 13 cannot.
        files = (
            file
            for costly in (False, True)
            for file in self._usable(sector)
            if (is_s3(file.url) and file.band != INFRARED.name) == costly and not (costly and votes)
        )
        while votes.total() < SHAPE_VOTES and (file := next(files, None)):
            try:
                votes[read_header(file).shape] += 1
            except BadFilesError as error:
                self.reject(error.files)
        return max(votes, key=lambda shape: (votes[shape], shape), default=None)

    def _others(self) -> str:
        kinds = [f"{kind}: {n:,}" for kind, n in self._passed_over.most_common(KINDS_NAMED)]
        listed = ", ".join(kinds) + ", ..." * (len(self._passed_over) > KINDS_NAMED)
        return f"{counted(self._passed_over.total(), 'file')} of other bands or products ({listed})"


def _overlaps(box: selection.Box, file: AbiFile) -> tuple[int, bool]:
    header = read_header(file)
    place = tuple(header.columns[column.name] for column in POSITION)
    return file.time_ms, selection.overlaps(box, place, header.shape)


def _stored_overlaps(box: selection.Box, store: Store, name: str, times: Array) -> dict[int, bool]:
    if name not in store.manifest.sectors:
        return {}
    index = store.index(name)
    slots, rows = stored_versions(index, times)
    rows = rows[slots != NO_SLOT]
    return {
        time: selection.overlaps(box, tuple(place), index.sector.shape)
        for time, place in zip(rows["time"].tolist(), positions(rows).tolist(), strict=True)
    }
