"""Where a job's scenes come from, and which files have been set aside on the way."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from stormlens.archive.scenes import Scenes
from stormlens.archive.store import Store
from stormlens.errors import BadFilesError, SetAside, StormlensError
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import log, progress

Item = TypeVar("Item")
Result = TypeVar("Result")


class Inputs(ABC):
    def __init__(self) -> None:
        self.set_aside: dict[str, SetAside] = {}

    @abstractmethod
    def slabs(self, target: Store) -> Iterable[Scenes]:
        """The scenes on offer for `target`, without the files set aside; an error if none."""

    def reject(self, files: Iterable[SetAside]) -> None:
        for file in files:
            self.set_aside.setdefault(file.url, file)

    def report(self) -> None:
        for file in self.set_aside.values():
            log.warning("set aside: %s", file)

    def nothing_usable(self, message: str) -> StormlensError:
        """The error for a run with no input, which names the first bad file if there is one."""
        if self.set_aside:
            first, *others = self.set_aside.values()
            message += f" {first}" + f" {len(others):,} more cannot be used either." * bool(others)
        return StormlensError(message)

    def inspect(
        self, engine: Engine, function: Callable[[Item], Result], files: Sequence[Item]
    ) -> list[Result]:
        """Look into files on the workers, and set the bad ones aside."""
        results = []
        if files:
            with (
                progress("checking", len(files), "files") as advance,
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


def or_bad_files(function: Callable[[Item], Result], item: Item) -> Result | BadFilesError:
    """A bad file must not stop the tasks beside it."""
    try:
        return function(item)
    except BadFilesError as error:
        return BadFilesError(*error.files)  # without the traceback, which holds on to pixels
