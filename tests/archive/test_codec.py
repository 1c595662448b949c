import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stormlens.archive import codec
from stormlens.archive.disk import Disk


@given(
    st.integers(1, 200_000),
    st.sampled_from(["i1", "u2", "f4", "i8"]),
    st.sampled_from(codec.SHUFFLES),
)
def test_a_chunk_of_any_size_comes_back(tmp_path_factory, size, dtype, shuffle):
    folder, chunk = tmp_path_factory.mktemp("chunk"), (np.arange(size) % 97).astype(dtype)
    (folder / "c").write_bytes(b"".join(codec.encode(chunk, shuffle)))
    codec.load(Disk(str(folder)), "c", loaded := np.empty_like(chunk))
    np.testing.assert_array_equal(loaded, chunk)
