"""The only code that touches a store's files. A write is all or nothing, and survives a crash."""

import io
import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from stormlens.errors import UsageError

PathLike = str | os.PathLike[str]
Content = bytes | tuple[bytes, ...]  # in parts, where joining them would copy megabytes
SCRATCH = ".partial"


def local_path(path: PathLike) -> Path:
    text = os.fspath(path).removeprefix("file://")
    if "://" in text:
        raise UsageError(f"{text} is a URL. Stores, models and reports must be on a file system.")
    return Path(text).expanduser().absolute()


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
        if isinstance(error, OSError) and not error.filename:  # as from a full disk
            error.filename = str(path)
        for partial in partials.values():
            partial.unlink(missing_ok=True)
        raise
    _sync(folders)


def _sync(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class Storage:
    root: Path

    def get(self, key: str) -> bytes:
        with io.FileIO(f"{self.root}/{key}") as file:  # pathlib and a buffer would hold up readers
            return file.readall()

    def put(self, objects: Mapping[str, Content]) -> None:
        replace_files(
            {self.root / key: value for key, value in objects.items()}, self.root / SCRATCH
        )
