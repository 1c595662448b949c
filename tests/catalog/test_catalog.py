import json

import numpy as np
import pandas as pd
import pyproj
import pytest
from scipy import ndimage

import stormlens
from stormlens.readers.storm_reports import read_reports
from tests.support.reference import GEOD, HEIGHT_M, tops_by_geodesics
from tests.support.stores import loaded
from tests.support.tops import detect_planted


def test_real_supercells_and_their_reports(real, tmp_path, command):
    stormlens.ot_detect(real / "abi" / "supercells", tmp_path / "tops")
    reports = real / "abi" / "supercells" / "storm_reports.txt"
    result = stormlens.ot_catalog(tmp_path / "tops", tmp_path / "tops.parquet", reports)
    tops, scene = pd.read_parquet(result.path), loaded(tmp_path / "tops").isel(time=0)
    steps, kelvin = 56e-6 * np.arange(500), scene["temperature"].values
    x, y = scene["x_origin"].item() + steps, scene["y_origin"].item() - steps
    assert len(tops) == len(tops_by_geodesics(kelvin, x, y, -75)[0]) == 8
    assert tops["pixels"].sum() == scene["detected"].sum()
    np.testing.assert_array_equal(tops["min_temperature"], kelvin[tops["row"], tops["column"]])
    assert (tops["anvil_temperature"] - tops["min_temperature"]).between(5, 20).all()

    to_space = pyproj.Transformer.from_crs("EPSG:4979", "EPSG:4978", always_xy=True)
    top = np.array(
        to_space.transform(tops["longitude"] + 75, tops["latitude"], tops["height_km"] * 1000)
    )
    inward = HEIGHT_M + GEOD.a - top[0]
    np.testing.assert_allclose(np.arctan2(top[2], inward), y[tops["row"]], atol=2e-7)  # 10 m
    np.testing.assert_allclose(
        np.arctan2(top[1], np.hypot(inward, top[2])), x[tops["column"]], atol=2e-7
    )
    for own in tops.itertuples():
        corners = own.row + np.array([0, 0, 1, 1]), own.column + np.array([0, 1, 1, 0])
        area, _ = GEOD.polygon_area_perimeter(
            scene["longitude"].values[corners], scene["latitude"].values[corners]
        )
        assert own.area_km2 == pytest.approx(own.pixels * abs(area) / 1e6, rel=0.005)

    table = pd.read_csv(tmp_path / "tops.parquet.matches.csv")
    ends = np.broadcast_arrays(
        *table[["longitude", "latitude"]].to_numpy().T[..., None],
        tops["longitude"],
        tops["latitude"],
    )
    km = GEOD.inv(*map(np.array, ends))[2] / 1000
    np.testing.assert_allclose(
        table["distance_km"], np.where(km.min(1) <= 40, km.min(1), np.nan), rtol=0.005
    )
    assert table["outcome"].value_counts().to_dict() == {
        "matched": 9,
        "no top": 9,
        "not assessed": 2,
    }
    assert tops["reports"].tolist() == (km <= 40).sum(axis=0).tolist()


@pytest.mark.parametrize("suffix", ["parquet", "csv", "geojson"])
def test_a_clear_sky_gives_an_empty_catalogue_again_and_again(real, tmp_path, command, suffix):
    stormlens.ot_detect(real / "abi" / "clear", tmp_path / "tops")
    reports = ("--reports", real / "abi" / "supercells" / "storm_reports.txt")
    for _ in range(2):
        code, printed = command(
            "ot", "catalog", tmp_path / "tops", "-o", path := tmp_path / f"t.{suffix}", *reports
        )
        assert (code, "0 tops" in printed, "20 not assessed" in printed) == (0, True, True)
    readers = {"parquet": pd.read_parquet, "csv": pd.read_csv}
    assert len(readers.get(suffix, lambda p: json.loads(p.read_text())["features"])(path)) == 0


def test_a_models_tops_in_every_format(storms, tmp_path):
    tops = stormlens.ot_catalog(storms.tops, tmp_path / "t.parquet").tops
    scenes = loaded(storms.tops)
    for time, own in tops.groupby("time"):
        scene = scenes.sel(time=time)
        assert own["pixels"].sum() == scene["detected"].sum()
        assert 0 < len(own) <= ndimage.label(scene["detected"], np.ones((3, 3)))[1]
        assert own["peak_probability"].max() == pytest.approx(scene["probability"].max().item())
        assert own["min_temperature"].min() == scene["temperature"].where(scene["detected"]).min()
    assert tops["synthetic"].all() and set(tops["decided_by"]) == {"day"}
    stormlens.ot_catalog(storms.tops, tmp_path / "t.csv", batch_scenes=1)
    stormlens.ot_catalog(storms.tops, tmp_path / "t.geojson")
    features = json.loads((tmp_path / "t.geojson").read_text())["features"]
    assert [own["geometry"]["coordinates"] for own in features] == tops[
        ["longitude", "latitude"]
    ].to_numpy().tolist()
    for table in (
        pd.read_csv(tmp_path / "t.csv"),
        pd.DataFrame([own["properties"] for own in features]),
    ):
        table["time"] = pd.to_datetime(table["time"]).dt.tz_localize(None)
        pd.testing.assert_frame_equal(
            table, tops.astype({"decided_by": str}), check_dtype=False, atol=1e-5
        )


def test_the_detached_pixels_of_a_top_are_one_row(tmp_path):
    store = detect_planted(tmp_path, {0: [(20, 20), (20, 22), (20, 30)]})
    tops = stormlens.ot_catalog(store, tmp_path / "t.csv").tops
    assert sorted(tops[["column", "pixels"]].to_numpy().tolist()) == [[20, 2], [30, 1]]


