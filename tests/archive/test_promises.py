"""What a store promises to those who read it."""

import contextlib
import json
import tarfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pyproj
import pytest
import xarray
import zarr

import stormlens
from stormlens.archive import dataset, disk, index
from stormlens.archive.writer import writing
from stormlens.kernels.geometry import latitude_longitude
from tests.support.noaa_files import (
    PLAINS,
    minutes,
    random_counts,
    write_abi,
    write_radar,
    write_scan,
)
from tests.support.stores import loaded, snapshot

LAYOUTS = [{"chunk_scenes": 1}, {"chunk_scenes": 2, "chunk_size": 9, "tile_size": 9}]


@pytest.fixture
def archive(tmp_path):
    for minute in (2, 0, 1):
        stormlens.ingest_abi(
            write_scan(tmp_path / "in", minute), tmp_path / "a.zarr", chunk_scenes=1
        )
    return tmp_path / "a.zarr"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_xarray_alone_reads_an_archive(tmp_path, layout):
    store = tmp_path / "a.zarr"
    for minute, options in ((1, {}), (0, {}), (1, {"seed": 7, "issued_after_s": 99})):
        stormlens.ingest_abi(write_scan(tmp_path, minute, **options), store, **layout)
    raw = xarray.open_zarr(store, group="G16-M1")
    assert raw.identical(xarray.open_zarr(store, group="G16-M1", consolidated=False))
    assert raw.identical(xarray.open_zarr(store / "G16-M1"))
    assert list(xarray.open_datatree(store, engine="zarr").children) == ["G16-M1"]
    # As docs/stores.md shows.
    whole = raw.isel(time=raw["layers"].values > 0).sortby("revision")
    scenes = whole.drop_duplicates("time", keep="last").sortby("time")
    reflectance = scenes.kappa0 * (
        scenes.visible_counts * scenes.visible_scale + scenes.visible_offset
    )

    np.testing.assert_array_equal(
        scenes["visible_counts"], [random_counts(2, seed=n) for n in (0, 7)]
    )
    np.testing.assert_array_equal(scenes["time"], loaded(store)["time"])
    np.testing.assert_allclose(reflectance, loaded(store)["reflectance"], atol=1e-6)
    assert (
        "+proj=geos" in pyproj.CRS.from_cf(raw["projection"].attrs).coordinate_operation.to_proj4()
    )
    assert zarr.open_group(store, mode="r").attrs["stormlens"]["format"] == 1


def test_xarray_alone_reads_detections(storms):
    raw, ours = xarray.open_zarr(storms.tops, group="G16-M1"), loaded(storms.tops)
    for name in ("detected", "probability"):
        np.testing.assert_allclose(raw[name], ours[name], atol=1e-7)


def test_open_is_lazy_and_slices_like_any_array(archive):
    scenes, everything = stormlens.open(archive), loaded(archive)
    assert scenes["reflectance"].dims == ("time", "y_fine", "x_fine")
    assert scenes["latitude"].dims == scenes["convection"].dims == ("time", "y", "x")
    (archive / "G16-M1/visible_counts/c.0.0.0").unlink()  # the last scene's
    part = {"time": [1, 0], "y_fine": slice(3, 20, 2), "x_fine": 5, "y": -1}
    assert scenes.isel(part).compute().identical(everything.isel(part))


def test_open_works_out_a_position_once_and_each_scene_keeps_its_own(tmp_path, monkeypatch):
    origins = [PLAINS, (PLAINS[0] + 0.01, PLAINS[1]), PLAINS]
    files = [write_abi(tmp_path, 13, start=minutes(n), origin=at) for n, at in enumerate(origins)]
    stormlens.ingest_abi(files, tmp_path / "a.zarr", chunk_scenes=1)
    monkeypatch.setattr(dataset, "latitude_longitude", spy := Mock(wraps=latitude_longitude))
    scenes = stormlens.open(tmp_path / "a.zarr")
    east = scenes.compute(scheduler="synchronous")["longitude"].values
    assert spy.call_count == 2
    assert (east[0] == east[2]).all() and (east[1] > east[0]).all()
    before, east[:] = east.copy(), 0
    np.testing.assert_array_equal(scenes["longitude"], before)


