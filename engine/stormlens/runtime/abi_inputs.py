"""The scenes in a user's pile of ABI files. Names do the planning, so that few files are opened."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

from stormlens.archive.describe import counted
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import POSITION
from stormlens.archive.store import Store
from stormlens.archive.window import Shape
from stormlens.errors import BadFilesError
from stormlens.readers.abi import identify_by_content, read_header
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
        self._where = ", ".join(as_list(sources)[:3]) + ", ..." * (len(as_list(sources)) > 3)
        self._passed_over: Counter[str] = Counter()
        start, end = selection.time_window(settings)
        files = [
            file
            for file in self._identify(sources, engine)
            if start <= file.time_ms < end and settings.sector in (None, file.sector)
        ]
        if settings.bbox:
            inside = self.inspect(engine, partial(_if_overlapping, settings.bbox), files)
            files = [file for file in inside if file]
        self._files: dict[str, list[AbiFile]] = defaultdict(list)
        for file in sorted(files):
            self._files[file.sector].append(file)

    def sectors(self, target: Store) -> Sequence[Scenes]:
        sectors = []
        for name, files in self._files.items():
            stored = target.manifest.sectors.get(name)
            shape = stored.shape if stored else self._usual_shape(files)
            usable = [file for file in files if file.url not in self.set_aside]
            if shape and usable:
                sectors.append(selection.thin(pair_bands(name, shape, usable), self._settings))
        if not sectors:
            others = f" It has {self._others()}." if self._passed_over else ""
            raise self.nothing_usable(
                f"{self._where} has no ABI file of channel 2 or 13"
                f"{selection.describe(self._settings)}.{others}"
            )
        return sectors

    def report(self) -> None:
        if self._passed_over:
            log.info("passed over %s", self._others())
        super().report()

    def _identify(self, sources: Sources, engine: Engine) -> list[AbiFile]:
        identities: list[AbiFile | str] = []
        unknown = []
        for found in find_files(sources):
            if not found.named and not found.has_suffix(SUFFIXES):
                identities.append("not netCDF")
            elif identity := identify(found.name, found.url):
                identities.append(identity)
            else:
                unknown.append(found.url)
        identities += self.inspect(engine, identify_by_content, unknown)
        self._passed_over.update(other for other in identities if isinstance(other, str))
        return [file for file in identities if isinstance(file, AbiFile)]

    def _usual_shape(self, files: list[AbiFile]) -> Shape | None:
        """By a vote of the first few good files, so that one stray crop does not set the size."""
        votes: Counter[Shape] = Counter()
        for file in files:
            if votes.total() == SHAPE_VOTES:
                break
            if file.url not in self.set_aside:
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
