"""Images of netCDF-4 files.

HDF5 only says where the chunks lie. libdeflate inflates them, at over twice zlib's speed and
outside h5py's global lock.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO

import h5py
import imagecodecs
import numpy as np

from stormlens.archive.window import Window
from stormlens.kernels.inflate import NO_FILL, inflate_image, place
from stormlens.kernels.jit import Array

DEFLATE, SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
LARGEST_READ_BYTES = 1 << 30
SMALLEST_GAP_BYTES = 1 << 17  # anything less is read, not skipped


@dataclass(frozen=True)
class PackedImage:
    """Where a window's chunks lie in the file."""

    spans: Array  # start and size in bytes, and top and left in the window; by start
    shape: tuple[int, int]
    chunk_shape: tuple[int, int]
    shuffled: bool

    def read_counts(self, stream: BinaryIO, fill: int, sign_flip: int, target: Array) -> None:
        inflate_image(
            *self._fetch(stream), self.chunk_shape, self.shuffled, fill, sign_flip, target
        )

    def read_flags(self, stream: BinaryIO) -> Array | None:
        """None where every chunk is zero, as it nearly always is."""
        content, chunks = self._fetch(stream)
        kinds = {content.data[at : at + size].tobytes() for at, size in chunks[:, 2:].tolist()}
        if all(_is_zero(kind, math.prod(self.chunk_shape)) for kind in kinds):
            return None
        flags = np.empty(self.shape, np.uint8)
        inflate_image(content, chunks, self.chunk_shape, self.shuffled, NO_FILL, 0, flags)
        return flags

    def _fetch(self, stream: BinaryIO) -> tuple[Array, Array]:
        starts, sizes, tops, lefts = self.spans.T
        content, places = _read_ranges(stream, starts, starts + sizes)
        return content, np.column_stack([tops, lefts, places, sizes])


@dataclass(frozen=True)
class PlainImage:
    """A window that HDF5 read itself: uncompressed, with other filters, or partly unwritten."""

    pixels: Array

    def read_counts(self, stream: BinaryIO, fill: int, sign_flip: int, target: Array) -> None:
        place(self.pixels.view(np.uint16), 0, 0, fill, sign_flip, target)

    def read_flags(self, stream: BinaryIO) -> Array | None:
        return self.pixels.view(np.uint8)


def locate(dataset: Any, window: Window) -> PackedImage | PlainImage:
    """All that needs HDF5, so that the file can be closed before the pixels are read."""
    layout, dtype = dataset.get_create_plist(), dataset.dtype
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    if filters in ([DEFLATE], [SHUFFLE, DEFLATE]) and dtype.isnative:
        chunk_shape = layout.get_chunk()
        if math.prod(chunk_shape) * dtype.itemsize > LARGEST_READ_BYTES:
            raise ValueError("it declares chunks of over 1 GiB")
        spans = _spans(dataset, window, *chunk_shape)
        if len({span[2:] for span in spans}) == window.count_cells(chunk_shape):
            return PackedImage(np.array(spans), window.shape, chunk_shape, SHUFFLE in filters)
    pixels = h5py.Dataset(dataset)[window.top : window.bottom, window.left : window.right]
    return PlainImage(pixels.astype(dtype.newbyteorder("="), copy=False))


def _spans(dataset: Any, window: Window, height: int, width: int) -> list[tuple[int, ...]]:
    stored: list[Any] = []
    dataset.chunk_iter(stored.append)
    first_row, bottom, first_column, right = window
    return sorted(
        (start, size, top - first_row, left - first_column)
        for (top, left), skipped_filters, start, size in stored
        if first_row - height < top < bottom
        and first_column - width < left < right
        and not (skipped_filters or top % height or left % width)
    )


@lru_cache(maxsize=64)
def _is_zero(packed: bytes, size: int) -> bool:
    return bool(imagecodecs.deflate_decode(packed, out=size) == bytes(size))


def _read_ranges(stream: BinaryIO, starts: Array, stops: Array) -> tuple[Array, Array]:
    """Read sorted byte ranges in few requests. Returns the bytes, and where each range starts."""
    gaps = np.append(starts[0], starts[1:] - stops[:-1])
    gaps[1:][gaps[1:] < SMALLEST_GAP_BYTES] = 0
    places = starts - gaps.cumsum()
    total = places[-1] + stops[-1] - starts[-1]
    if not 0 < total <= LARGEST_READ_BYTES:
        raise ValueError("its list of chunks is broken")
    content, firsts = np.empty(total, np.uint8), np.flatnonzero(gaps)
    for first, part in zip(firsts, np.split(content, places[firsts[1:]]), strict=True):
        stream.seek(int(starts[first]))
        if stream.readinto(part) != part.size:  # type: ignore[attr-defined]
            raise ValueError("a chunk lies beyond the end of the file")
    return content, places
