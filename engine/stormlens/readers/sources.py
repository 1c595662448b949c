"""From the files, folders, globs and URLs that a user names to single files."""

import os
from collections.abc import Iterable, Iterator
from glob import has_magic
from pathlib import Path
from typing import NamedTuple

import fsspec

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
        if any("**" in part and part != "**" for part in source.split("/")):
            raise UsageError(f"{source} is no pattern: ** stands by itself, as in abi/**/*.nc.")
        if "://" not in source.removeprefix("file://"):
            yield from _on_disk(source, wanted)
        elif wanted.takes_zarr and source.rstrip("/").endswith(".zarr"):
            yield Found(f"{source.rstrip('/')}/", True)
        elif not s3.is_s3(source):
            yield from _through_fsspec(source)
        elif not source.endswith("/") and not has_magic(source) and s3.exists(source):
            yield Found(source, True)
        else:
            entries = s3_search.search(source, wanted)
            yield from (Found(url, False, size or 0) for url, size in entries)


def size_of(url: str, listed_bytes: int) -> int:
    if listed_bytes or "://" not in url:
        return listed_bytes or Path(url).stat().st_size
    if s3.is_s3(url):
        return s3.fetch(url, lambda answer: answer.size)
    system, path = fsspec.url_to_fs(url)
    return int(system.size(path) or 0)


def local_pattern(source: PathLike) -> tuple[Path, str]:
    """As much of a path as exists, which is no pattern even with brackets in it; and the rest."""
    path = local_path(source)
    top = next(part for part in (path, *path.parents) if part.exists())
    return top, "/".join(path.parts[len(top.parts) :])


def _on_disk(source: str, wanted: Wanted) -> Iterator[Found]:
    top, pattern = local_pattern(source)
    # fsspec's glob would enter no linked folder.
    if not (matches := sorted(top.glob(pattern)) if pattern else [top]):
        raise _nothing_at(source, pattern)
    for match in matches:
        if match.is_dir():
            yield from (Found(file, False) for file in _walk(match, wanted))
        else:
            yield Found(match.as_posix(), not pattern)


def _through_fsspec(source: str) -> Iterator[Found]:
    try:
        system, path = fsspec.url_to_fs(source)
    except (ValueError, ImportError) as error:
        raise UsageError(f"{source} cannot be opened: {error}") from None
    if not (matches := [path] if system.exists(path) else system.glob(path)):
        raise _nothing_at(source, path)
    for match in matches:
        is_folder = system.isdir(match)
        for file in system.find(match) if is_folder else [match]:
            yield Found(system.unstrip_protocol(file), match == path and not is_folder)


def _nothing_at(source: str, pattern: str) -> NoFilesError:
    return NoFilesError(
        f"{source} {'matches no file' if has_magic(pattern) else 'does not exist'}."
    )


def _walk(top: Path, wanted: Wanted) -> Iterator[str]:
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
            f.url for f in find_files(path, Wanted()) if f.named or f.has_suffix(suffixes)
        )
        if not files:
            raise NoFilesError(f"{source} holds no file that ends in {', '.join(suffixes)}.")
        yield from ((os.path.relpath(file, top), file) for file in files)