def test_tracks_cross_batches_midnight_a_gap_and_a_moved_sector_and_take_late_scenes(tmp_path):
    def tracks(name="t.parquet", **settings):
        result = stormlens.ot_catalog(tmp_path / "tops", tmp_path / name, **settings)
        return sorted(result.tops.groupby("track")["column"].agg(list)), result.read

    detect_planted(
        tmp_path, {350: [(20, 10), (20, 30)], 355: [(20, 12), (20, 32)], 360: [(20, 34)]}
    )
    detect_planted(
        tmp_path, {365: [(20, 6), (20, 26)], 390: [(20, 26)]}, origin=(-0.0588 + 560e-6, 0.1036)
    )
    expected = [[10, 12, 6], [26], [30, 32, 34, 26]]
    assert tracks() == tracks("one.csv", batch_scenes=1) == (expected, 5)
    assert tracks() == (expected, 0)
    assert tracks(max_gap=6)[0] == [[6], [10, 12], [26], [30, 32, 34, 26]]
    detect_planted(tmp_path, {378: [(20, 36)]})
    assert tracks() == ([[10, 12, 6], [30, 32, 34, 26, 36, 26]], 4)


def test_a_report_is_only_missed_where_and_when_the_detector_looked(tmp_path):
    flags = np.zeros((40, 60), int)
    flags[:, 50:] = 3
    scene = loaded(detect_planted(tmp_path, {0: [(20, 5)]}, flags=flags)).isel(
        time=0, y=20, x=[5, 5, 40, 55]
    )
    reports = scene[["latitude", "longitude"]].to_dataframe()[["latitude", "longitude"]]
    reports = reports.assign(
        time=["2021-06-01 13:10-05:00", "2021-06-01 18:21", *["20210601T1800Z"] * 2], top="=x"
    )
    table = stormlens.ot_catalog(tmp_path / "tops", tmp_path / "t.csv", reports).reports
    assert table["outcome"].tolist() == ["matched", "not assessed", "no top", "not assessed"]
    assert table["minutes_after_top"][0] == 10
    assert pd.read_csv(tmp_path / "t.csv.matches.csv")["report_top"][0] == "'=x"


@pytest.mark.parametrize(
    "text",
    [
        "hail 201905052245Z  37.125 -101.28 None\r\n\r\n",
        "\ufeffTime;Lat;Lon\n2019-05-05 22:45;37,125;-101,28\n",
        "date,time,slat,slon,tz\n2019/5/5,2245,37.125,258.72,UTC\n",
        "valid,lat,lon\n201905052245,37.125,-101.28\n",
        "time,latitude,longitude\n2019-05-05T17:45:00.000-0500,37.125,-101.28\n",
        "time,latitude,longitude\n2019-05-05 22:45:00 UTC,37.125,-101.28\n",
    ],
)
def test_reports_as_people_keep_them(tmp_path, text):
    (tmp_path / "reports.csv").write_text(text)
    row = read_reports(tmp_path / "reports.csv").iloc[0]
    assert row.iloc[:3].tolist() == [
        pd.Timestamp("2019-05-05 22:45"),
        37.125,
        pytest.approx(-101.28),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "5/6/2019 22:45,37,-101,UTC",
            "line 2: time is '5/6/2019 22:45'. Write it with the year first",
        ),
        ("2019-05-05,37,-101,UTC", "line 2: time is"),
        ("2019-05-05 10:45 PM,37,-101,UTC", "line 2: time is .* a 24-hour clock in UTC"),
        ("2019-05-05 22:45,-101,37,UTC", "line 2: lat is -101"),
        ("2019-05-05 22:45,,37,UTC", "line 2: lat is empty"),
        ("2019-05-05 16:45,37,-101,3", "line 2: tz is not UTC"),
    ],
)
def test_an_unclear_report_is_refused(tmp_path, line, message):
    (tmp_path / "reports.csv").write_text(f"time,lat,lon,tz\n{line}\n")
    with pytest.raises(stormlens.UsageError, match=message):
        read_reports(tmp_path / "reports.csv")


def test_a_report_in_the_box_matches_a_top_beside_it_and_old_matches_do_not_stay(tmp_path):
    store, output = detect_planted(tmp_path, {0: [(20, 30)]}), tmp_path / "t.csv"
    top = stormlens.ot_catalog(store, output).tops
    reports = top[["time", "latitude", "longitude"]].assign(latitude=top["latitude"] - 0.2)
    result = stormlens.ot_catalog(
        store, output, reports, bbox=(-110, 30, -90, top["latitude"][0] - 0.1)
    )
    assert (len(result.tops), result.reports["outcome"][0]) == (0, "matched")
    with pytest.raises(stormlens.UsageError, match="is the table of reports"):
        stormlens.ot_catalog(store, output, output)
    stormlens.ot_catalog(store, output)
    assert not (tmp_path / "t.csv.matches.csv").exists()


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_a_catalogue_with_someones_notes_is_not_replaced(storms, tmp_path, form):
    noted = stormlens.ot_catalog(storms.tops, path := tmp_path / f"t.{form}").tops.assign(
        note="mine"
    )
    getattr(noted, f"to_{form}")(path, index=False)
    with pytest.raises(stormlens.UsageError, match="not from a catalogue"):
        stormlens.ot_catalog(storms.tops, path)


def test_no_other_file_is_replaced(storms, tmp_path):
    (tmp_path / "mine.csv").write_text("a,b")
    for name, message in (("mine.csv", "not from a catalogue"), ("t.xlsx", "must end in")):
        with pytest.raises(stormlens.UsageError, match=message):
            stormlens.ot_catalog(storms.tops, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["a,b"]
