"""The scenes in a user's pile of ABI files. Names do the planning, so that few files are opened."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby, islice

from stormlens.archive.describe import counted
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import POSITION
from stormlens.archive.store import Store
from stormlens.archive.window import Shape
from stormlens.errors import BadFilesError
from stormlens.readers.abi import identify_by_content, read_header
from stormlens.readers.abi_list import FileList
from stormlens.readers.abi_names import AbiFile, identify
from stormlens.readers.abi_scenes import pair_bands
from stormlens.readers.sources import Sources, as_list, find_files
from stormlens.runtime import selection
from stormlens.runtime.engine import Engine
from stormlens.runtime.inputs import Inputs
from stormlens.runtime.progress import log
from stormlens.settings import Run

SUFFIXES = (".nc", ".nc4", ".netcdf", ".h5")
KINDS_NAMED = 6
SHAPE_VOTES = 5


class AbiInputs(Inputs):
    def __init__(self, sources: Sources, settings: Run, engine: Engine) -> None:
        super().__init__()
        self._settings = settings
        sources = as_list(sources)
        self._where = ", ".join(sources[:3]) + ", ..." * (len(sources) > 3)
        self._passed_over: Counter[str] = Counter()
        self._shapes: dict[str, Shape | None] = {}
        self._files = FileList()
        start, end = selection.time_window(settings)
        files = (
            file
            for file in self._identify(sources, engine)
            if start <= file.time_ms < end and settings.sector in (None, file.sector)
        )
        while some := list(islice(files, selection.SLAB_SCENES)):
            if settings.bbox:
                inside = self.inspect(engine, partial(_if_overlapping, settings.bbox), some)
                some = [file for file in inside if file]
            self._files.add(some)

    def slabs(self, target: Store) -> Iterator[Scenes]:
        found = False
        for name in self._files.sectors():
            if name not in self._shapes:
                stored = target.manifest.sectors.get(name)
                self._shapes[name] = (
                    stored.shape if stored else self._usual_shape(self._usable(name))
                )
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

    def _identify(self, sources: Sources, engine: Engine) -> Iterator[AbiFile]:
        def identities() -> Iterator[AbiFile | str]:
            renamed = []
            for found in find_files(sources):
                if not found.named and not found.has_suffix(SUFFIXES):
                    yield "not netCDF"
                elif identity := identify(found.name, found.url):
                    yield identity
                else:
                    renamed.append(found.url)
            yield from self.inspect(engine, identify_by_content, renamed)

        for identity in identities():
            if isinstance(identity, str):
                self._passed_over[identity] += 1
            else:
                yield identity

    def _usable(self, sector: str) -> Iterator[AbiFile]:
        return (file for file in self._files.of(sector) if file.url not in self.set_aside)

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

    def _usual_shape(self, files: Iterator[AbiFile]) -> Shape | None:
        """By a vote of the first few good files, so that one stray crop does not set the size."""
        votes: Counter[Shape] = Counter()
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


def _if_overlapping(box: selection.Box, file: AbiFile) -> AbiFile | None:
    header = read_header(file)
    place = tuple(header.columns[column.name] for column in POSITION)
    return file if selection.overlaps(box, place, header.shape) else None
