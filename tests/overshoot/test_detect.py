import h5py
import numpy as np
import pytest
from scipy import ndimage

import stormlens
from tests.support.noaa_files import (
    NOON,
    minutes,
    random_counts,
    write_abi,
    write_radar,
    write_scan,
)
from tests.support.real import real_file, retimed_copy
from tests.support.reference import tops_by_geodesics
from tests.support.stores import loaded, snapshot


@pytest.mark.parametrize(("folder", "tops"), [("supercells", 8), ("clear", 0)])
def test_real_tops_match_a_plain_version_of_the_method(real, tmp_path, folder, tops):
    stormlens.ot_detect(real / "abi" / folder, tmp_path / "tops")
    scene = loaded(tmp_path / "tops").isel(time=0)
    steps = 56e-6 * np.arange(500)
    place = scene["x_origin"].item() + steps, scene["y_origin"].item() - steps
    found, mask = tops_by_geodesics(
        scene["temperature"].values, *place, scene["projection_longitude"].item()
    )
    assert len(found) == tops
    np.testing.assert_array_equal(scene["detected"], mask)
    assert "probability" not in scene


def test_no_missing_pixel_turns_a_real_top_into_no_storm(real, tmp_path):
    stormlens.ot_detect(real / "abi" / "supercells", tmp_path / "whole")
    scene = loaded(tmp_path / "whole").isel(time=0)
    tops, count = ndimage.label(scene["detected"], np.ones((3, 3)))
    copy = retimed_copy(real_file("abi/supercells", "*.nc"), tmp_path, NOON)
    with h5py.File(copy, "r+") as file:
        for centre in ndimage.minimum_position(scene["temperature"], tops, range(1, count + 1)):
            file["DQF"][centre] = 3
    stormlens.ot_detect(copy, tmp_path / "holed")
    assert not (loaded(tmp_path / "holed")["detected"].values[0][tops > 0] == 0).any()


def test_every_takes_a_scene_that_can_be_used(storms, tmp_path):
    write_abi(tmp_path / "in", 2)
    write_abi(tmp_path / "in", 13, start=minutes(1))
    write_scan(tmp_path / "in", 2)[1].write_bytes(b"")
    for minute in (3, 4):
        write_scan(tmp_path / "in", minute)
    stormlens.ingest_abi((tmp_path / "in").glob("*.nc"), tmp_path / "archive")
    for source in ("in", "archive"):
        stormlens.ot_detect(tmp_path / source, tmp_path / f"{source}.zarr", storms.model, every=10)
        assert loaded(tmp_path / f"{source}.zarr")["time"].dt.minute.values.tolist() == [3]


def test_a_reissued_band_without_its_partner_is_not_called_up_to_date(storms, tmp_path, caplog):
    stormlens.ot_detect(write_scan(tmp_path), tmp_path / "tops", storms.model)
    later = [write_abi(tmp_path, 13, issued_after_s=99), *write_scan(tmp_path, 1)]
    outcome = stormlens.ot_detect(later, tmp_path / "tops", storms.model)
    assert (outcome.written, outcome.unchanged) == (1, 0)
    assert "1 scene left out" in caplog.text
    assert loaded(tmp_path / "tops")["detected"].notnull().all()


@pytest.mark.parametrize("with_model", [True, False])
def test_files_and_their_archive_give_the_same(real, storms, tmp_path, with_model):
    files, options = (
        real / "abi" / "day",
        {"model": storms.model, "max_zenith": 80} if with_model else {},
    )
    stormlens.ingest_abi(files, tmp_path / "archive")
    stormlens.ot_detect(files, tmp_path / "direct", **options)
    stormlens.ot_detect(tmp_path / "archive", tmp_path / "stored", **options)
    direct = loaded(tmp_path / "direct")
    assert direct.identical(loaded(tmp_path / "stored"))
    assert direct["detected"].notnull().all()
    assert direct["temperature"].equals(loaded(tmp_path / "archive")["temperature"])


def test_detections_are_the_models_probabilities_of_the_features(storms, tmp_path):
    stormlens.ot_features(storms.archive, tmp_path / "features")
    features, model = loaded(tmp_path / "features"), stormlens.load_model(storms.model)
    tops = loaded(storms.tops)
    expected = model.probability(**{name: values.values for name, values in features.items()})
    np.testing.assert_allclose(tops["probability"], expected, atol=1e-7)
    np.testing.assert_array_equal(tops["detected"], tops["probability"] > model.threshold)
    assert tops["detected"].sum() > 100
    assert (tops.attrs["model_sha256"], tops.attrs["synthetic"]) == (model.sha256(), 1)


