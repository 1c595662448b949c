"""Failures that a user can act on. Each message names the thing, the cause and the next step."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

DONE, FAILED, SOME_SET_ASIDE, INTERRUPTED, TERMINATED = 0, 1, 3, 130, 143
_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/@:]*:\S*|[^\s/@]+)@")
_QUERY = re.compile(r"(://[^\s?]*\?)[^\s=/]*=[^\s'\"]*[^\s'\".,]")


def without_secrets(text: str) -> str:
    """The text without the passwords and signatures of any URLs in it."""
    return _USER_AND_PASSWORD.sub("***@", _QUERY.sub(r"\1***", text))


def printable(text: str) -> str:
    """File names are the user's text: their control characters must not steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class StormlensError(Exception):
    """The job could not be done."""

    exit_code = FAILED

    def __str__(self) -> str:
        return without_secrets(super().__str__())


class UsageError(StormlensError, ValueError):
    """The call itself is wrong: a setting, a path or an argument."""

    exit_code = 2


class NoFilesError(UsageError):
    """A source matches nothing. In a job, that is a feed that has stopped."""


class TooManyRulesError(UsageError):
    """More combinations of concepts are frequent than may be gone through."""


class SaliencyStoreError(UsageError):
    """A saliency store was given where one of scenes is needed."""


class StoreBusyError(StormlensError):
    """Another run is writing to the store."""

    exit_code = 75


class DamagedStoreError(StormlensError):
    """Something that a store recorded as written is lost or changed."""

    scenes: tuple[str, str, tuple[int, ...]] | None = None
    """The store, the sector and the times in milliseconds, where pixels are at fault."""


@dataclass(frozen=True)
class SetAside:
    """An input file that cannot be used, and why."""

    url: str
    cause: str
    version: str = ""
    """Of the file as it was read, where the fault lies in its bytes. Else it is tried each run."""

    def __str__(self) -> str:
        return without_secrets(f"{self.url} {self.cause}")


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


class PassingFileError(FileFormatError):
    """A fault that can go away while the file stays as it is."""


class Terminated(BaseException):
    """SIGTERM, as systemd and Slurm send it."""


def explain(error: BaseException) -> tuple[int, str]:
    """The exit code that an error leads to, and one line about it."""
    again = "Run the same command again to finish."
    match error:
        case StormlensError():
            return error.exit_code, str(error)
        case KeyboardInterrupt():
            return INTERRUPTED, f"Interrupted. {again}"
        case Terminated():
            return TERMINATED, f"Terminated. {again}"
        case OSError(filename=str() | Path()):
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            advice = " Make room, and run the same command again." * full
            return FAILED, f"{error.filename}: {error.strerror}.{advice}"
    return FAILED, f"{type(error).__name__}: {error}"
