from datetime import UTC, datetime

import numpy as np
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyorbital.astronomy import sun_zenith_angle
from pyorbital.orbital import get_observer_look

from stormlens.kernels.geometry import latitude_longitude
from stormlens.kernels.illumination import (
    IN_VIEW,
    LIMB,
    LOW_SUN,
    illuminate,
    lighting,
    sun_may_reach,
)
from tests.support.reference import GEOD, HEIGHT_M, lonlat_by_pyproj

DISK = np.linspace(-0.1518, 0.1518, 61)


@pytest.mark.parametrize("longitude", [-75.0, -137.0, -89.5])
def test_the_whole_disk_matches_pyproj(longitude):
    lat, lon = latitude_longitude(DISK, DISK, longitude, 0.0)
    expected = lonlat_by_pyproj(DISK, DISK, longitude)
    np.testing.assert_allclose([lon, lat], expected, atol=1e-6)
    assert np.isnan(lat[0, 0])


def test_a_cloud_top_lies_on_the_line_of_sight():
    x, y = np.array([-0.06]), np.array([0.1])
    to_space = pyproj.Transformer.from_crs(4979, 4978)
    lat, lon = latitude_longitude(x, y, -75.0, 10_000.0)
    ground_lon, ground_lat = lonlat_by_pyproj(x, y, -75.0)
    top = np.ravel(to_space.transform(lat.item(), lon.item(), 10_000))
    ground = np.ravel(to_space.transform(ground_lat.item(), ground_lon.item(), 0))
    sight = np.ravel(to_space.transform(0, -75, HEIGHT_M)) - ground
    assert np.linalg.norm(np.cross(top - ground, sight)) / np.linalg.norm(sight) < 1
    assert 9_000 < GEOD.inv(lon, lat, ground_lon, ground_lat)[2].item() < 13_000


@given(st.datetimes(datetime(2017, 1, 1), datetime(2040, 1, 1)))  # noqa: DTZ001
def test_the_sun_matches_pyorbital(time):
    time = time.replace(microsecond=0)
    ms = np.array([int(time.replace(tzinfo=UTC).timestamp()) * 1000])
    secant, _ = illuminate(lighting(DISK[None], DISK[None], ms, np.array([-75.0]), None))
    expected = np.cos(np.radians(sun_zenith_angle(time, *lonlat_by_pyproj(DISK, DISK, -75.0))))
    np.testing.assert_allclose(1 / secant[0], expected, atol=5e-5)


def test_view_codes_follow_both_zenith_angles():
    time = datetime(2021, 6, 1, 14)  # noqa: DTZ001
    x, y = np.arange(2001) * 56e-6 - 0.16, np.array([0.03, 0.03 - 56e-6])
    ms = np.array([time], "datetime64[ms]").view(np.int64)
    codes = illuminate(lighting(x[None], y[None], ms, np.array([-75.0]), 65))[1][0, 0]
    lon, lat = lonlat_by_pyproj(x[1:] - 28e-6, y[1:] + 28e-6, -75.0)[:, 0]
    satellite = np.array([-75.0]), np.array([0.0]), np.array([HEIGHT_M / 1000])
    elevation = get_observer_look(*satellite, time, lon, lat, 0 * lat)[1]
    lit = np.where(sun_zenith_angle(time, lon, lat) <= 65, IN_VIEW, LOW_SUN)
    np.testing.assert_array_equal(codes, np.where(elevation >= 20, lit, LIMB))
    assert set(codes) == {IN_VIEW, LOW_SUN, LIMB}


@given(st.floats(-0.16, 0.15), st.floats(-0.15, 0.16), st.integers(0, 365), st.integers(1, 90))
def test_the_sketch_never_overlooks_a_lit_pixel_and_knows_the_night(x, y, day, side):
    edges = np.arange(side + 1) * 56e-6
    times = 1_700_000_000_000 + day * 86_400_000 + np.arange(720) * 120_000
    grid = np.tile(x + edges, (720, 1)), np.tile(y - edges, (720, 1))
    light = lighting(*grid, times, np.full(720, -75.0), 65)
    secant, codes = illuminate(light)
    sketched = sun_may_reach(light, 8, 8)
    assert sketched[(codes == IN_VIEW).any(axis=(1, 2))].all()
    assert not sketched[~(1 / secant > np.cos(np.radians(66))).any(axis=(1, 2))].any()
