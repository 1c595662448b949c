import struct
import zlib

import imagecodecs
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stormlens.kernels.png import unfilter


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + zlib.crc32(kind + content).to_bytes(4)


@given(st.integers(1, 40), st.sampled_from([2, 256]), st.integers(0, 999))
def test_every_filter_matches_libpng(width, values, seed):
    random = np.random.default_rng(seed)
    rows = random.integers(0, values, (12, width + 1)).astype(np.uint8)
    rows[:, 0] = random.integers(0, 5, 12)
    picture = (
        b"\x89PNG\r\n\x1a\n"
        + png_chunk(b"IHDR", struct.pack(">2I5B", width, 12, 8, 0, 0, 0, 0))
        + png_chunk(b"IDAT", zlib.compress(rows.tobytes()))
        + png_chunk(b"IEND", b"")
    )
    unfilter(rows)
    np.testing.assert_array_equal(rows[:, 1:], imagecodecs.png_decode(picture).reshape(12, width))
