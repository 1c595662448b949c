import numpy as np
from pyorbital.astronomy import cos_zen
from satpy import Scene

import stormlens
from tests.support.noaa_files import minutes, write_abi, write_scan
from tests.support.reference import brightness_by_scipy, contrast_by_scikit_image
from tests.support.stores import loaded

LOW, HIGH = -0.0014044149232572435, 2.3596193272540766


def test_the_real_scene_matches_satpy_pyorbital_and_scikit_image(real, tmp_path):
    stormlens.ot_features(real / "abi" / "day", tmp_path / "features")
    ours = loaded(tmp_path / "features").isel(time=0)
    scene = Scene([str(path) for path in (real / "abi" / "day").iterdir()], reader="abi_l1b")
    scene.load(["C02", "C13"])
    cosine = cos_zen(scene.start_time, *scene["C02"].attrs["area"].get_lonlats())
    grey = 255 * np.clip((scene["C02"].values / 100 / cosine - LOW) / (HIGH - LOW), 0, 1)
    np.testing.assert_allclose(ours["brightness"], brightness_by_scipy(grey), rtol=5e-5)
    np.testing.assert_allclose(ours["temperature"], scene["C13"], atol=0.01, rtol=0)

    row = (ours["temperature"] <= 250).sum("x").argmax("y").item()
    contrast = contrast_by_scikit_image(grey[4 * row : 4 * row + 8])
    cool = scene["C13"].values[row : row + 2] <= 250
    expected = np.minimum(np.log1p(contrast) / 7.052267824115893, 1) * cool
    assert cool.sum() > 100
    # The rest have a pixel on the edge of a grey level.
    assert (abs(ours["cool_contrast"].values[row : row + 2] - expected)[cool] < 1e-6).mean() > 0.97


def test_visible_features_end_at_80_degrees_and_all_end_at_the_limb(tmp_path):
    write_scan(tmp_path, 405, shape=(4, 300))
    write_scan(tmp_path, 0, shape=(4, 300), origin=(0.138, 0))
    write_abi(tmp_path, 13, np.full((4, 300), 500), minutes(410))
    stormlens.ot_features(tmp_path, tmp_path / "features")
    limb, dusk, infrared = loaded(tmp_path / "features").transpose("time", ...).groupby("time")
    limb, dusk, infrared = (group[1].squeeze("time") for group in (limb, dusk, infrared))

    cosine = cos_zen(dusk["time"].values, dusk["longitude"].values, dusk["latitude"].values)
    lit = cosine > np.cos(np.radians(80))
    assert 0 < lit.mean() < 1
    for name in ("brightness", "cool_contrast"):
        np.testing.assert_array_equal(dusk[name].notnull(), lit)
        assert infrared[name].isnull().all()
    assert dusk["temperature"].notnull().all() and infrared["temperature"].notnull().all()
    # At the equator, the sine of the satellite's zenith angle is sin(x) H / R.
    seen = np.sin(0.138 + 56e-6 * np.arange(300)) * 42_164_160 / 6_378_137 < np.sin(np.radians(70))
    for name in ("brightness", "cool_contrast", "temperature"):
        np.testing.assert_array_equal(limb[name][0].notnull(), seen)
