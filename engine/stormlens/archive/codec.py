"""One Zarr chunk to bytes and back: bytes, Blosc LZ4, CRC-32C.

Chunks bypass zarr-python, which reads a lost chunk as fill values, does not sync what it writes,
and copies each chunk several times on one event loop.
"""

from typing import Any

import google_crc32c
import imagecodecs
import numpy as np

from stormlens.archive.storage import Content, Storage
from stormlens.errors import DamagedStoreError
from stormlens.kernels.jit import Array

LEVEL = 5
BLOCK_BYTES = 1 << 16  # stays in cache between shuffling and compressing
SHUFFLES = ("noshuffle", "shuffle", "bitshuffle")
LARGEST_CHUNK_BYTES = 1 << 31  # Blosc's own limit
MOST_OVERHEAD_BYTES = 1024
INTACT = 0x48674BC7  # the CRC-32C of any bytes followed by their own CRC-32C


def codec_metadata(dtype: str, shuffle: str) -> list[dict[str, Any]]:
    blosc = {"cname": "lz4", "clevel": LEVEL, "shuffle": shuffle, "blocksize": BLOCK_BYTES}
    return [
        {"name": "bytes", "configuration": {"endian": "little"}},
        {"name": "blosc", "configuration": {**blosc, "typesize": np.dtype(dtype).itemsize}},
        {"name": "crc32c"},
    ]


def encode(chunk: Array, shuffle: str) -> Content:
    packed = bytes(
        imagecodecs.blosc_encode(
            chunk,
            LEVEL,
            compressor="lz4",
            shuffle=SHUFFLES.index(shuffle),
            blocksize=BLOCK_BYTES,
            numthreads=1,
        )
    )
    return packed, int(google_crc32c.value(packed)).to_bytes(4, "little")


def load(storage: Storage, key: str, chunk: Array) -> None:
    """Fill the contiguous array `chunk` from the store."""
    try:
        content = storage.get(key, chunk.nbytes + MOST_OVERHEAD_BYTES)
    except FileNotFoundError:
        raise DamagedStoreError(f"{storage.place(key)} is lost") from None
    declared_size = int.from_bytes(content[4:8], "little")
    if google_crc32c.value(content) != INTACT or declared_size != chunk.nbytes:
        raise DamagedStoreError(f"{storage.place(key)} is damaged")
    target = chunk.reshape(-1).view(np.uint8)
    # Blosc 2 reads Blosc 1's chunks, and undoes their shuffle faster.
    imagecodecs.blosc2_decode(memoryview(content)[:-4], numthreads=1, out=target)


def checksum(scene: Array, seed: int) -> int:
    """The CRC-32 of one scene's part of a chunk."""
    return int(imagecodecs.deflate_crc32(scene, seed))
