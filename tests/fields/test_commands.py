"""`texture` and `segment` over stores."""

import shutil
import signal

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray
from scipy import ndimage
from skimage import feature, measure, morphology

import stormlens
from stormlens.fields import texture_store
from stormlens.kernels import cells
from tests.support.fields import cell_rule, hills
from tests.support.noaa_files import counts_of, minutes, write_abi, write_scan
from tests.support.processes import run_command
from tests.support.stores import flip_a_bit, loaded, snapshot

KELVIN = {"variable": "temperature"}


def table_of(store):
    return pd.read_parquet(store / "objects.parquet")


@pytest.mark.parametrize(
    ("variable", "settings", "layout"),
    [
        ("temperature", {}, {}),
        ("temperature", {"window": (4, 9), "stride": (3, 1)}, {"chunk_size": 11, "tile_size": 11}),
        (
            "reflectance",
            {"window": 5, "features": ["entropy"]},
            {"chunk_size": 99, "tile_size": 99},
        ),
        ("reflectance", {"window": 3, "stride": 41}, {"chunk_size": 4, "tile_size": 4}),
        ("convection", {"window": 4, "stride": 4, "levels": 2}, {"batch_scenes": 5}),
    ],
)
def test_a_texture_store_holds_what_the_function_gives(
    storms, tmp_path, monkeypatch, variable, settings, layout
):
    monkeypatch.setattr(texture_store, "LARGEST_SIDE_READ", 70 if layout else 4096)
    stormlens.texture_store(storms.archive, tmp_path / "t", variable=variable, **settings, **layout)
    usual = texture_store.USUAL_RANGES[variable]
    expected = stormlens.texture(
        stormlens.open(storms.archive)[variable], value_range=usual, **settings
    )
    ours, plain = loaded(tmp_path / "t"), xarray.open_zarr(tmp_path / "t", group="G16-M1")
    assert list(ours) == list(expected)
    for name, values in expected.compute().items():
        np.testing.assert_array_equal(ours[name], values)
        np.testing.assert_array_equal(plain[name], values)
    assert stormlens.check(tmp_path / "t").scenes == 12


def test_a_strided_store_knows_where_its_windows_lie(storms, tmp_path, command):
    for variable, stride, part in (
        ("reflectance", 4, slice(None)),
        ("temperature", 3, slice(1, None, 3)),
    ):
        flags = ("--variable", variable, "--window", stride, "--stride", stride, "--no-symmetric")
        more = (
            "--features",
            "mean,ASM",
            "--angles",
            "0,22.5",
            "--distances",
            "1,2",
            "--combine",
            "separate",
        )
        assert command("texture", storms.archive, "-o", tmp_path / variable, *flags, *more)[0] == 0
        ours = loaded(tmp_path / variable)
        np.testing.assert_allclose(
            ours["latitude"], loaded(storms.archive)["latitude"][:, part, part]
        )
    assert list(ours)[:3] == ["mean_d1_a0", "ASM_d1_a0", "mean_d1_a22p5"]
    assert "24 x 30 pixels at 6 km" in command("info", tmp_path / variable)[1]
    stormlens.segment(tmp_path / variable, tmp_path / "s", variable="mean_d1_a0", below=10)
    np.testing.assert_allclose(loaded(tmp_path / "s")["longitude"], ours["longitude"])


@pytest.mark.parametrize("steps", [None, 3])
@pytest.mark.parametrize("connectivity", [1, 2])
def test_markers_are_those_of_scipy_and_scikit_image(steps, connectivity):
    field = hills((60, 70), steps=steps, gaps=0.02)
    known, rule = field == field, cell_rule(1.5, limit=9)
    weight, total = (
        ndimage.gaussian_filter(a * 1.0, 1.5, mode="constant")
        for a in (known, np.nan_to_num(field))
    )
    np.testing.assert_allclose(
        cells.depth_of(field, rule), np.where(known, total / weight, np.nan), atol=2e-6
    )

    rule = cell_rule(0, limit=0.7, prominence=0.8, connectivity=connectivity)
    depth, around = cells.depth_of(field, rule), ndimage.generate_binary_structure(2, connectivity)
    expected = morphology.h_minima(np.nan_to_num(depth.astype(float), nan=99), 0.8, around)
    np.testing.assert_array_equal(cells.deep_minima(depth, rule), expected)
    np.testing.assert_array_equal(
        cells.components(expected > 0, connectivity)[0], ndimage.label(expected, around)[0]
    )

    ranks = -depth.ravel().argsort(kind="stable").argsort().reshape(depth.shape) + depth.size
    peaks = feature.peak_local_max(ranks * (depth == depth), 4, 0, exclude_border=False)
    assert np.argwhere(cells.lowest_apart(depth, 4)[0]).tolist() == sorted(peaks.tolist())


