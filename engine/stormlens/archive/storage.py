"""Where a store's files lie: in a folder, or under a prefix of an S3 bucket."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from stormlens.errors import DamagedStoreError, StoreBusyError, UsageError

PathLike = str | os.PathLike[str]
Content = bytes | tuple[bytes, ...]  # in parts, where joining them would copy megabytes
LOCK, SCRATCH = ".lock", ".partial"
NOTES = ".stormlens"  # what a store keeps about itself, apart from its Zarr nodes
LARGEST_DOCUMENT_BYTES = 1 << 28


def local_path(path: PathLike) -> Path:
    text = os.fspath(path).removeprefix("file://")
    if "://" in text:
        raise UsageError(
            f"{text} is a URL. Models and reports must be on a file system, and stores there or "
            "on s3://."
        )
    return Path(text).expanduser().absolute()


def read_small_file(path: Path, kind: str, most_bytes: int) -> bytes:
    """Of a file that the user names. `kind` is what it should be, such as "a model"."""
    if not path.is_file():
        raise UsageError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if path.stat().st_size > most_bytes:
        raise UsageError(f"{path} is not {kind}: it is larger than {most_bytes >> 20} MiB.")
    return path.read_bytes()


@dataclass(frozen=True)
class Storage(ABC):
    root: str
    token: str = field(default="", compare=False)
    """Of the run that holds the lock. Only that run's tasks can write, wherever they are."""

    @property
    def identity(self) -> str:
        """The same for every spelling of the place."""
        return self.root

    def place(self, key: str) -> str:
        return f"{self.root}/{key}"

    def is_vacant(self) -> bool:
        return all(name in (LOCK, SCRATCH) for name in self.names(""))

    @abstractmethod
    def get(self, key: str, most_bytes: int = LARGEST_DOCUMENT_BYTES) -> bytes:
        """Raises FileNotFoundError, or DamagedStoreError for a file that is too large."""

    @abstractmethod
    def has(self, key: str) -> bool:
        """Whether there is such a file."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """The files and folders in a folder; none if it does not exist."""

    @abstractmethod
    def put(self, objects: Mapping[str, Content]) -> None:
        """Return once every file is safe. Each appears whole, in no promised order."""

    @abstractmethod
    def mark(self, key: str) -> None:
        """Leave an empty file. This needs no lock, and does nothing without the right to write."""

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """Remove files and whole folders."""

    @abstractmethod
    def locked(self) -> AbstractContextManager[Self]:
        """This storage, writable; or StoreBusyError at once. A vacant one leaves no trace."""

    def _too_large(self, key: str, size: int) -> DamagedStoreError:
        return DamagedStoreError(f"{self.place(key)} has grown to {size:,} bytes")

    def _busy(self, advice: str = "Try again later.") -> StoreBusyError:
        return StoreBusyError(f"Another run is writing to {self.root}. {advice}")
