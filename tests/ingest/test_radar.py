import gzip
import os
import signal

import eccodes
import netCDF4
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray

import stormlens
from stormlens.archive.store import open_store
from stormlens.readers import cf_radar
from stormlens.readers.rain_units import parse_units
from tests.support.noaa_files import NOON, grib_message, minutes
from tests.support.processes import run_command
from tests.support.radar import at, dataset, save, showers
from tests.support.real import real_file
from tests.support.stores import flip_a_bit, loaded, snapshot

RAIN = showers()
LAMBERT = {
    "grid_mapping_name": "lambert_azimuthal_equal_area",
    "latitude_of_projection_origin": 52.0,
    "longitude_of_projection_origin": 179.9,
}


def ingested(tmp_path, source, **settings):
    stormlens.ingest_radar(source, tmp_path / "radar", **settings)
    return loaded(tmp_path / "radar")


def projected(data, **changes):
    data = data.assign(crs=((), 0, LAMBERT | changes))
    data["rain"].attrs["grid_mapping"] = "crs"
    return data


def scalar_times(folder):
    """A file a frame, with a depth between two scalar times."""
    for n, frame in enumerate(RAIN):
        one = dataset(frame[None] / 12, [5 * n], "precipitation", "kg m-2").isel(time=0, drop=True)
        save(one.assign(start_time=at(5 * n - 5), valid_time=at(5 * n)), folder / f"{9 - n}.nc")


def time_bounds(folder):
    data = dataset(RAIN / 12_000, 5 * np.arange(3) - 2.5, "tp", "m")
    data["edges"] = ("time", "nv"), at(5 * np.arange(3)[:, None] + [-5, 0])
    data["time"].attrs["bounds"] = "edges"
    days = {"units": "days since 1900-01-01", "dtype": "f8"}
    save(data, folder / "a.nc", encoding={"time": days, "edges": days})


def bounds_in_their_own_units(folder):
    data = dataset(RAIN / 12, units="mm")
    edges = 5 * np.arange(3)[:, None] + [5, 10]
    save(data, folder / "a.nc")
    with netCDF4.Dataset(folder / "a.nc", "a") as file:
        file.createDimension("nv", 2)
        file.createVariable("edges", "i4", ("time", "nv"))[:] = edges
        file["edges"].units, file["time"].bounds = "minutes since 2021-06-01 11:50", "edges"


def start_and_end(folder):
    data, ends = dataset(RAIN / 12, 5 * np.arange(3) - 2.5, units="mm"), 5 * np.arange(3)
    times = {"scan_start": ends - 0.5, "start_time": ends - 5, "end_time": ends}
    save(data.assign({name: ("time", at(own)) for name, own in times.items()}), folder / "a.nc")