@pytest.mark.parametrize("markers", [{}, {"prominence": 2, "connectivity": 2}])
def test_the_table_is_scikit_images_of_the_labels_on_a_real_scene(real, tmp_path, markers):
    stormlens.ingest_abi(real / "abi/supercells", archive := tmp_path / "a")
    stormlens.segment(archive, tmp_path / "s", **KELVIN, smoothing=0, **markers)
    scene, labels = (
        loaded(archive).isel(time=0),
        loaded(tmp_path / "s")["labels"][0].values.astype(int),
    )
    np.testing.assert_array_equal(labels > 0, scene["temperature"] <= 235)
    names = ("label", "area", "centroid", "bbox", "intensity_min", "intensity_mean")
    expected = pd.DataFrame(measure.regionprops_table(labels, scene["temperature"].values, names))
    table = table_of(tmp_path / "s")
    ours = table.drop(columns=["sector", "time", "area_km2", "latitude", "longitude"])
    assert len(table) > 5
    np.testing.assert_allclose(ours, expected, 1e-6)
    assert (table["time"] == scene["time"].values).all()
    centre = table["centroid_y"], table["centroid_x"]
    for name in ("latitude", "longitude"):
        np.testing.assert_allclose(
            table[name], ndimage.map_coordinates(scene[name], centre, order=1), atol=1e-4
        )
    middle = table.loc[table["area"].idxmax()]
    y, x = int(middle["centroid_y"]), int(middle["centroid_x"])
    corners = (
        scene[name].values[[y, y + 1, y + 1, y], [x, x, x + 1, x + 1]]
        for name in ("longitude", "latitude")
    )
    km2 = abs(pyproj.Geod(ellps="GRS80").polygon_area_perimeter(*corners)[0]) / 1e6
    assert middle["area_km2"] / middle["area"] == pytest.approx(km2, 1e-2)


def test_small_weak_and_missing_are_each_what_they_are(tmp_path):
    kelvin, flags = np.full((12, 16), 280.0), np.zeros((12, 16))
    kelvin[1:5, 1:5], kelvin[2, 7], flags[10] = 200, 220, 3
    write_abi(tmp_path / "in", 13, counts_of(kelvin), flags=flags)
    write_abi(tmp_path / "in", 13, counts_of(kelvin * 0 + 280), minutes(1440))
    write_abi(tmp_path / "in", 2, start=minutes(1))
    stormlens.ingest_abi(tmp_path / "in", tmp_path / "a")
    for least, areas in ((1, [16, 1]), (2, [16])):
        out = tmp_path / str(least)
        assert (
            stormlens.segment(tmp_path / "a", out, **KELVIN, smoothing=0, min_area=least).written
            == 2
        )
        labels = loaded(out)["labels"].values
        assert (
            table_of(out)["area"].tolist()
            == areas
            == [(labels == n + 1).sum() for n in range(len(areas))]
        )
        np.testing.assert_array_equal(np.isnan(labels[0]), flags > 0)


def test_reruns_take_up_only_what_changed_and_chunks_change_nothing(tmp_path):
    archive, cold = tmp_path / "a", {**KELVIN, "below": 240, "min_distance": 2}
    for minute, options, written in (
        (1, {}, 1),
        (0, {}, 1),
        (1, {}, 0),
        (1, {"seed": 7, "issued_after_s": 99}, 1),
    ):
        stormlens.ingest_abi(write_scan(tmp_path, minute, **options), archive, chunk_size=5)
        assert (
            stormlens.segment(archive, tmp_path / "s", **cold, chunk_size=5, tile_size=5).written
            == written
        )
        assert stormlens.texture_store(archive, tmp_path / "t", **KELVIN).written == written
    stormlens.segment(archive, tmp_path / "once", **cold)
    assert loaded(tmp_path / "s").identical(loaded(tmp_path / "once"))
    assert table_of(tmp_path / "s").equals(table_of(tmp_path / "once"))
    with pytest.raises(stormlens.UsageError, match="levels 32, not 8"):
        stormlens.texture_store(archive, tmp_path / "t", **KELVIN, levels=8)


@pytest.mark.parametrize(("value", "sigma", "sign"), [(235, 1, 1), (220, 1, -1), (35.1, 2.5, 1)])
def test_a_flat_field_at_the_threshold_is_one_object(value, sigma, sign):
    field = np.full((60, 60), value, np.float32)
    field[20:23, 20:23] = np.nan
    labels, _ = cells.find_cells(field, cell_rule(sigma, sign, sign * value, distance=10))
    np.testing.assert_array_equal(labels, field == field)


