"""What `stormlens bench` reports. How fast anything is plays no part."""

import json

import jsonschema
import pytest
from matplotlib.image import imread

import stormlens
from tests.support.noaa_files import write_scan
from tests.support.processes import ROOT
from tests.support.stores import snapshot

QUICK = {"seconds": 0.01, "workers": 3}


def test_with_no_source_it_measures_synthetic_scenes_and_says_so(tmp_path, command):
    code, printed = command("bench", "-o", tmp_path, "--seconds", 0.01, "--workers", 2)
    result = json.loads((tmp_path / "bench.json").read_text())
    jsonschema.validate(result, json.loads((ROOT / "schemas/bench.schema.json").read_text()))
    assert (code, result["synthetic"], "synthetic scenes" in printed) == (0, True, True)
    assert all(rate["stage"] in printed for rate in result["stages"])
    assert imread(tmp_path / "bench.png").std() > 0
    assert {path.name for path in tmp_path.iterdir()} == {".lock", "bench.json", "bench.png"}


def test_an_archive_is_only_read_and_a_year_follows_from_the_pixel_rate(storms, tmp_path):
    before = snapshot(storms.archive)
    result = stormlens.bench(storms.archive, tmp_path, storms.model, **QUICK)
    assert snapshot(storms.archive) == before
    assert (result.shape, result.sample) == ((72, 90), 12)
    assert [rate.workers for rate in result.scaling] == [1, 2, 3] * 2
    assert {"read only", "verify by model"} < {rate.stage for rate in result.stages}
    for rate in result.stages:
        pixels_a_second = rate.scenes * 72 * 90 / rate.seconds
        assert rate.pixels_per_second == pytest.approx(pixels_a_second)
        scans = {
            "mesoscale": 1_051_200 * 250_000,
            "conus": 105_120 * 3_750_000,
            "full_disk": 52_560 * 29_419_776,
        }
        assert rate.hours_a_year == pytest.approx(
            {k: v / pixels_a_second / 3600 for k, v in scans.items()}
        )


def test_files_add_the_stages_that_read_them(tmp_path):
    for minute in range(3):
        write_scan(tmp_path / "in", minute)
    result = stormlens.bench(tmp_path / "in", tmp_path / "out", **QUICK)
    assert {"ingest", "detect by model, from files"} < {rate.stage for rate in result.stages}
    assert (result.synthetic, result.synthetic_model, result.sample) == (False, True, 3)


def test_someone_elses_file_is_not_replaced(tmp_path, command):
    (tmp_path / "bench.json").write_text("{}")
    assert command("bench", "-o", tmp_path)[0] == 2
    assert (tmp_path / "bench.json").read_text() == "{}"


def test_a_choice_that_leaves_no_synthetic_scene_is_named(tmp_path):
    with pytest.raises(stormlens.UsageError, match="synthetic sample has no scene of G16-M2"):
        stormlens.bench(output=tmp_path / "new", sector="G16-M2", seconds=0.01, workers=1)
    assert not (tmp_path / "new").exists()
