"""A compressed netCDF-4 variable of any shape and type, read without HDF5 and its global lock."""

import math
from itertools import product
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np

from stormlens.kernels.jit import Array
from stormlens.readers.hdf5_image import DEFLATE, LARGEST_READ_BYTES, SHUFFLE


class ChunkMap(NamedTuple):
    dtype: np.dtype[Any]
    chunk: tuple[int, ...]
    shuffled: bool
    spans: Array
    """Start and size in bytes, over the grid of chunks."""

    def read(self, stream: BinaryIO, wanted: list[range]) -> Array:
        found = np.empty([len(axis) for axis in wanted], self.dtype)
        pairs = list(zip(wanted, self.chunk, strict=True))
        for place in product(*(range(a.start // side, -(-a.stop // side)) for a, side in pairs)):
            source, target = [], []
            for number, (axis, side) in zip(place, pairs, strict=True):
                first, last = max(axis.start, number * side), min(axis.stop, (number + 1) * side)
                source.append(slice(first - number * side, last - number * side))
                target.append(slice(first - axis.start, last - axis.start))
            self._copy(stream, self.spans[place], tuple(source), found[tuple(target)])
        return found

    def _copy(
        self, stream: BinaryIO, span: Array, source: tuple[slice, ...], target: Array
    ) -> None:
        stream.seek(int(span[0]))
        size = math.prod(self.chunk) * self.dtype.itemsize
        content = np.frombuffer(
            imagecodecs.deflate_decode(stream.read(span[1]), out=size), np.uint8
        )
        if not self.shuffled:
            target[...] = content.view(self.dtype).reshape(self.chunk)[source]
            return
        by_byte = target[..., None].view(np.uint8)
        for byte, plane in enumerate(content.reshape(self.dtype.itemsize, *self.chunk)):
            by_byte[..., byte] = plane[source]


def map_chunks(dataset: Any) -> ChunkMap | None:
    """None where HDF5 must read it: uncompressed, with other filters, or partly unwritten."""
    layout = dataset.get_create_plist()
    filters = [layout.get_filter(number)[0] for number in range(layout.get_nfilters())]
    if filters not in ([DEFLATE], [SHUFFLE, DEFLATE]):
        return None
    chunk, stored = layout.get_chunk(), list[Any]()
    grid = [-(-side // step) for side, step in zip(dataset.shape, chunk, strict=True)]
    dataset.chunk_iter(stored.append)
    largest = max([math.prod(chunk) * dataset.dtype.itemsize, *(one.size for one in stored)])
    if len(stored) != math.prod(grid) or largest > LARGEST_READ_BYTES:
        return None
    if any(one.filter_mask for one in stored):
        return None
    spans = np.zeros((*grid, 2), np.int64)
    places = np.array([one.chunk_offset for one in stored]) // chunk
    spans[tuple(places.T)] = [(one.byte_offset, one.size) for one in stored]
    return ChunkMap(dataset.dtype, chunk, SHUFFLE in filters, spans)
