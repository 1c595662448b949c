import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stormlens.kernels.tally import NO, STRIP, absent, tally


@given(st.integers(1, 3), st.sampled_from([1, 37, STRIP, 2 * STRIP + 1]), st.integers(0, 99))
def test_the_tally_is_numpys_histogram(scenes, size, seed):
    random = np.random.default_rng(seed)
    detected, labels = random.choice(
        np.int8([0, 1, -1]), (2, scenes, 1, size), p=[0.98, 0.01, 0.01]
    )
    codes = random.integers(0, 4, detected.shape, np.uint8)
    expected = np.zeros((scenes, 6, 3), np.int64)
    scene = np.arange(scenes)[:, None, None]
    np.add.at(expected, (scene, np.where(detected < 0, codes, NO + detected), labels), 1)
    np.testing.assert_array_equal(tally(detected, codes, labels), expected)
    bare = tally(detected, absent(np.uint8), absent(np.int8))
    np.testing.assert_array_equal(bare[:, NO:, 2], expected[:, NO:].sum(axis=2))
    np.testing.assert_array_equal(bare[:, 0, 2], expected[:, :NO].sum(axis=(1, 2)))
