"""Failures that a user can act on. Each message names the thing, the cause and the next step."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self


class StormlensError(Exception):
    """The job could not be done."""

    exit_code = 1


class UsageError(StormlensError, ValueError):
    """The call itself is wrong: a setting, a path or an argument."""

    exit_code = 2


class StoreBusyError(StormlensError):
    """Another run is writing to the store."""

    exit_code = 75


class DamagedStoreError(StormlensError):
    """Something that a store recorded as written is lost or changed."""


@dataclass(frozen=True)
class SetAside:
    """An input file that cannot be used, and why."""

    url: str
    cause: str

    def __str__(self) -> str:
        return f"{self.url} {self.cause}"


class BadFilesError(StormlensError):
    """Raised by a task whose inputs are unusable; the runtime goes on without them."""

    def __init__(self, *files: SetAside) -> None:
        super().__init__(*files)
        self.files = files

    def __str__(self) -> str:
        return " ".join(map(str, self.files))


class BadFiles:
    """Gathers all of a batch's bad files, so that the batch is planned again only once."""

    def __enter__(self) -> Self:
        self._files: list[SetAside] = []
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._files and kind is None:
            raise BadFilesError(*self._files)

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except BadFilesError as error:
            self._files += error.files


class FileFormatError(Exception):
    """What is wrong with a file, worded to follow its name."""
