import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormlens.kernels.features import paper_features
from tests.support.reference import brightness_by_scipy, contrast_by_scikit_image

LOW, HIGH = -0.0014044149232572435, 2.3596193272540766
STEPS = 128  # counts to a grey level


def features_of(grey, kelvin):
    """The kernel's features where the sun is overhead, so that the counts give `grey`."""
    counts = np.where(np.isnan(grey), 65535, np.nan_to_num(grey) * STEPS).astype(np.uint16)
    per_count = (HIGH - LOW) / 255 / STEPS
    calibration = np.float32([[per_count, LOW + per_count / 2]])
    secant = np.ones((1, kelvin.shape[0] + 1, kelvin.shape[1] + 1), np.float32)
    view = np.zeros((1, *kelvin.shape), np.uint8)
    result = paper_features(counts[None], calibration, secant, view, kelvin[None].astype("f4"))
    return [feature[0] for feature in result]


@given(st.integers(1, 3), st.integers(1, 19), st.sampled_from([3, 40, 400]), st.integers(0, 99))
def test_features_match_scipy_and_scikit_image(height, width, spread, seed):
    random = np.random.default_rng(seed)
    grey = random.integers(0, spread * STEPS, (4 * height, 4 * width)) / STEPS
    kelvin = random.choice([200.0, 250.0, 250.01], (height, width))
    brightness, contrast, _ = features_of(grey, kelvin)
    exact = np.minimum(grey + 0.5 / STEPS, 255)
    np.testing.assert_allclose(brightness, brightness_by_scipy(exact), rtol=2e-6)
    scaled = np.minimum(np.log1p(contrast_by_scikit_image(exact)) / 7.052267824115893, 1)
    np.testing.assert_allclose(contrast, scaled * (kelvin <= 250), atol=3e-7)


@given(st.integers(60, 200), st.integers(0, 99))
def test_lone_cold_and_missing_pixels_are_found_in_a_warm_row(width, seed):
    random = np.random.default_rng(seed)
    grey, kelvin = random.integers(0, 200, (8, 4 * width)) + 0.5, np.full((2, width), 280.0)
    cold, unmeasured, dark = random.choice(width, 3, replace=False)
    kelvin[0, cold], kelvin[1, unmeasured], grey[5, 4 * dark] = 250, np.nan, np.nan
    expected = np.zeros((2, width))
    tile = grey[:4, 4 * cold : 4 * cold + 4]
    expected[0, cold] = min(np.log1p(contrast_by_scikit_image(tile).item()) / 7.052267824115893, 1)
    expected[1, [unmeasured, dark]] = np.nan
    np.testing.assert_allclose(features_of(grey, kelvin)[1], expected, atol=3e-7)


def test_features_match_the_authors_scene(real):
    scene = np.load(real / "ot-reference" / "scene.npz")
    brightness, contrast, _ = features_of(scene["visible_0_255"], scene["infrared_k"])
    inner = np.s_[2:-2, 2:-2]
    assert abs(brightness - scene["brightness"])[inner].mean() < 0.5
    assert abs(contrast - scene["cool_contrast"])[inner].mean() < 0.015


@pytest.mark.parametrize("kelvin", [200, 280])
def test_a_missing_pixel_spoils_exactly_the_windows_that_hold_it(kelvin):
    grey = np.full((24, 24), 50.0)
    grey[8, 13] = np.nan
    brightness, contrast, _ = features_of(grey, np.full((6, 6), kelvin))
    assert np.argwhere(np.isnan(contrast)).tolist() == [[2, 3]]
    np.testing.assert_array_equal(np.isnan(brightness), np.isnan(brightness_by_scipy(grey)))
