"""Opening one input file, wherever it lies, and naming what is wrong with it."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO, cast

import fsspec

from stormlens.archive import s3
from stormlens.errors import BadFilesError, FileFormatError, PassingFileError, SetAside

LARGEST_DOWNLOAD_BYTES = 1 << 31
LARGEST_IN_MEMORY_BYTES = 1 << 25
_kept: ContextVar[tuple[ExitStack, dict[str, tuple[BinaryIO, str]]]] = ContextVar("downloads")


@contextmanager
def opened(url: str) -> Iterator[BinaryIO]:
    """Whatever is wrong with the file leaves as a BadFilesError. An S3 outage is not its fault."""
    version = ""
    try:
        with ExitStack() as stack:
            stream, version = _open(url, stack)
            stream.seek(0)
            if not stream.read(1):
                raise FileFormatError("is empty. Download it again.")
            stream.seek(0)
            yield stream
    except FileFormatError as error:
        lasting = not isinstance(error, PassingFileError)
        raise BadFilesError(SetAside(url, str(error), version * lasting)) from None
    except OSError as error:
        cause = f"cannot be read: {error.strerror or error}."
        raise BadFilesError(SetAside(url, cause)) from None


@contextmanager
def keeping_downloads() -> Iterator[None]:
    """Within the block, this thread downloads a file once, however many tiles it reads of it."""
    with ExitStack() as stack:
        stack.callback(_kept.reset, _kept.set((stack, {})))
        yield


def version_of(url: str) -> str | None:
    """Differs from what `opened` saw once the file has changed. None if that cannot be told."""
    try:
        if s3.is_s3(url):
            return None if url.endswith("/") else s3.version(url)
        versions = [_local_version(status) for status in _statuses(url)]
    except OSError:
        return None
    return versions[0] if len(versions) == 1 else f"{zlib.crc32(repr(versions).encode()):x}"


def modified_ms(url: str) -> int:
    """0 where that is not known."""
    try:
        return max(status.st_mtime_ns for status in _statuses(url)) // 1_000_000
    except OSError:
        return 0


def _statuses(url: str) -> list[os.stat_result]:
    """Of a file, or of a folder and all in it."""
    inside = sorted(Path(url).rglob("*")) if url.endswith("/") else []
    return [path.stat() for path in (Path(url), *inside)]


def _open(url: str, stack: ExitStack) -> tuple[BinaryIO, str]:
    if s3.is_s3(url):
        # Whole: HDF5 would ask for hundreds of small ranges, one after another, under its lock.
        stack, downloads = _kept.get((stack, {}))
        if url not in downloads:
            copy = stack.enter_context(tempfile.SpooledTemporaryFile(LARGEST_IN_MEMORY_BYTES))  # noqa: SIM115
            downloads[url] = cast(BinaryIO, copy), s3.download(url, copy, LARGEST_DOWNLOAD_BYTES)
        return downloads[url]
    if "://" in url:
        system, path = fsspec.url_to_fs(url)
        return stack.enter_context(system.open(path)), ""
    stream = stack.enter_context(Path(url).open("rb"))  # noqa: SIM115
    return stream, _local_version(os.fstat(stream.fileno()))


def _local_version(status: os.stat_result) -> str:
    """With the change time, as a new download may well keep the size and modification time."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def cut_short(size: int, expected: int | None = None) -> FileFormatError:
    of = f" of {expected:,}" if expected else ""
    return FileFormatError(f"is cut short ({size:,}{of} bytes). Download it again.")


def damaged(detail: object) -> FileFormatError:
    return FileFormatError(f"is damaged ({detail}). Download it again.")
