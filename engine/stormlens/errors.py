"""Failures that a user can act on. Each message names the thing, the cause and the next step."""

from dataclasses import dataclass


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


class FileFormatError(Exception):
    """What is wrong with a file, worded to follow its name."""
