"""From the files, folders, globs and URLs that a user names to single files."""

import os
from collections.abc import Iterable, Iterator
from glob import has_magic
from pathlib import Path
from typing import NamedTuple

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stormlens.archive import s3
from stormlens.archive.storage import PathLike, local_path
from stormlens.errors import NoFilesError, UsageError
from stormlens.readers import s3_search
from stormlens.readers.noaa_folders import Wanted

Sources = PathLike | Iterable[PathLike]


class Found(NamedTuple):
    url: str
    named: bool  # by the user, and not merely found in a folder or by a pattern
    listed_bytes: int = 0  # where the listing gave its size

    @property
    def name(self) -> str:
        return self.url[self.url.rfind("/", 0, -1) + 1 :]

    def has_suffix(self, suffixes: tuple[str, ...]) -> bool:
        """False for partial downloads, checksums, and the "._" shadows that macOS makes."""
        return self.name.lower().endswith(suffixes) and not self.name.startswith(".")


def as_list(sources: Sources) -> list[str]:
    listed = [sources] if isinstance(sources, str | os.PathLike) else list(sources)
    if not listed or not all(map(os.fspath, listed)):
        raise UsageError("No source was given. Name a file, a folder, a glob or a URL.")
    return [os.fspath(source) for source in listed]


def first_few(sources: list[str]) -> str:
    """For a message."""
    return ", ".join(sources[:3]) + ", ..." * (len(sources) > 3)


def find_files(sources: Sources, wanted: Wanted) -> Iterator[Found]:
    for source in dict.fromkeys(as_list(sources)):
        if wanted.takes_zarr and "://" in source and source.rstrip("/").endswith(".zarr"):
            yield Found(f"{source.rstrip('/')}/", True)
        elif not s3.is_s3(source):
            yield from _expand(source, wanted)
        elif not source.endswith("/") and not has_magic(source) and s3.exists(source):
            yield Found(source, True)
        else:
            entries = s3_search.search(source, wanted)
            yield from (Found(url, False, size or 0) for url, size in entries)


def size_of(url: str, listed_bytes: int) -> int:
    if listed_bytes:
        return listed_bytes
    if s3.is_s3(url):
        return s3.fetch(url, lambda answer: answer.size)
    system, path = fsspec.url_to_fs(url)
    return int(system.size(path) or 0)


def _expand(source: str, wanted: Wanted) -> Iterator[Found]:
    try:
        system, path = fsspec.url_to_fs(source)
    except (ValueError, ImportError) as error:
        raise UsageError(f"{source} cannot be opened: {error}") from None
    local = isinstance(system, LocalFileSystem)
    matches = system.glob(path) if has_magic(path) and not system.exists(path) else [path]
    if not matches or (matches == [path] and not system.exists(path)):
        fault = "matches no file" if has_magic(path) else "does not exist"
        raise NoFilesError(f"{source} {fault}.")
    for match in matches:
        is_folder = system.isdir(match)
        files = (_walk(match, wanted) if local else system.find(match)) if is_folder else [match]
        for file in files:
            named = match == path and not is_folder
            yield Found(file if local else system.unstrip_protocol(file), named)


def _walk(top: str, wanted: Wanted) -> Iterator[str]:
    """Unlike fsspec's, this walk stats no file, follows links, and fails on a locked folder."""
    seen = set()

    def fail(error: OSError) -> None:
        raise error

    for folder, subfolders, names in os.walk(top, onerror=fail, followlinks=True):
        path = Path(folder)
        if (is_zarr := bool({"zarr.json", ".zgroup"} & set(names))) or path.resolve() in seen:
            subfolders.clear()
            yield from [f"{path.as_posix()}/"] * (is_zarr and wanted.takes_zarr)
            continue
        seen.add(path.resolve())
        prefix = path.as_posix()
        subfolders[:] = [name for name in subfolders if wanted.admits(f"{prefix}/{name}")]
        yield from (f"{prefix}/{name}" for name in sorted(names))


def find_local(sources: Sources, suffixes: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each file's name below its source's folder, and its path. A named file may end in any way."""
    for source in as_list(sources):
        path = local_path(source)
        top = next(folder for folder in (path, *path.parents) if folder.is_dir())
        files = sorted(
            f.url for f in _expand(str(path), Wanted()) if f.named or f.has_suffix(suffixes)
        )
        if not files:
            raise NoFilesError(f"{source} holds no file that ends in {', '.join(suffixes)}.")
        yield from ((os.path.relpath(file, top), file) for file in files)
