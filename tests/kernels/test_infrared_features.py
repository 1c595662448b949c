import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from skimage.feature import graycomatrix, graycoprops

from stormlens.kernels.infrared_features import infrared_features


def plainly(kelvin):
    windows = sliding_window_view(np.pad(kelvin.astype(float), 4, "edge"), (9, 9))
    turns = np.exp(2j * np.pi * np.arange(16) / 16) * 4
    ring = windows[..., np.rint(4 + turns.real).astype(int), np.rint(4 + turns.imag).astype(int)]
    cold = ~(ring > 250)
    mean = np.where(cold, ring, 0).sum(axis=-1) / np.maximum(cold.sum(axis=-1), 1)
    anvil = np.where((kelvin <= 250) & (cold.sum(axis=-1) >= 5), mean - kelvin, 0 * (mean + kelvin))
    both = windows[..., 3:6, 3:6], windows
    squares = [[np.diff(own, axis=axis) ** 2 for axis in (2, 3)] for own in both]
    return [
        anvil,
        *(own.std(axis=(2, 3)) for own in both),
        *(np.sqrt((a.mean(axis=(2, 3)) + b.mean(axis=(2, 3))) / 2) for a, b in squares),
    ]


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (40, 67)])
def test_features_equal_their_definitions_and_gaps_spread_no_further(shape):
    random = np.random.default_rng(0)
    kelvin = np.float32(245 + random.normal(0, 9, shape) * random.integers(0, 2, shape[1]))
    kelvin[random.random(shape) < 0.003] = np.nan
    found = infrared_features(kelvin[None], (0, shape[0], 0, shape[1]))
    np.testing.assert_allclose(found[:, 0], plainly(kelvin), atol=2e-4)


def test_contrast_is_the_root_of_the_cooccurrence_contrast():
    levels = np.random.default_rng(1).integers(190, 255, (9, 9), np.uint8)
    matrices = graycomatrix(levels, [1], [0, np.pi / 2]).sum(axis=3, keepdims=True)
    found = infrared_features(np.float32(levels[None]), (4, 5, 4, 5))[4].item()
    assert found**2 == pytest.approx(graycoprops(matrices, "contrast").item(), rel=1e-6)


def test_a_tile_has_the_bits_of_the_whole_scene():
    kelvin = np.float32(np.random.default_rng(2).normal(230, 15, (2, 30, 50)))
    whole = infrared_features(kelvin, (0, 30, 0, 50))
    tile = infrared_features(kelvin[:, 6:, :37].copy(), (4, 24, 0, 33))
    np.testing.assert_array_equal(tile, whole[..., 10:, :33])
