import numpy as np
import pytest
from scipy import ndimage

from stormlens.kernels.geometry import sines
from stormlens.kernels.infrared_window import detect_tops, same_limits
from tests.support.reference import tops_by_geodesics


def detect(kelvin, x=0.0, y=0.0, tropopause=215):
    angles = x + 56e-6 * np.arange(kelvin.shape[1]), y - 56e-6 * np.arange(kelvin.shape[0])
    centres = sines(angles[0][None], angles[1][None])
    return detect_tops(
        kelvin[None].astype("f4"), centres, same_limits((1, *kelvin.shape), tropopause)
    )[0], angles


def anvil(background=220.0, **tops):
    kelvin = np.full((31, 31), float(background))
    for name, value in tops.items():
        kelvin[15, int(name[1:])] = value
    return kelvin


@pytest.mark.parametrize(
    ("kelvin", "columns"),
    [
        (anvil(x15=213.5), [15]),
        (anvil(x15=213.6), []),
        (anvil(225, x15=215), [15]),
        (anvil(225, x15=215.1), []),
        (anvil(225.1, x15=200), []),
        (anvil(x15=200, x22=201), [15]),  # 14 km apart
        (anvil(x15=200, x23=201), [15, 23]),  # 16 km
        (anvil(x8=200, x15=201, x22=202), [8, 22]),  # a dropped candidate drops no other
        (anvil(x15=200, x17=209.9, x13=210.1), [15, 17]),  # halfway is 210
    ],
)
def test_each_limit_of_the_method_at_nadir(kelvin, columns):
    assert np.flatnonzero(detect(kelvin)[0][15]).tolist() == columns


@pytest.mark.parametrize(
    ("tropopause", "kelvin", "found"),
    [
        (222, anvil(232, x15=222), True),
        (222, anvil(232, x15=222.1), False),
        (222, anvil(232.1, x15=220), False),
        (205, anvil(225, x15=205), True),  # anvils need be no colder than without it
        (205, anvil(225, x15=205.1), False),
    ],
)
def test_the_limits_follow_the_tropopause(tropopause, kelvin, found):
    assert detect(kelvin, tropopause=tropopause)[0].sum() == found


def test_a_candidate_whose_anvil_is_missing_is_not_assessed():
    kelvin = anvil(np.nan, x15=200, x16=230)
    assert detect(kelvin)[0][15, 14:17].tolist() == [-1, -1, 0]


def test_cold_pixels_around_a_missing_centre_are_not_assessed():
    kelvin = anvil(221, x12=216, x13=216, x15=np.nan, x17=219.9)
    assert detect(kelvin)[0][15, 12:18].tolist() == [0, -1, 0, -1, 0, -1]


@pytest.mark.parametrize("place", [(0.0, 0.0), (-0.06, 0.1), (0.09, -0.1), (-0.135, 0.02)])
def test_tops_match_geodesics_away_from_nadir(place):
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(70, 70)), 1.5)
    kelvin = (219 + 4 * noise / noise.std()).astype("f4")
    detected, angles = detect(kelvin, *place)
    tops, expected = tops_by_geodesics(kelvin, *angles, -75.0)
    assert len(tops) > 10
    # A sample within metres of a pixel's edge may round the other way on a flat patch.
    assert ((detected == 1) != expected).sum() <= 0.02 * expected.sum()