def test_a_newer_format_is_refused(archive):
    root = json.loads((archive / "zarr.json").read_text())
    root["attributes"]["stormlens"] |= {"format": 2, "new": 1}
    (archive / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(stormlens.StormlensError, match=r"format 2.*Upgrade"):
        stormlens.open(archive)


def test_a_reader_keeps_the_scenes_that_it_opened(archive, tmp_path):
    opened, expected = stormlens.open(archive), loaded(archive)
    stormlens.ingest_abi(write_scan(tmp_path, 0, seed=5, issued_after_s=99), archive)
    stormlens.ingest_mrms(write_radar(tmp_path, 6), archive)
    assert opened.compute().identical(expected)


def test_a_second_writer_exits_75(archive, tmp_path, command):
    with writing(archive):
        assert command("ingest", "abi", tmp_path / "in", "-o", archive)[0] == 75
    assert command("ingest", "abi", tmp_path / "in", "-o", archive)[0] == 0


def test_several_sectors_need_a_name(archive, tmp_path):
    stormlens.ingest_abi(write_scan(tmp_path, sector="M2"), archive)
    with pytest.raises(stormlens.UsageError, match="G16-M1, G16-M2"):
        stormlens.open(archive)
    assert stormlens.open(archive, "G16-M2").sizes["time"] == 1


class Killed(BaseException):
    pass


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_run_that_dies_at_any_write_shows_whole_scenes_and_can_be_finished(
    tmp_path, monkeypatch, layout
):
    monkeypatch.setattr(index, "PAGE_ROWS", 2)
    monkeypatch.setattr(disk, "_sync", lambda paths: None)
    first = [*write_scan(tmp_path / "in", 0), write_abi(tmp_path / "in", 13, start=minutes(1))]
    write_abi(tmp_path / "in", 2, start=minutes(1))
    write_scan(tmp_path / "in", 0, seed=8, issued_after_s=99)
    write_scan(tmp_path / "in", 2)
    stormlens.ingest_abi(first, tmp_path / "old", **layout)
    stormlens.ingest_abi(tmp_path / "in", tmp_path / "new", **layout)
    old, new = loaded(tmp_path / "old"), loaded(tmp_path / "new")
    rename, allowed = Path.replace, 0

    def dying(source, target):
        nonlocal left
        left -= 1
        if left < 0:
            raise Killed
        return rename(source, target)

    while True:
        store, left = tmp_path / f"run{allowed}", allowed
        stormlens.ingest_abi(first, store, **layout)
        with monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(Path, "replace", dying)
            stormlens.ingest_abi(tmp_path / "in", store, workers=1, **layout)
        between = loaded(store)
        assert between.sizes["time"] >= 2
        for time in between["time"].values:
            versions = [whole.sel(time=time) for whole in (old, new) if time in whole["time"]]
            assert any(between.sel(time=time).equals(version) for version in versions)
        stormlens.ingest_abi(tmp_path / "in", store, **layout)
        assert loaded(store).identical(new)
        if left >= 0:
            break
        allowed += 5
    assert allowed > 50


def test_a_band_that_a_dead_run_described_but_never_showed_is_still_new(
    storms, tmp_path, monkeypatch
):
    archive, (visible, infrared) = tmp_path / "archive", write_scan(tmp_path)
    stormlens.ingest_abi(infrared, archive)
    stormlens.ingest_abi(write_scan(tmp_path, 1), archive)
    rename = Path.replace

    def dying(source, target):
        if target.parent.name == "layers":
            raise Killed
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Path, "replace", dying)
        stormlens.ingest_abi(visible, archive)
    stormlens.ot_detect(archive, tmp_path / "tops", storms.model)
    stormlens.ingest_abi(visible, archive)
    stormlens.ot_detect(archive, tmp_path / "tops", storms.model)
    assert loaded(tmp_path / "tops")["detected"].notnull().all()


def released(name, folder):
    """The tar files are never made again. `expected.npz` holds what was read when each was."""
    with tarfile.open(Path(__file__).with_name(name)) as stored:
        stored.extractall(folder, filter="data")
    expected = np.load(folder / "expected.npz")
    names = [key.split(":") for key in expected]
    stores = {store: loaded(folder / store) for store in dict(names)}
    for (store, name), values in zip(names, expected.values(), strict=True):
        np.testing.assert_allclose(stores[store][name].astype(float), values, 1e-6)
    return len(expected), stormlens.load_model(folder / "model.json")


def test_stores_and_a_model_of_format_1_still_open(tmp_path):
    variables, model = released("format-1.tar.gz", tmp_path)
    assert variables > 20
    assert stormlens.ot_detect(tmp_path / "archive", tmp_path / "tops", model).unchanged == 4


def test_a_model_of_format_2_and_its_stores_still_open(tmp_path):
    """From release 0.6.0: a day scene and a night scene, and an edited model of few bins."""
    variables, model = released("format-2.tar.gz", tmp_path)
    assert variables == 19
    assert (len(model.terms), len(model.night.terms), len(model.revisions[0].edits)) == (14, 9, 2)
    archive, before = tmp_path / "archive", snapshot(tmp_path)
    reruns = (
        stormlens.ot_detect(archive, tmp_path / "tops", model),
        stormlens.ot_detect(archive, tmp_path / "window", tropopause=212),
        stormlens.ot_features(archive, tmp_path / "features", feature_set="extended"),
    )
    assert [(rerun.written, rerun.unchanged) for rerun in reruns] == [(0, 2)] * 3
    assert snapshot(tmp_path) == before
    stormlens.ot_detect(archive, tmp_path / "anew", model)
    xarray.testing.assert_allclose(loaded(tmp_path / "anew"), loaded(tmp_path / "tops"), atol=1e-4)
