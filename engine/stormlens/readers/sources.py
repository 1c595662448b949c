"""From the files, folders, globs and URLs that a user names to single files."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import has_magic
from pathlib import Path
from typing import BinaryIO, NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stormlens.archive.storage import PathLike
from stormlens.errors import BadFilesError, FileFormatError, SetAside, UsageError

Sources = PathLike | Iterable[PathLike]


class Found(NamedTuple):
    url: str
    named: bool  # by the user, and not merely found in a folder or by a pattern

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def has_suffix(self, suffixes: tuple[str, ...]) -> bool:
        """False for partial downloads, checksums, and the "._" shadows that macOS makes."""
        return self.name.lower().endswith(suffixes) and not self.name.startswith(".")


def as_list(sources: Sources) -> list[str]:
    listed = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not listed or not all(map(os.fspath, listed)):
        raise UsageError("No source was given. Name a file, a folder, a glob or a URL.")
    return [os.fspath(source) for source in listed]


def find_files(sources: Sources) -> Iterator[Found]:
    for source in dict.fromkeys(as_list(sources)):
        yield from _expand(source)


def _expand(source: str) -> Iterator[Found]:
    try:
        system, path = fsspec.url_to_fs(source)
    except (ValueError, ImportError) as error:
        raise UsageError(f"{source} cannot be opened: {error}") from None
    local = isinstance(system, LocalFileSystem)
    matches = system.glob(path) if has_magic(path) and not system.exists(path) else [path]
    if not matches or (matches == [path] and not system.exists(path)):
        raise UsageError(f"{source} {'matches no file' if has_magic(path) else 'does not exist'}.")
    for match in matches:
        is_folder = system.isdir(match)
        files = (_walk(match) if local else system.find(match)) if is_folder else [match]
        for file in files:
            named = match == path and not is_folder
            yield Found(file if local else system.unstrip_protocol(file), named)


def _walk(top: str) -> Iterator[str]:
    """Unlike fsspec's, this walk stats no file, follows links, and fails on a locked folder."""
    seen = set()

    def fail(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(top, onerror=fail, followlinks=True):
        path = Path(folder)
        if path.resolve() in seen or "zarr.json" in names:
            subfolders.clear()
            continue
        seen.add(path.resolve())
        prefix = path.as_posix()
        yield from (f"{prefix}/{name}" for name in sorted(names))


@contextmanager
def opened(url: str) -> Iterator[BinaryIO]:
    """Open an input file. Whatever is wrong with it leaves as a BadFilesError that names it."""
    try:
        if "://" in url:
            system, path = fsspec.url_to_fs(url)
            stream = system.open(path)
        else:
            stream = Path(url).open("rb")  # noqa: SIM115 (closed below)
        with stream:
            if not stream.read(1):
                raise FileFormatError("is empty. Download it again.")
            stream.seek(0)
            yield stream
    except FileFormatError as error:
        raise BadFilesError(SetAside(url, str(error))) from None
    except OSError as error:
        cause = f"cannot be read: {error.strerror or error}."
        raise BadFilesError(SetAside(url, cause)) from None


def cut_short(size: int, expected: int | None = None) -> FileFormatError:
    of = f" of {expected:,}" if expected else ""
    return FileFormatError(f"is cut short ({size:,}{of} bytes). Download it again.")


def damaged(detail: object) -> FileFormatError:
    return FileFormatError(f"is damaged ({detail}). Download it again.")
