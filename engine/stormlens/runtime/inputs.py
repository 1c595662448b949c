"""Where a job's scenes come from, and which files have been set aside on the way."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from stormlens.archive.bad_files import as_remembered, remember_files, remembered_files
from stormlens.archive.describe import counted
from stormlens.archive.scenes import Scenes
from stormlens.archive.storage import Storage
from stormlens.archive.store import Store
from stormlens.errors import BadFilesError, SetAside, StormlensError, without_secrets
from stormlens.readers.opening import version_of
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import log, progress


class Inputs(ABC):
    def __init__(self, target: Storage | None = None) -> None:
        """`target` is the store that remembers bad files from run to run."""
        self.set_aside: dict[str, SetAside] = {}
        self._known, self._trusted = remembered_files(target) if target else ({}, True)
        self._tried_again: set[str] = set()

    @abstractmethod
    def slabs(self, target: Store) -> Iterable[Scenes]:
        """The scenes on offer for `target`, without the files set aside; an error if none."""

    def reject(self, files: Iterable[SetAside]) -> None:
        for file in files:
            self.set_aside.setdefault(file.url, file)

    def is_usable(self, url: str) -> bool:
        """False for a file that this run found bad, or an earlier one, unless it has changed."""
        if self._known and url not in self.set_aside:
            known = self._known.get(without_secrets(url) if "://" in url else url)
            if known and known.url not in self._tried_again:
                if self._trusted and known.version == version_of(url):
                    self.reject([replace(known, url=url)])
                else:
                    self._tried_again.add(known.url)
        return url not in self.set_aside

    def newly_set_aside(self) -> tuple[SetAside, ...]:
        files = map(as_remembered, self.set_aside.values())
        return tuple(
            file
            for file in files
            if self._known.get(file.url) not in (file, replace(file, version=""))
        )

    def remember(self, target: Storage) -> None:
        files = {url: file for url, file in self._known.items() if url not in self._tried_again}
        if not self._trusted:  # another command's files still await this release's verdict
            files = {url: replace(file, version="") for url, file in files.items()}
        files |= {file.url: file for file in map(as_remembered, self.set_aside.values())}
        if files != self._known or not self._trusted:
            remember_files(target, files.values())

    def report(self) -> None:
        new = self.newly_set_aside()
        for file in new:
            log.warning("set aside: %s", file)
        if earlier := len(self.set_aside) - len(new):
            files = counted(earlier, "file")
            log.info("%s still set aside, as `stormlens info` lists", files)

    def nothing_usable(self, message: str) -> StormlensError:
        """The error for a run with no input, which names the first bad file if there is one."""
        if self.set_aside:
            first, *others = self.set_aside.values()
            message += f" {first}" + f" {len(others):,} more cannot be used either." * bool(others)
        return StormlensError(message)

    def inspect[Item, Result](
        self,
        engine: Engine,
        function: Callable[[Item], Result],
        files: Sequence[Item],
        unit: str = "files",
    ) -> list[Result]:
        """Look into files on the workers, and set the bad ones aside."""
        results = []
        if files:
            with (
                progress("checking", len(files), unit) as advance,
                engine.map(partial(or_bad_files, function), files) as answers,
            ):
                for result in answers:
                    if isinstance(result, BadFilesError):
                        self.reject(result.files)
                    else:
                        results.append(result)
                        advance(1)
        return results


class FixedInputs(Inputs):
    """Scenes that cannot turn out to be bad files."""

    def __init__(self, slabs: Iterable[Scenes]) -> None:
        super().__init__()
        self._slabs = slabs

    def slabs(self, target: Store) -> Iterable[Scenes]:
        return self._slabs


def or_bad_files[Item, Result](
    function: Callable[[Item], Result], item: Item
) -> Result | BadFilesError:
    """A bad file must not stop the tasks beside it."""
    try:
        return function(item)
    except BadFilesError as error:
        return BadFilesError(*error.files)  # without the traceback, which holds on to pixels