def test_dropped_labels_take_their_objects_and_earlier_revisions_along(tmp_path):
    archive, out = tmp_path / "a", tmp_path / "s"
    for minute, options in ((0, {}), (1, {}), (1, {"seed": 7, "issued_after_s": 99})):
        stormlens.ingest_abi(write_scan(tmp_path, minute, **options), archive)
        stormlens.segment(archive, out, **KELVIN, below=240, chunk_scenes=1)
    (out / "G16-M1/labels/c.2.0.0").unlink()
    assert stormlens.check(out, drop=True).scenes == 1
    assert set(table_of(out)["time"].dt.minute) == {0}
    assert stormlens.segment(archive, out, **KELVIN, below=240).written == 1


def test_a_variable_of_a_negative_angle_is_repaired(storms, tmp_path):
    settings = {**KELVIN, "features": "mean", "angles": -45, "combine": "separate"}
    stormlens.texture_store(storms.archive, out := tmp_path / "t", **settings)
    flip_a_bit(out / "G16-M1/mean_a-45/c.0.0.0")
    with pytest.raises(stormlens.DamagedStoreError):
        stormlens.check(out)
    assert stormlens.texture_store(storms.archive, out, **settings).repaired == 12
    assert stormlens.check(out).scenes == 12


def test_a_box_leaves_the_rest_missing(storms, tmp_path):
    stormlens.segment(storms.archive, tmp_path / "s", **KELVIN, bbox="-110,30,-100.3,50")
    scenes = loaded(tmp_path / "s")
    assert 0 < scenes["labels"].isnull().mean() < 1
    assert (scenes["labels"].isnull() == (scenes["longitude"] > -100.3)).all()


def test_a_damaged_table_or_a_kill_is_made_good(storms, tmp_path, command):
    arguments = ("segment", storms.archive, "--variable", "temperature", "--chunk-scenes", 3, "-o")
    _, moments = run_command([*arguments, whole := tmp_path / "whole"], whole)
    damaged = shutil.copytree(whole, tmp_path / "damaged")
    first, second, *_ = sorted((damaged / "objects.parquet").iterdir())
    first.unlink()
    second.write_bytes(second.read_bytes()[:-20])
    flip_a_bit(damaged / "G16-M1/labels/c.3.0.0")
    assert "damaged in 3 places" in command("check", damaged)[1]
    killed = [
        tmp_path / str(moment) for moment in range(moments // 6, moments * 9 // 10, moments // 6)
    ]
    for store in killed:
        assert run_command([*arguments, store], store, int(store.name), signal.SIGKILL)[0] == -9
    for store in (damaged, *killed):
        assert command(*arguments, store)[0] == command("check", store)[0] == 0
        assert loaded(store).identical(loaded(whole))
        assert table_of(store).equals(table_of(whole))


def test_both_are_steps_of_a_job_with_stores_on_s3(storms, s3, tmp_path):
    lab = s3.private_bucket()
    steps = (
        f'[[steps]]\ncommand = "{n}"\nstore = "{storms.tops}"\noutput = "{lab}/{n}"\n'
        for n in ("texture", "segment")
    )
    (job := tmp_path / "job.toml").write_text(
        'variable = "probability"\nwindow = 3\n' + "".join(steps)
    )
    assert [step.new for step in stormlens.run(job, dry_run=True).steps] == [12, 12]
    assert [[step.scenes for step in stormlens.run(job).steps] for _ in range(2)] == [
        [12, 12],
        [0, 0],
    ]
    assert "source_model_sha256" in stormlens.info(f"{lab}/segment").manifest.settings
    assert stormlens.check(f"{lab}/segment").scenes == 12


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("texture",), "--variable"),
        (("texture", "--variable", "rain"), "no variable rain. It has reflectance, temperature"),
        (("texture", "--variable", "temperature", "--value-range", "3"), "value_range"),
        (("segment", "--variable", "reflectance"), "Give above or below"),
        (
            ("segment", "--variable", "temperature", "--above", 1, "--below", 2),
            "either above or below",
        ),
        (
            ("segment", "--variable", "temperature", "--prominence", 1, "--min-distance", 2),
            "either",
        ),
    ],
)
def test_a_wrong_call_is_named_and_leaves_nothing(storms, tmp_path, command, arguments, words):
    code, printed = command(*arguments, storms.archive, "-o", tmp_path / "out")
    assert (code, words in printed, snapshot(tmp_path)) == (2, True, {})


def test_segment_says_how_many_objects_there_are(tmp_path, command):
    kelvin = np.full((20, 40), 280.0)
    kelvin[5:12, 3:9] = kelvin[5:12, 30:36] = 200
    stormlens.ingest_abi(write_abi(tmp_path, 13, counts_of(kelvin)), archive := tmp_path / "a")
    for below, words in ((235, "lists 2 objects"), (-50, "lists 0 objects")):
        flags = "--variable", "temperature", "--below", below, "-o", tmp_path / str(below)
        assert words in command("segment", archive, *flags)[1]
    with pytest.raises(stormlens.StormlensError, match=r"No scene of .*/a has convection yet"):
        stormlens.segment(archive, tmp_path / "labels", variable="convection")
