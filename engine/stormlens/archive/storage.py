"""The only code that touches a store's files. A write is all or nothing, and survives a crash."""

import os
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from stormlens.errors import UsageError

PathLike = str | os.PathLike[str]
SCRATCH = ".partial"


def local_path(path: PathLike) -> Path:
    text = os.fspath(path).removeprefix("file://")
    if "://" in text:
        raise UsageError(f"{text} is a URL. Stores, models and reports must be on a file system.")
    return Path(text).expanduser().absolute()


def replace_file(path: Path, content: bytes, scratch: Path | None = None) -> None:
    partial = (scratch or path.parent) / f".{uuid.uuid4().hex}"
    try:
        with partial.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def _sync_folders(folders: Iterable[Path]) -> None:
    if os.name != "posix":  # Windows cannot open a folder
        return
    for folder in folders:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class Storage:
    root: Path

    def get(self, key: str) -> bytes:
        return (self.root / key).read_bytes()

    def put(self, objects: Mapping[str, bytes]) -> None:
        """Return once every object is on disk. Each appears whole, in no promised order."""
        changed: set[Path] = set()
        for key, content in objects.items():
            path = self.root / key
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
                changed.update(self.root / folder for folder in Path(key).parents)
            replace_file(path, content, self.root / SCRATCH)
            changed.add(path.parent)
        _sync_folders(changed)
