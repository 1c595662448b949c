"""Opening netCDF-4 files, and reading their small variables and attributes."""

import errno
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import h5py
import numpy as np

from stormlens.errors import FileFormatError, PassingFileError
from stormlens.kernels.jit import Array
from stormlens.readers.opening import cut_short, damaged

# The ways in which h5py and libdeflate say that bytes make no sense.
GARBLED = (OSError, LookupError, RuntimeError, ValueError, TypeError, OverflowError)
SIGNATURE = b"\x89HDF\r\n\x1a\n"
# h5py locks each call. Two threads in headers would then trade that lock hundreds of times a file.
_ONE_FILE_AT_A_TIME = threading.Lock()


@contextmanager
def netcdf(url: str, stream: BinaryIO) -> Iterator[h5py.File]:
    with _ONE_FILE_AT_A_TIME:
        try:
            # HDF5 reads a local file a third faster by itself than through Python.
            file = h5py.File(stream if "://" in url else url, "r")
        except BlockingIOError:
            raise PassingFileError("is being written by another program.") from None
        except GARBLED as error:
            if _is_the_system(error):
                raise
            raise _why_unopened(stream, str(error)) from None
        with naming_damage(), file:
            yield file


@contextmanager
def naming_damage() -> Iterator[None]:
    try:
        yield
    except GARBLED as error:
        if _is_the_system(error):
            raise
        raise damaged(error) from None


def _is_the_system(error: Exception) -> bool:
    """A disk or a mount that fails says nothing about the file's bytes."""
    return isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)


def _why_unopened(stream: BinaryIO, message: str) -> FileFormatError:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if not SIGNATURE.startswith(stream.read(len(SIGNATURE))):
        return FileFormatError(
            'is not a netCDF-4 file. Download it again, or save it with format="NETCDF4".'
        )
    stored = re.search(r"stored_eof = (\d+)", message)
    if stored or size < 512:
        return cut_short(size, int(stored[1]) if stored else None)
    return damaged(message)


def variable(file: h5py.File, name: str) -> Any:
    """A dataset's low-level handle: h5py's own wrappers would double the cost of a header."""
    try:
        return h5py.h5d.open(file.id, name.encode())
    except KeyError:
        if name in file:
            raise
        raise FileFormatError(f"lacks the variable {name}. Use it as NOAA issued it.") from None


def numbers(dataset: Any) -> Array:
    values = np.empty(dataset.shape, np.float64)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values, h5py.h5t.NATIVE_DOUBLE)
    return values


def _attribute(owner: Any, name: str) -> Any:
    try:
        return h5py.h5a.open(owner, name.encode())
    except KeyError:
        if h5py.h5a.exists(owner, name.encode()):  # there, but damaged
            raise
        return None


def number_attribute(owner: Any, name: str, default: float = np.nan) -> float:
    if (attribute := _attribute(owner, name)) is None:
        return default
    value = np.empty(attribute.shape, np.float64)
    attribute.read(value, h5py.h5t.NATIVE_DOUBLE)
    return float(value.item())


def text_attribute(owner: Any, name: str) -> str:
    if (attribute := _attribute(owner, name)) is None:
        return ""
    value = np.empty(attribute.shape, attribute.dtype)
    attribute.read(value)
    text = value.item()
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)
