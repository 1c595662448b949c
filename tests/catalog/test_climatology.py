import numpy as np
import pandas as pd
import pytest
import xarray

import stormlens
from stormlens.report import maps
from stormlens.report.pictures import BLANK
from tests.support.pictures import pictures_in
from tests.support.stores import loaded
from tests.support.tops import detect_planted


def climatology(folder, name="climate", **settings):
    return stormlens.ot_climatology(folder / "tops", folder / name, **settings)


def test_frequencies_equal_a_plain_count_by_month_and_solar_hour(tmp_path):
    random, shape = np.random.default_rng(0), (50, 90)
    for minute in (0, 3, 7, 41, 42, 52, 44_000):
        flags = np.where(np.arange(90) > random.integers(40, 100), 3, 0)
        tops = list(map(tuple, random.integers(6, 40, (3, 2))))
        detect_planted(
            tmp_path,
            {minute: tops},
            shape,
            flags=flags,
            origin=(-0.0588 + 56e-6 * (minute % 9), 0.1036),
        )
    found = climatology(tmp_path, cloud_height=0).maps["mesoscale"]
    pixels = loaded(tmp_path / "tops")[["detected"]].to_dataframe().dropna().reset_index()
    pixels[["latitude", "longitude"]] = pixels[["latitude", "longitude"]] // 0.25 * 0.25 + 0.125
    looks = (
        pixels.groupby(["time", "latitude", "longitude"])["detected"]
        .agg(["size", "max"])
        .reset_index()
    )
    needed = 0.5 * (0.25 * 111.2) ** 2 * np.cos(np.radians(looks["latitude"])) / 7.2  # km2 a pixel
    doubtful = looks.loc[abs(looks["size"] / needed - 1) < 0.05, ["latitude", "longitude"]]
    looks = looks[looks["size"] >= needed].assign(time=looks["time"].dt.floor("10min"))
    slots = looks.groupby(["time", "latitude", "longitude"], as_index=False)["max"].mean()
    solar = slots["time"] + pd.to_timedelta(5 + 4 * slots["longitude"], "min")
    slots = slots.assign(month=slots["time"].dt.month, hour=solar.dt.hour)
    assert slots["max"].between(0.01, 0.99).any() and slots["hour"].nunique() > 2
    for by in ([], ["month"], ["hour"]):
        names = ["_by_".join([name, *by]) for name in ("assessed", "frequency")]
        ours = found[names].to_dataframe().dropna().reset_index(by)
        expected = (
            slots.groupby([*by, "latitude", "longitude"])["max"]
            .agg(["size", "mean"])
            .reset_index(by)
        )
        sides = [
            own.drop(doubtful.itertuples(False, None), errors="ignore") for own in (ours, expected)
        ]
        assert len(sides[0]) > 20
        np.testing.assert_allclose(*(own.reset_index().to_numpy(float) for own in sides), rtol=1e-6)


def test_a_cell_counts_once_and_mesoscale_sectors_are_kept_apart(tmp_path):
    for sector, tops in (("M1", [(20, 30)]), ("M2", [(20, 30)]), ("C", [(20, 30)]), ("F", [])):
        detect_planted(tmp_path, {1: tops}, sector=sector)
    page = climatology(tmp_path).page.read_text()
    mesoscale, routine = (
        xarray.load_dataset(tmp_path / f"climate/{n}.nc") for n in ("mesoscale", "routine")
    )
    assert [own["assessed"].max() for own in (mesoscale, routine)] == [1, 1]
    assert [own["frequency"].sum() for own in (mesoscale, routine)] == [1, 0.5]
    assert "conditional" in mesoscale["frequency"].long_name and "Conditional frequencies" in page
    assert "conditional" not in routine["frequency"].long_name + routine.title
    assert (routine.Conventions, routine["latitude"].units, routine.sectors) == (
        "CF-1.11",
        "degrees_north",
        "G16-C, G16-F",
    )
    top = stormlens.ot_catalog(tmp_path / "tops", tmp_path / "t.csv").tops.iloc[0]
    assert (
        mesoscale["frequency"].sel(top[["latitude", "longitude"]].to_dict(), method="nearest") == 1
    )


def test_a_night_reads_only_the_slots_that_changed(tmp_path):
    detect_planted(tmp_path, {0: [(20, 30)], 10: [(10, 30)], 1440: [(20, 40)]})
    climatology(tmp_path)
    detect_planted(tmp_path, {12: [(30, 30)], 1450: [(20, 20)]})
    detect_planted(tmp_path, {1440: []}, issued_after_s=99)
    fresh = climatology(tmp_path, "fresh").maps["mesoscale"]
    for number in (0, 2):
        (tmp_path / f"tops/G16-M1/detected/c.{number}.0.0").unlink()
    assert climatology(tmp_path).read == 4
    again = climatology(tmp_path)
    assert again.read == 0 and again.maps["mesoscale"].identical(fresh)
    assert fresh["with_top"].sum() == 3
    assert climatology(tmp_path, start="2021-06-02").maps["mesoscale"]["assessed"].max() == 2


def test_maps_have_coasts_also_across_the_date_line(tmp_path):
    detect_planted(
        tmp_path,
        {0: [(20, 30)]},
        (60, 120),
        origin=(-0.0735, 0.1235),
        longitude=-137.0,
        satellite="G18",
    )
    result = climatology(tmp_path)
    east = result.maps["mesoscale"]["longitude"]
    assert east[0] < 180 < east[-1] and (east.diff("longitude") == 0.25).all()
    inner = pictures_in(result.page.read_text())[0][20:-20, 60:]
    assert (inner == maps.COAST).sum() > 100  # the Aleutians


def test_a_map_with_no_top_has_no_colour_of_a_frequency():
    atlas = maps.Atlas(np.array([30.0, 45]), np.array([-125.0, -70]), 1000, synthetic=True)
    (picture,) = pictures_in(f'"{atlas.picture(np.zeros((1, 1)), ("white", "red"))}"')
    lines = {maps.GRATICULE, maps.BORDER, maps.COAST, maps.NOTICE}
    assert set(np.unique(picture)) == {0, BLANK, *lines}


def test_a_box_and_cells_that_no_scene_fills(tmp_path):
    detect_planted(tmp_path, {0: []})
    assert (
        climatology(tmp_path, bbox="-100.5,0,-90,60").maps["mesoscale"]["longitude"][0] == -100.375
    )
    with pytest.raises(stormlens.StormlensError, match="finer --resolution"):
        climatology(tmp_path, resolution=5)
    with pytest.raises(stormlens.UsageError, match="must divide 60"):
        climatology(tmp_path, slot=7)
