"""Files on a file system. A write is all or nothing, and survives a crash."""

import io
import os
import shutil
import socket
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import filelock

from stormlens.archive.storage import LARGEST_DOCUMENT_BYTES, LOCK, SCRATCH, Content, Storage
from stormlens.errors import StormlensError

MOST_SYNCED_ALONE, MOST_SYNCED_TOGETHER = 8, 16


def replace_files(files: Mapping[Path, Content], scratch: Path | None = None) -> None:
    """Return once every file is on disk. Each appears whole, in no promised order."""
    folders = {path.parent for path in files}
    for missing in [folder for folder in folders if not folder.is_dir()]:
        folders.update(made.parent for made in (missing, *missing.parents) if not made.is_dir())
        missing.mkdir(parents=True, exist_ok=True)
    partials = {path: (scratch or path.parent) / f".{uuid.uuid4().hex}" for path in files}
    try:
        for path, content in files.items():
            with partials[path].open("wb") as stream:
                stream.writelines([content] if isinstance(content, bytes) else content)
        _sync(partials.values())
        for path, partial in partials.items():
            partial.replace(path)
    except BaseException as error:
        if isinstance(error, OSError):  # a full disk names no file, and a scratch name says nothing
            error.filename = str(path)
        for partial in partials.values():
            partial.unlink(missing_ok=True)
        raise
    _sync(folders)


def _sync(paths: Collection[Path]) -> None:
    if len(paths) <= MOST_SYNCED_ALONE:
        for path in paths:
            _sync_one(path)
        return
    # Side by side, so that one commit of the file system's journal serves many files.
    with ThreadPoolExecutor(MOST_SYNCED_TOGETHER) as pool:
        list(pool.map(_sync_one, paths))


def _sync_one(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@dataclass(frozen=True)
class Disk(Storage):
    @property
    def identity(self) -> str:
        return os.path.realpath(self.root)

    def get(self, key: str, most_bytes: int = LARGEST_DOCUMENT_BYTES) -> bytes:
        with io.FileIO(self.place(key)) as file:  # pathlib and a buffer would hold up readers
            if (size := os.fstat(file.fileno()).st_size) > most_bytes:
                raise self._too_large(key, size)
            return file.readall()

    def has(self, key: str) -> bool:
        return Path(self.root, key).is_file()

    def names(self, folder: str) -> list[str]:
        path = Path(self.root, folder)
        return [entry.name for entry in path.iterdir()] if path.is_dir() else []

    def is_vacant(self) -> bool:
        return not Path(self.root).is_file() and super().is_vacant()

    def put(self, objects: Mapping[str, Content]) -> None:
        # The next run takes this folder away, so a dead run's task can rename nothing into place.
        scratch = Path(self.root, SCRATCH, self.token)
        if not scratch.is_dir():
            raise StormlensError(
                f"{self.root} is not held by this run, as {socket.gethostname()} sees it. Every "
                "worker must reach it by the same path."
            )
        replace_files({Path(self.root, key): value for key, value in objects.items()}, scratch)

    def mark(self, key: str) -> None:
        with suppress(OSError):
            Path(self.root, key).parent.mkdir(parents=True, exist_ok=True)
            Path(self.root, key).touch()

    def delete(self, keys: Iterable[str]) -> None:
        for path in (Path(self.root, key) for key in keys):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)

    @contextmanager
    def locked(self) -> Iterator[Self]:
        root, token = Path(self.root), uuid.uuid4().hex
        made = [folder for folder in (root, *root.parents) if not folder.exists()]
        root.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(root / LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise self._busy() from None
        with lock:
            try:
                _clear(root / SCRATCH)
                (root / SCRATCH / token).mkdir(parents=True)
                yield replace(self, token=token)
            finally:
                _clear(root / SCRATCH)
                if self.is_vacant():
                    self.delete([LOCK])
                    with suppress(OSError):  # a folder that holds something else stays
                        for folder in made:
                            folder.rmdir()


def _clear(scratch: Path) -> None:
    """Renaming stops a task that is still writing there, which could outrun the removal."""
    for entry in list(scratch.glob("*" + "[0-9a-f]" * 32)):  # rsync likes this folder's name too
        with suppress(OSError):
            aside = entry.rename(entry.with_name(uuid.uuid4().hex))
            (shutil.rmtree if aside.is_dir() else os.unlink)(aside)
    with suppress(OSError):
        scratch.rmdir()
