"""The infrared-only part of a model, and the tropopause of the infrared-window method."""

import numpy as np
import pandas as pd
import pytest
import xarray

import stormlens
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic
from tests.support.noaa_files import counts_of, minutes, write_abi
from tests.support.stores import loaded, published


def test_the_night_part_takes_over_pixel_by_pixel(real, storms, tmp_path):
    files, model = real / "abi" / "day", stormlens.load_model(storms.model)
    stormlens.ot_features(files, tmp_path / "features", feature_set="extended")
    features = {name: own.values for name, own in loaded(tmp_path / "features").items()}
    outcomes = {
        part: stormlens.ot_detect(files, tmp_path / part, model, part=part, max_zenith=70)
        for part in ("both", "day", "night")
    }
    both, day, night = (loaded(tmp_path / part) for part in outcomes)
    dark = day["detected"].isnull()
    assert 0.2 < dark.mean() < 0.8 and outcomes["both"].pixels["night_part"] == dark.sum()
    assert "decided_by" not in day and (night["decided_by"] == 1).all()
    np.testing.assert_array_equal(both["decided_by"], dark)
    np.testing.assert_allclose(night["probability"], model.night.probability(**features), atol=1e-7)
    np.testing.assert_array_equal(night["detected"], night["probability"] > model.night.threshold)
    for name in ("probability", "detected"):
        np.testing.assert_array_equal(both[name], day[name].fillna(night[name]))


def test_channel_13_alone_is_enough_at_night_but_not_by_day(storms, tmp_path, command):
    files = [write_abi(tmp_path, 13, start=minutes(minute)) for minute in (0, 1, 720)]
    code, printed = command(
        "ot", "detect", *files, "--model", storms.model, "-o", tmp_path / "tops"
    )
    assert (code, "--part night" in printed) == (0, True)
    tops = loaded(tmp_path / "tops")
    assert tops["detected"][:2].isnull().all() and tops["decided_by"][:2].isnull().all()
    assert tops["detected"][2].notnull().all() and (tops["decided_by"][2] == 1).all()


def test_a_report_counts_the_parts_apart_in_tiles_and_from_an_archive(storms, tmp_path):
    write_synthetic(synthetic_scenes(1, (72, 90), hours=(18, 23, 30), seed=9), tmp_path / "a")
    settings = {"model": storms.model, "max_zenith": 58}
    stormlens.ot_detect(tmp_path / "a", tmp_path / "tops", **settings, chunk_size=20, tile_size=20)
    report = stormlens.ot_verify(tmp_path / "tops", tmp_path / "stored")
    stormlens.ot_verify(tmp_path / "a", tmp_path / "direct", **settings)
    assert published(tmp_path / "direct") == published(tmp_path / "stored")
    tops, labels = loaded(tmp_path / "tops"), loaded(tmp_path / "a")["convection"]
    assert 0 < tops["decided_by"][1].mean() < 1
    for number, row in report.tables["by_part"].iterrows():
        expected = stormlens.contingency(
            tops["detected"].where(tops["decided_by"] == number), labels
        )
        assert row[expected.index[:4]].tolist() == expected[:4].tolist() and row["hits"]


def winter_storm(folder, minute=0):
    """Tops of 220 K in an anvil of 229 K, on either side of 101 degrees west."""
    kelvin = np.full((24, 60), 229.0)
    kelvin[12, [8, 50]] = 220
    return write_abi(folder, 13, counts_of(kelvin), minutes(minute))


def tropopause(kelvin, hours=None, units="K", west=0):
    """On a global grid, south to north. `kelvin` is a function of longitude and hour."""
    east = np.arange(0, 360, 0.25) + west
    frames = [
        np.broadcast_to(kelvin((east + 180) % 360 - 180, hour), (19, 1440)) for hour in hours or [0]
    ]
    coordinates = {
        "time": pd.Timestamp("2021-06-01") + pd.to_timedelta(hours or [0], "h"),
        "lat": ("lat", np.linspace(-90, 90, 19), {"units": "degrees_north"}),
        "lon": ("lon", east, {"units": "degrees_east"}),
    }
    values = np.array(frames) - 273.15 * (units != "K")
    field = xarray.Dataset(
        {"TROPT": (("time", "lat", "lon"), values, {"units": units})}, coordinates
    )
    field["T2M"] = field["TROPT"].assign_attrs(long_name="air") + 70
    return field if hours else field.isel(time=0, drop=True)


