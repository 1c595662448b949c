"""Images from netCDF-4 files, about three times as fast as HDF5 reads them.

HDF5 only says where the chunks lie. libdeflate inflates them, outside h5py's global lock.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from typing import Any, BinaryIO

import h5py
import imagecodecs
import numpy as np

from stormlens.archive.window import Window
from stormlens.errors import FileFormatError
from stormlens.kernels.calibration import place_counts
from stormlens.kernels.jit import Array
from stormlens.readers.sources import cut_short

SIGNATURE = b"\x89HDF\r\n\x1a\n"
DEFLATE, SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
LARGEST_CHUNK_BYTES = 1 << 30
Piece = tuple[int, int, Array]  # top and left within the window, and pixels


@contextmanager
def netcdf(stream: BinaryIO) -> Iterator[h5py.File]:
    try:
        file = h5py.File(stream, "r")
    except (OSError, OverflowError, ValueError) as error:
        raise _why_unopened(stream, str(error)) from None
    try:
        with file:
            yield file
    except (
        OSError,
        KeyError,
        RuntimeError,
        ValueError,
        TypeError,
        IndexError,
        OverflowError,
    ) as error:  # h5py's and libdeflate's ways to say that bytes make no sense
        raise _damaged(str(error)) from None


def _damaged(detail: str) -> FileFormatError:
    return FileFormatError(f"is damaged ({detail.strip(chr(39))}). Download it again.")


def _why_unopened(stream: BinaryIO, message: str) -> FileFormatError:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if not SIGNATURE.startswith(stream.read(len(SIGNATURE))):
        return FileFormatError("is not a netCDF-4 file.")
    stored = re.search(r"stored_eof = (\d+)", message)
    if stored or size < 512:
        return cut_short(size, int(stored[1]) if stored else None)
    return _damaged(message)


def variable(file: h5py.File, name: str) -> Any:
    """A dataset's low-level handle: h5py's own wrappers would double the cost of a header."""
    if not file.id.links.exists(name.encode()):
        raise FileFormatError(f"lacks the variable {name}. Use the file as NOAA issued it.")
    return h5py.h5d.open(file.id, name.encode())


def numbers(dataset: Any) -> Array:
    values = np.empty(dataset.shape, np.float64)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values, h5py.h5t.NATIVE_DOUBLE)
    return values


def number_attribute(owner: Any, name: str, default: float = np.nan) -> float:
    if not h5py.h5a.exists(owner, name.encode()):
        return default
    attribute = h5py.h5a.open(owner, name.encode())
    value = np.empty(attribute.shape, np.float64)
    attribute.read(value, h5py.h5t.NATIVE_DOUBLE)
    return float(value.item())


def text_attribute(owner: Any, name: str) -> str:
    if not h5py.h5a.exists(owner, name.encode()):
        return ""
    attribute = h5py.h5a.open(owner, name.encode())
    value = np.empty(attribute.shape or (), attribute.dtype)
    attribute.read(value)
    text = value.item()
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)


def read_counts(
    dataset: Any, stream: BinaryIO, window: Window, fill: int, sign_flip: int, target: Array
) -> None:
    """Read 16-bit counts into `target`, with the file's fill value as MISSING_COUNT."""
    for top, left, pixels in _pieces(dataset, stream, window):
        place_counts(pixels.view(np.uint16), top, left, fill, sign_flip, target)


def read_flags(dataset: Any, stream: BinaryIO, window: Window) -> Array | None:
    """Read 8-bit flags; None where all are zero, as they nearly always are."""
    flags = None
    for top, left, pixels in _pieces(dataset, stream, window):
        if pixels is not _zeros(pixels.shape):
            flags = np.zeros(window.shape, np.uint8) if flags is None else flags
            piece = Window(top, top + pixels.shape[0], left, left + pixels.shape[1])
            part = piece.overlap(Window.whole(window.shape))
            flags[part.within(Window.whole(window.shape))] = pixels[part.within(piece)]
    return flags


@lru_cache(maxsize=16)
def _zeros(shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(np.uint8(0), shape)


@lru_cache(maxsize=64)
def _inflate_flags(packed: bytes, shape: tuple[int, ...]) -> Array:
    """Most chunks of flags are the same few bytes, so each kind is inflated once."""
    flags = np.empty(shape, np.uint8)
    _inflate(packed, flags)
    return flags if flags.any() else _zeros(shape)


def _inflate(packed: bytes | memoryview, target: Array) -> None:
    if len(imagecodecs.deflate_decode(packed, out=target.reshape(-1).view("u1"))) != target.nbytes:
        raise ValueError("a chunk has the wrong size")


def _pieces(dataset: Any, stream: BinaryIO, window: Window) -> Iterator[Piece]:
    layout, dtype = dataset.get_create_plist(), dataset.dtype
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    stored: list[Any] = []
    if filters in ([DEFLATE], [SHUFFLE, DEFLATE]) and dtype.isnative:
        shape = layout.get_chunk()
        if shape[0] * shape[1] * dtype.itemsize > LARGEST_CHUNK_BYTES:
            raise ValueError("it declares chunks of over 1 GiB")
        dataset.chunk_iter(stored.append)
        stored = [
            chunk
            for chunk in stored
            if window.top - shape[0] < chunk.chunk_offset[0] < window.bottom
            and window.left - shape[1] < chunk.chunk_offset[1] < window.right
            and not chunk.filter_mask
        ]
    if not stored or len({chunk.chunk_offset for chunk in stored}) != window.count_cells(shape):
        yield 0, 0, _read_by_library(dataset, window)
        return
    pixels = np.empty(shape, dtype)
    for _, row in groupby(stored, key=lambda chunk: chunk.chunk_offset[0]):
        for chunk, packed in _fetch(stream, list(row)):
            top, left = chunk.chunk_offset[0] - window.top, chunk.chunk_offset[1] - window.left
            if dtype.itemsize == 1:
                yield top, left, _inflate_flags(bytes(packed), shape)
                continue
            _inflate(packed, pixels)
            if SHUFFLE in filters:
                low, high = pixels.view(np.uint8).reshape(2, *shape)
                pixels = high.astype(np.uint16) << 8 | low
            yield top, left, pixels


def _fetch(stream: BinaryIO, chunks: list[Any]) -> Iterator[tuple[Any, memoryview]]:
    """A row of chunks lies together in the file, so one read gets it and it stays in cache."""
    start = min(chunk.byte_offset for chunk in chunks)
    stop = max(chunk.byte_offset + chunk.size for chunk in chunks)
    if stop - start > LARGEST_CHUNK_BYTES:
        raise ValueError("its list of chunks is broken")
    stream.seek(start)
    content = memoryview(stream.read(stop - start))
    for chunk in chunks:
        yield chunk, content[chunk.byte_offset - start :][: chunk.size]


def _read_by_library(dataset: Any, window: Window) -> Array:
    """Uncompressed files, other filters and unwritten chunks are HDF5's own business."""
    pixels: Array = h5py.Dataset(dataset)[window.top : window.bottom, window.left : window.right]
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
