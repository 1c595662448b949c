"""Calibration and geolocation of NOAA's own files, against satpy and pyproj."""

import numpy as np
import pytest
from satpy import Scene

import stormlens
from tests.support.reference import GEOD
from tests.support.stores import loaded


@pytest.mark.parametrize("folder", ["day", "night", "supercells", "clear"])
def test_values_and_places_match_satpy(real, tmp_path, folder):
    stormlens.ingest_abi(real / "abi" / folder, tmp_path / "a.zarr")
    ours = loaded(tmp_path / "a.zarr").isel(time=0)
    theirs = Scene([str(path) for path in (real / "abi" / folder).glob("*.nc")], reader="abi_l1b")
    theirs.load({"C02", "C13"} & set(theirs.available_dataset_names()))

    assert ours["time"].values == np.datetime64(theirs["C13"].attrs["start_time"])
    np.testing.assert_allclose(ours["temperature"], theirs["C13"], atol=0.01, rtol=0)
    lon, lat = theirs["C13"].attrs["area"].get_lonlats()
    assert GEOD.inv(lon, lat, ours["longitude"].values, ours["latitude"].values)[2].max() < 100
    if "C02" in theirs:
        expected = theirs["C02"].values / 100
        np.testing.assert_allclose(ours["reflectance"], expected, atol=1e-5, rtol=0)
    else:
        assert ours["reflectance"].isnull().all()


def test_a_users_whole_folder(real, tmp_path, command):
    code, printed = command("ingest", "abi", real / "abi", "-o", tmp_path / "a.zarr")
    (line,) = (line for line in printed.splitlines() if "passed over" in line)
    assert code == 0
    assert all(kind in line for kind in ("channel 3", "channel 9", "channel 14", "ACM"))
    sectors = stormlens.info(tmp_path / "a.zarr").sectors
    assert {name: (s.scenes, s.positions) for name, s in sectors.items()} == {
        "G16-M1": (2, 2),
        "G17-M1": (2, 2),
    }


def test_no_damage_to_a_real_file_gives_wrong_values(real, tmp_path):
    (source,) = (real / "abi" / "clear").iterdir()
    stormlens.ingest_abi(source, tmp_path / "good.zarr")
    good, refused = loaded(tmp_path / "good.zarr"), 0
    for place in np.random.default_rng(0).integers(0, source.stat().st_size - 64, 40):
        content = bytearray(source.read_bytes())
        content[place : place + 64] = bytes(64)
        (tmp_path / source.name).write_bytes(content)
        try:
            stormlens.ingest_abi(tmp_path / source.name, tmp_path / f"{place}.zarr")
        except stormlens.StormlensError as error:
            assert source.name in str(error)
            refused += 1
        else:
            assert loaded(tmp_path / f"{place}.zarr").equals(good)
    assert refused > 25