@pytest.mark.parametrize("folder", ["day", "night"])
def test_a_low_sun_is_said_and_is_not_no_storm(real, storms, tmp_path, command, folder):
    code, printed = command(
        "ot",
        "detect",
        real / "abi" / folder,
        "--model",
        storms.model,
        "--part",
        "day",
        "-o",
        tmp_path,
    )
    assert code == 0
    assert "of the pixels were not assessed: the sun was too low" in printed
    assert "--max-zenith" in printed and "trained on synthetic scenes" in printed
    assert loaded(tmp_path)["detected"].isnull().mean() > 0.99


@pytest.mark.parametrize("with_model", [True, False])
def test_flagged_pixels_and_those_outside_the_box_are_not_assessed(storms, tmp_path, with_model):
    write_abi(tmp_path, 2)
    write_abi(tmp_path, 13, np.full((12, 16), 900), flags=np.eye(12, 16) * 4)
    box = (-110, 30, -101.05, 50)
    outcome = stormlens.ot_detect(
        tmp_path, tmp_path / "tops", storms.model if with_model else None, bbox=box
    )
    scene = loaded(tmp_path / "tops").isel(time=0)
    outside = scene["longitude"].values > box[2]
    assert 0 < outside.sum() == outcome.pixels["outside"] < outside.size
    np.testing.assert_array_equal(scene["detected"].isnull(), outside | np.eye(12, 16, dtype=bool))


def test_a_day_part_does_not_fit_data_without_channel_2(storms, tmp_path, command):
    output = tmp_path / "new" / "tops"
    code, printed = command(
        "ot",
        "detect",
        write_abi(tmp_path, 13),
        "--model",
        storms.model,
        "--part",
        "day",
        "-o",
        output,
    )
    assert (code, printed.count("\n"), "leave out --model" in printed) == (1, 1, True)
    assert not output.parent.exists()


def test_a_bad_channel_2_is_reported_even_where_it_is_not_needed(storms, tmp_path):
    write_scan(tmp_path / "in", 720)[0].write_bytes(b"")
    write_scan(tmp_path / "in", 721)
    for name, model in (("texture", None), ("night", storms.model)):
        stormlens.ot_detect(tmp_path / "in", tmp_path / name, model, start=minutes(721))
        assert len(stormlens.ot_detect(tmp_path / "in", tmp_path / name, model).set_aside) == 1


def test_only_scenes_with_new_input_are_redone_and_their_labels_stay(storms, tmp_path):
    archive, tops = tmp_path / "archive", tmp_path / "tops"

    def written():
        stormlens.ingest_abi(tmp_path / "in", archive)
        by_model = stormlens.ot_detect(archive, tops, storms.model)
        return by_model.written, stormlens.ot_detect(archive, tmp_path / "texture").written

    write_scan(tmp_path / "in", 0)
    write_abi(tmp_path / "in", 13, start=minutes(1))
    assert written() == (2, 2)
    assert loaded(tops)["detected"][1].isnull().all()
    stormlens.ingest_mrms(write_radar(tmp_path, 6), tops)
    assert written() == (0, 0)
    write_abi(tmp_path / "in", 2, start=minutes(1))
    assert written() == (1, 0)
    write_abi(tmp_path / "in", 13, random_counts(13, seed=4), issued_after_s=99)
    assert written() == (1, 1)
    stormlens.ot_detect(archive, tmp_path / "fresh", storms.model)
    assert loaded(tops)["probability"].equals(loaded(tmp_path / "fresh")["probability"])
    assert (loaded(tops)["convection"] == 1).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": None}, "method explainable boosting machine, not infrared"),
        ({"max_zenith": 70}, "max_zenith 65.0, not 70.0"),
        ({"part": "day"}, "part both, not day"),
        ({"threshold": 0.9}, "threshold"),
        ({"bbox": "-110,30,-90,50"}, "bbox"),
    ],
)
def test_other_settings_never_mix_into_a_store(storms, change, message):
    before = snapshot(storms.tops)
    with pytest.raises(stormlens.UsageError, match=message):
        stormlens.ot_detect(storms.archive, storms.tops, **{"model": storms.model} | change)
    assert snapshot(storms.tops) == before


def test_real_scenes_never_mix_with_synthetic_ones(storms, tmp_path):
    with pytest.raises(stormlens.UsageError, match="synthetic"):
        stormlens.ingest_abi(write_scan(tmp_path), storms.archive)