def tops_in(store):
    return [np.flatnonzero(scene[12] == 1).tolist() for scene in loaded(store)["detected"].values]


def test_a_number_finds_tops_warmer_than_215_k(tmp_path, command):
    file = winter_storm(tmp_path)
    stormlens.ot_detect(file, tmp_path / "without")
    assert command("ot", "detect", file, "--tropopause", "221 K", "-o", tmp_path / "with")[0] == 0
    assert (tops_in(tmp_path / "without"), tops_in(tmp_path / "with")) == ([[]], [[8, 50]])
    with pytest.raises(stormlens.UsageError, match=r"tropopause 221\.0, not None"):
        stormlens.ot_detect(file, tmp_path / "with")


@pytest.mark.parametrize(
    ("options", "form"),
    [({}, "NETCDF4"), ({"units": "degC", "west": -180, "hours": [0, 48]}, "NETCDF3_CLASSIC")],
)
def test_a_field_is_followed_from_place_to_place_also_in_tiles(tmp_path, options, form):
    field = tropopause(lambda east, _: np.where(east < -100.6, 222, 212), **options)
    field.to_netcdf(tmp_path / "field.nc", format=form)
    for name, tiles in (("whole", {}), ("tiled", {"chunk_size": 7, "tile_size": 7})):
        stormlens.ot_detect(
            winter_storm(tmp_path), tmp_path / name, tropopause=tmp_path / "field.nc", **tiles
        )
        assert tops_in(tmp_path / name) == [[8]]


def test_scenes_lie_between_frames_wait_for_theirs_and_follow_a_new_file(tmp_path, caplog):
    files = [winter_storm(tmp_path, minute) for minute in (60, 300, 2880)]
    (folder := tmp_path / "fields").mkdir()

    def written():
        return stormlens.ot_detect(files, tmp_path / "tops", tropopause=folder).written

    tropopause(lambda _, hour: 212 + 2 * (hour - 18), [18, 24]).to_netcdf(folder / "a.nc")
    assert (written(), written(), tops_in(tmp_path / "tops")) == (2, 0, [[], [8, 50]])
    assert "1 scene left out: the tropopause files lack their time" in caplog.text
    tropopause(lambda *_: 225, [66]).to_netcdf(folder / "b.nc")
    assert written() == 1
    tropopause(lambda *_: 225, [18, 24]).to_netcdf(tmp_path / "new.nc")
    (tmp_path / "new.nc").replace(folder / "a.nc")
    assert (written(), tops_in(tmp_path / "tops")) == (2, [[8, 50]] * 3)
    assert stormlens.check(tmp_path / "tops").scenes == 3


def test_where_the_tropopause_is_not_known_nothing_is_assessed(tmp_path):
    tropopause(lambda *_: 222).sel(lon=slice(250, 259.5)).to_netcdf(tmp_path / "field.nc")
    stormlens.ot_detect(winter_storm(tmp_path), tmp_path / "tops", tropopause=tmp_path / "field.nc")
    row = loaded(tmp_path / "tops")["detected"].values[0, 12]
    assert row[8] == 1 and np.isnan(row[50])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tropopause": -55}, "170 to 260 kelvin"),
        ({"tropopause": "absent.nc"}, "does not exist"),
        ({"tropopause": "text.nc"}, "is not netCDF"),
        ({"tropopause": "field.nc", "tropopause_variable": "T2M"}, "292 K, which is no tropopause"),
        ({"tropopause": "field.nc", "tropopause_variable": "t"}, r"no variable t, but TROPT \(K\)"),
        ({"tropopause": "field.nc"}, "the time of none of these scenes"),
        ({"tropopause": 220, "model": "model.json"}, "takes no tropopause"),
        ({"part": "night"}, "Only a model has parts"),
    ],
)
def test_a_wrong_tropopause_is_named(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    tropopause(lambda *_: 222, [900]).to_netcdf("field.nc")
    (tmp_path / "text.nc").write_text("GRIB")
    with pytest.raises(stormlens.StormlensError, match=message):
        stormlens.ot_detect(winter_storm(tmp_path), "tops", **settings)
    assert not (tmp_path / "tops").exists()