def gzipped(folder):
    path = save(dataset(RAIN), folder / "a.nc")
    path.with_suffix(".nc.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


def beside_other_maps(folder):
    data = dataset(RAIN).assign(altitude=(("y", "x"), RAIN[0], {"units": "m"}))
    data = data.assign(rain_error=data["rain"], forecast_reference_time=at(-60))
    save(data.expand_dims(height=[1500.0]), folder / "a.nc")


PACKED = {"rain": {"dtype": "u2", "scale_factor": 0.25, "_FillValue": 65535, "zlib": True}}
WRITERS = {
    "plain": lambda f: save(dataset(RAIN), f / "a.nc"),
    "packed": lambda f: save(dataset(RAIN), f / "a.nc", encoding=PACKED),
    "in small chunks": lambda f: save(
        dataset(RAIN).transpose("x", "time", "y"),
        f / "a.nc",
        encoding={"rain": {"zlib": True, "chunksizes": (5, 2, 7)}},
    ),
    "packed netCDF-3": lambda f: save(
        dataset(RAIN),
        f / "a.nc",
        format="NETCDF3_CLASSIC",
        encoding={"rain": {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}},
    ),
    "netCDF-3": lambda f: save(dataset(RAIN), f / "a.nc", format="NETCDF3_CLASSIC"),
    "south first": lambda f: save(dataset(RAIN).isel(y=slice(None, None, -1)), f / "a.nc"),
    "x first": lambda f: save(dataset(RAIN).transpose("x", "time", "y"), f / "a.nc"),
    "unordered": lambda f: save(dataset(RAIN).isel(time=[2, 0, 1]), f / "a.nc"),
    "flux": lambda f: save(dataset(RAIN / 3600, units="kg m-2 s-1"), f / "a.nc"),
    "a code for missing": lambda f: save(dataset(np.nan_to_num(RAIN, nan=-999)), f / "a.nc"),
    "Zarr 2": lambda f: dataset(RAIN).to_zarr(
        f / "a.zarr", zarr_format=2, encoding={"rain": {"chunks": (2, 5, 5)}}
    ),
    "Zarr 3": lambda f: dataset(RAIN).to_zarr(f / "a.zarr", consolidated=False),
    "scalar times": scalar_times,
    "time bounds": time_bounds,
    "gzipped": gzipped,
    "bounds in their own units": bounds_in_their_own_units,
    "start and end": start_and_end,
    "rounding below zero": lambda f: save(dataset(RAIN - 1e-5 * (RAIN == 0)), f / "a.nc"),
    "beside other maps": beside_other_maps,
}


@pytest.mark.parametrize("form", WRITERS)
def test_every_form_gives_the_same_rain(tmp_path, form):
    WRITERS[form](tmp_path / "in")
    found = ingested(tmp_path, tmp_path / "in")
    np.testing.assert_allclose(found["rain_rate"], RAIN, rtol=1e-6)
    assert (found["time"] == at([0, 5, 10])).all() and (found["y"] == dataset(RAIN)["y"]).all()


@pytest.mark.parametrize(
    ("text", "mm_h"),
    [
        ("mm/hr", 1),
        ("mm hr^-1", 1),
        ("mm.h-1", 1),
        ("m s**-1", 3.6e6),
        ("mm/5min", 12),
        ("mm/2.5min", 24),
        ("inches per day", 25.4 / 24),
    ],
)
def test_spellings_of_units(text, mm_h):
    assert np.divide(*parse_units(text)) == pytest.approx(mm_h)


@pytest.mark.parametrize("packed", [False, True])
def test_reflectivity_follows_the_stated_relation(tmp_path, packed):
    dbz = np.tile(np.array([-32, 0, 10, 23, 50.5, 95, np.nan], np.float32), (1, 2, 1))
    encoding = {"dtype": "u1", "scale_factor": 0.5, "add_offset": -32, "_FillValue": 255}
    file = save(
        dataset(dbz, units="dBZ"), tmp_path / "a.nc", encoding={"rain": encoding if packed else {}}
    )
    expected = np.where(dbz <= 0, 0, (10 ** (dbz / 10) / 300) ** (1 / 1.4))
    expected[dbz == 95] = np.nan
    found = ingested(tmp_path, file, z_r="300,1.4")
    np.testing.assert_allclose(found["rain_rate"], expected, rtol=1e-5)
    assert found.attrs["z_r"] == [300, 1.4]
    with pytest.raises(stormlens.UsageError, match="made with z_r"):
        stormlens.ingest_radar(file, tmp_path / "radar")


def test_valid_range_and_undetect_are_honoured(tmp_path):
    data = dataset(np.tile(np.int16([0, 5, 200, 300, -32767]), (1, 2, 1)))
    data["rain"].attrs |= {"valid_range": np.int16([0, 250]), "_Undetect": 200}
    found = ingested(tmp_path, save(data, tmp_path / "a.nc"))["rain_rate"]
    np.testing.assert_array_equal(found[0, 0], [0, 5, 0, np.nan, np.nan])


@pytest.mark.parametrize("name", ["trentino_2016_jun", "knmi_2010_front", "fmi_front_and_showers"])
def test_real_files_equal_xarray(tmp_path, real, name):
    with xarray.open_dataset(real / f"radar/{name}.nc") as file:
        (values,) = file.isel(time=slice(3)).load().data_vars.values()
    found = ingested(
        tmp_path,
        real / f"radar/{name}.nc",
        end=str(values["time"].values[-1] + np.timedelta64(1, "s"))[:19],
    )
    if values.units == "dBZ":
        values = ((10 ** (values / 10) / 200) ** (1 / 1.6)).where(~(values <= 0), 0)
    np.testing.assert_allclose(found["rain_rate"], values, rtol=1e-5)


def test_real_precip_rate_equals_eccodes_within_a_box(tmp_path, real):
    handle = eccodes.codes_new_from_message(real_file("mrms/rate", "*-000000*").read_bytes())
    whole = eccodes.codes_get_values(handle).reshape(3500, 7000)[1500:3000, 3000:6000]
    found = ingested(tmp_path, real / "mrms", bbox="-100,25,-70,40", end="2019-06-10T00:05")
    np.testing.assert_allclose(found["rain_rate"][0], np.where(whole < 0, np.nan, whole), atol=1e-5)
    corner = found.isel(time=0, y=0, x=0)
    assert (corner["latitude"], corner["longitude"]) == pytest.approx((39.995, -99.995), abs=1e-3)
    assert np.isnan(found["rain_rate"]).any() and found["rain_rate"].max() > 50


def test_precip_rate_from_noaas_bucket_fetches_only_the_window(tmp_path, s3):
    for minute in (0, 2, 1440):
        name = f"MRMS_PrecipRate_00.00_{minutes(minute):%Y%m%d-%H%M%S}.grib2.gz"
        content = gzip.compress(grib_message(np.full((30, 40), 7), minutes(minute), number=1))
        key = f"CONUS/PrecipRate_00.00/{minutes(minute):%Y%m%d}/{name}"
        s3.client.put_object(Bucket="noaa-mrms-pds", Key=key, Body=content, ACL="public-read")
    found = ingested(
        tmp_path, "s3://noaa-mrms-pds/CONUS/PrecipRate_00.00/", start=NOON, end=minutes(60)
    )
    assert found["rain_rate"][:, 5, 5].values.tolist() == [7, 7]


@pytest.mark.parametrize("given", ["mapping", "arrays"])
def test_pixels_lie_where_pyproj_puts_them(tmp_path, given):
    data = dataset(showers(1, (60, 90)), km=20.0)
    system = pyproj.CRS.from_cf(LAMBERT)
    to_degrees = pyproj.Transformer.from_crs(system, system.geodetic_crs, always_xy=True)
    east, north = to_degrees.transform(*np.meshgrid(data["x"] * 1000, data["y"] * 1000))
    located = data.drop_vars(["y", "x"]).assign(lat=(("y", "x"), north), lon=(("y", "x"), east))
    found = ingested(
        tmp_path, save(projected(data) if given == "mapping" else located, tmp_path / "a.nc")
    )
    np.testing.assert_allclose(
        [found["latitude"][0], found["longitude"][0]], [north, east], atol=1e-4
    )
    plane = open_store(tmp_path / "radar").manifest.plane
    np.testing.assert_allclose(
        plane.pixels_at(north[7, [3, 80]], east[7, [3, 80]]), [[7, 7], [3, 80]], atol=0.01
    )
    assert plane.usual_km() == pytest.approx(20, rel=0.01)
    raw = xarray.open_zarr(tmp_path / "radar", group="RADAR")
    assert raw["rain_rate"].equals(raw["rain_rate"].copy(data=found["rain_rate"].values))
    assert (raw["x"] == found["x"]).all()


@pytest.mark.parametrize("factor", [1, 1000])
def test_a_false_origin_in_kilometres_or_metres(tmp_path, factor):
    data = dataset(RAIN)
    data = projected(
        data.assign_coords(x=data["x"].copy(data=data["x"] + 400)), false_easting=400 * factor
    )
    found = ingested(tmp_path, save(data, tmp_path / "a.nc"))
    assert found["longitude"][0, 0, 0] == pytest.approx(179.9)


def test_a_file_that_is_put_back_with_an_older_date_is_taken(tmp_path):
    ingested(tmp_path, file := save(dataset(RAIN + 1), tmp_path / "a.nc"))
    os.utime(save(dataset(RAIN), file), (1e9, 1e9))
    np.testing.assert_array_equal(ingested(tmp_path, file)["rain_rate"], RAIN)


def test_another_radars_grid_is_set_aside(tmp_path):
    save(projected(dataset(RAIN)), tmp_path / "in/a.nc")
    save(
        projected(dataset(RAIN[:1], [15]), latitude_of_projection_origin=53.0), tmp_path / "in/b.nc"
    )
    outcome = stormlens.ingest_radar(tmp_path / "in", tmp_path / "radar")
    assert outcome.written == 3 and "is on another grid" in outcome.set_aside[0].cause


@pytest.mark.parametrize(
    ("change", "message", "remedy"),
    [
        (
            lambda d: d.assign(dbz=d["rain"].assign_attrs(units="dBZ")),
            r"rain \(mm h-1\), dbz \(dBZ\)",
            {"variable": "rain"},
        ),
        (
            lambda d: d.assign(rain=(d["rain"] / 12).assign_attrs(units="mm")),
            "--accumulation",
            {"accumulation": 5},
        ),
        (
            lambda d: d.assign(rain=d["rain"].drop_attrs(deep=False)),
            r"rain \(no units\)",
            {"variable": "rain", "units": "mm/h"},
        ),
        (lambda d: d.isel(time=slice(0)), "no frame yet", None),
        (lambda d: d.drop_vars("time"), "has no time", None),
        (lambda d: d.drop_vars(["x", "y"]), "does not say where", None),
        (lambda d: d.assign_coords(x=d["x"].copy(data=d["x"] ** 2)), "uneven steps in x", None),
        (lambda d: d.expand_dims(level=2), "not a map for each time", None),
    ],
)
def test_a_file_that_leaves_doubt_names_the_cause(tmp_path, change, message, remedy):
    file = save(change(dataset(RAIN)), tmp_path / "a.nc")
    with pytest.raises(stormlens.StormlensError, match=message):
        stormlens.ingest_radar(file, tmp_path / "radar")
    assert not (tmp_path / "radar").exists()
    if remedy:
        np.testing.assert_allclose(ingested(tmp_path, file, **remedy)["rain_rate"], RAIN, rtol=1e-6)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_a_file_cut_short_is_never_dry(tmp_path, command, form):
    save(dataset(RAIN), tmp_path / "in/a.nc")
    bad = save(dataset(RAIN, [15, 20, 25]), tmp_path / "in/b.nc", format=form)
    bad.write_bytes(bad.read_bytes()[:-700])
    code, printed = command("ingest", "radar", tmp_path / "in", "-o", tmp_path / "radar")
    assert (code, "b.nc is" in printed, len(loaded(tmp_path / "radar")["time"])) == (3, True, 3)


def test_a_rerun_opens_and_writes_only_what_is_new(tmp_path, monkeypatch):
    file = save(dataset(RAIN[:2]), tmp_path / "in/a.nc")
    save(dataset(RAIN[:1], [-60]), tmp_path / "in/b.nc")
    stormlens.ingest_radar(tmp_path / "in", tmp_path / "radar")
    before = snapshot(tmp_path / "radar")
    with monkeypatch.context() as patch:
        patch.setattr(cf_radar, "variables_of", None)
        assert stormlens.ingest_radar(tmp_path / "in", tmp_path / "radar").unchanged == 3
    assert snapshot(tmp_path / "radar") == before
    grown = RAIN + np.float32([0, 1, 0])[:, None, None]
    save(dataset(grown), file)
    older = save(dataset(RAIN + 9), tmp_path / "in/c.nc")
    os.utime(older, (1e9, 1e9))
    assert stormlens.ingest_radar(tmp_path / "in", tmp_path / "radar").written == 2
    np.testing.assert_array_equal(loaded(tmp_path / "radar")["rain_rate"][1:], grown)


def test_a_wider_window_and_damage_are_taken_up(tmp_path):
    file = save(dataset(RAIN), tmp_path / "a.nc")
    assert len(ingested(tmp_path, file, every=10)["time"]) == 2
    assert len(ingested(tmp_path, file)["time"]) == 3
    flip_a_bit(tmp_path / "radar/RADAR/rain_rate/c.0.0.0")
    with pytest.raises(stormlens.DamagedStoreError):
        stormlens.check(tmp_path / "radar")
    np.testing.assert_array_equal(ingested(tmp_path, file)["rain_rate"], RAIN)
    assert stormlens.check(tmp_path / "radar").scenes == 3


def test_a_killed_run_is_finished_by_the_next(tmp_path):
    file = save(dataset(RAIN), tmp_path / "a.nc")
    line = ["ingest", "radar", file, "--chunk-scenes", 1, "--batch-scenes", 1, "-o"]
    _, moments = run_command([*line, tmp_path / "whole"], tmp_path / "whole")
    for moment in np.random.default_rng(0).integers(1, moments, 3).tolist():
        run_command([*line, tmp_path / f"{moment}"], tmp_path / f"{moment}", moment, signal.SIGKILL)
        stormlens.ingest_radar(file, tmp_path / f"{moment}")
        np.testing.assert_array_equal(loaded(tmp_path / f"{moment}")["rain_rate"], RAIN)


def test_objects_and_texture_of_radar_keep_its_grid(tmp_path):
    rain = np.zeros((1, 40, 50), np.float32)
    rain[0, 10:15, 20:25] = 8
    archive = ingested(tmp_path, save(projected(dataset(rain)), tmp_path / "a.nc"))
    stormlens.segment(tmp_path / "radar", tmp_path / "cells", variable="rain_rate", smoothing=0)
    (cell,) = pd.read_parquet(tmp_path / "cells/objects.parquet").itertuples()
    assert (cell.area_km2, cell.latitude) == pytest.approx(
        (100, archive["latitude"][0, 12, 22].item()), rel=5e-3
    )
    stormlens.texture_store(
        tmp_path / "radar", tmp_path / "t", variable="rain_rate", window=5, stride=5
    )
    np.testing.assert_allclose(
        loaded(tmp_path / "t")["latitude"], archive["latitude"][:, 2::5, 2::5]
    )


@pytest.mark.parametrize("name", ["été [1] #2?", os.fsdecode(b"caf\xe9")], ids=["signs", "latin-1"])
def test_a_folder_may_have_any_name(tmp_path, name):
    save(dataset(RAIN[:2]), tmp_path / "in/a.nc")
    dataset(RAIN[2:], [10]).to_zarr(tmp_path / "in/b.zarr", consolidated=False)
    folder = (tmp_path / "in").rename(tmp_path / name)
    np.testing.assert_array_equal(ingested(tmp_path, folder)["rain_rate"], RAIN)
    assert stormlens.ingest_radar(folder, tmp_path / "radar").unchanged == 3
