"""An image from its deflated chunks, in one call that never needs the GIL.

Asking for the GIL back after each of a scene's 68 chunks would stall a thread whenever another
reads a header, so the kernel calls the libdeflate inside imagecodecs itself.
"""

import ctypes
from typing import Any

import numpy as np
from imagecodecs import _deflate

from stormlens.kernels.calibration import MISSING_COUNT
from stormlens.kernels.jit import Array, kernel

_library = ctypes.CDLL(_deflate.__file__)
_Pointer, _Size = ctypes.c_void_p, ctypes.c_size_t
_create = ctypes.CFUNCTYPE(_Pointer)(("libdeflate_alloc_decompressor", _library))
_destroy = ctypes.CFUNCTYPE(None, _Pointer)(("libdeflate_free_decompressor", _library))
_decompress = ctypes.CFUNCTYPE(ctypes.c_int, _Size, _Pointer, _Size, _Pointer, _Size, _Size)(
    ("libdeflate_zlib_decompress", _library)
)
NO_FILL = -1


@kernel
def place(chunk: Array, top: int, left: int, fill: int, sign_flip: int, target: Array) -> None:
    """Copy the part of `chunk` that falls on `target`, with its corner at (top, left).

    The file's own fill value becomes MISSING_COUNT in the same pass, while the chunk is in cache.
    """
    first, last = max(left, 0), min(left + chunk.shape[1], target.shape[1])
    for row in range(max(top, 0), min(top + chunk.shape[0], target.shape[0])):
        source, placed = chunk[row - top, first - left : last - left], target[row, first:last]
        for column in range(source.size):
            count = source[column]
            missing = np.int32(count) == np.int32(fill)
            placed[column] = MISSING_COUNT if missing else np.uint16(count ^ sign_flip)


def inflate_image(
    content: Array,
    chunks: Array,
    chunk_shape: tuple[int, int],
    shuffled: bool,
    fill: int,
    sign_flip: int,
    target: Array,
) -> None:
    """Fill `target` from `chunks`, whose rows are top, left, start in `content`, and size."""
    if (chunks[:, 2:] < 0).any() or (chunks[:, 2] + chunks[:, 3] > content.size).any():
        raise ValueError("a chunk lies beyond the end of the file")
    scratch = np.empty((2, *chunk_shape), target.dtype)
    state = _create()
    if not state:
        raise MemoryError
    try:
        unshuffle = shuffled and target.itemsize == 2
        arguments = content, chunks, scratch, unshuffle, fill, sign_flip, target
        if not _inflate_all(_decompress, state, *arguments):
            raise ValueError("a chunk fails to inflate")
    finally:
        _destroy(state)


@kernel
def _inflate_all(
    decompress: Any,
    state: int,
    content: Array,
    chunks: Array,
    scratch: Array,
    unshuffle: bool,
    fill: int,
    sign_flip: int,
    target: Array,
) -> bool:
    pixels, inflated = scratch[0], scratch[1] if unshuffle else scratch[0]
    for number in range(len(chunks)):
        top, left, start, size = chunks[number]
        # With no place for the actual size, libdeflate insists on exactly the expected one.
        if decompress(state, content[start:].ctypes, size, inflated.ctypes, inflated.nbytes, 0):
            return False
        if unshuffle:
            values, planes = pixels.reshape(-1), inflated.reshape(-1).view(np.uint8)
            low, high = planes[: values.size], planes[values.size :]
            for pixel in range(values.size):
                values[pixel] = low[pixel] | high[pixel] << 8
        place(pixels, top, left, fill, sign_flip, target)
    return True
