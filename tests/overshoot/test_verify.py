import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import stormlens
from stormlens.verify.scores import COUNTS
from tests.support.noaa_files import counts_of, minutes, write_abi, write_radar, write_scan
from tests.support.stores import loaded, published


@pytest.fixture(scope="module")
def report(storms, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    stormlens.ot_verify(storms.tops, folder, storms.archive)
    return folder


def counts_in(record):
    return [record[name] for name in COUNTS]


def test_the_models_own_days_are_counted_apart(storms, report):
    summary = json.loads((report / "summary.json").read_text())
    training = stormlens.load_model(storms.model).training
    detected, labels = loaded(storms.tops)["detected"], loaded(storms.archive)["convection"]
    for split, days in (
        ("unseen", training.test_days),
        ("validation", training.validation_days),
        ("training", training.training_days),
    ):
        chosen = detected["time"].dt.date.isin(days)
        expected = stormlens.contingency(detected[chosen], labels[chosen])
        assert counts_in(summary["splits"][split]) == expected.tolist()
    assert counts_in(summary["splits"]["all"]) == stormlens.contingency(detected, labels).tolist()
    assert summary.items() >= summary["splits"]["unseen"].items()
    assert summary["splits"]["validation"]["csi"] == training.validation_csi
    assert summary["not_assessed_because"] == {"no_radar_coverage": labels.isnull().sum()}


@pytest.mark.parametrize(("name", "rows"), [("scene", 12), ("day", 6), ("month", 3), ("hour", 6)])
def test_every_table_adds_up_to_the_overall_one(report, name, rows):
    table, overall = (pd.read_csv(report / f"{n}.csv") for n in (f"by_{name}", "overall"))
    summed = table.groupby("split")[list(COUNTS)].sum()
    pd.testing.assert_frame_equal(
        summed, overall.set_index("split").loc[summed.index, list(COUNTS)]
    )
    assert len(table) == rows and table["synthetic"].all()


def test_the_page_stands_alone_and_says_synthetic(report):
    page, summary = (
        (report / "index.html").read_text(),
        json.loads((report / "summary.json").read_text()),
    )
    links = re.findall(r'(?:src|href)="([^"]{5})', page)
    assert links == ["data:"] * len(links) and "<script" not in page
    assert [page.count(f'alt="{kind}') for kind in ("Performance", "The model", "Map of")] == [
        1,
        15,
        2,
    ]
    assert "Synthetic data" in page and f"{summary['csi']:.3f}" in page


def test_scores_on_the_models_own_days_say_so(storms, tmp_path, command):
    day = np.datetime64(stormlens.load_model(storms.model).training.training_days[0])
    code, printed = command(
        "ot",
        "verify",
        storms.tops,
        "-o",
        tmp_path,
        "--start",
        day,
        "--end",
        day + np.timedelta64(1, "D"),
    )
    assert (code, "flatter" in printed, "flatter" in (tmp_path / "index.html").read_text()) == (
        0,
        True,
        True,
    )
    assert json.loads((tmp_path / "summary.json").read_text())["split"] == "training"


def test_a_box_counts_only_its_own_pixels(storms, tmp_path):
    summary = stormlens.ot_verify(storms.tops, tmp_path, bbox="-98.5,30,-90,50").summary
    tops = loaded(storms.tops)
    inside = tops["longitude"].values >= -98.5
    labels = loaded(storms.archive)["convection"].values
    expected = stormlens.contingency(tops["detected"].values[inside], labels[inside])
    assert 0 < inside.mean() < 1
    assert counts_in(summary.splits["all"].model_dump()) == expected.tolist()


@pytest.fixture
def tops(tmp_path):
    """Three warm scenes with no top."""
    warm = counts_of(np.full((12, 16), 280))
    files = [write_abi(tmp_path / "in", 13, warm, minutes(m)) for m in (0, 30, 60)]
    stormlens.ot_detect(files, tmp_path / "tops")
    return tmp_path / "tops"


def test_a_detections_store_needs_no_archive_and_unlabelled_scenes_are_said(
    tops, tmp_path, command
):
    code, printed = command("ot", "verify", tops, "-o", tmp_path / "report")
    assert (code, "ingest mrms" in printed, (tmp_path / "report").exists()) == (1, True, False)
    stormlens.ingest_mrms(write_radar(tmp_path, 6), tops)
    code, printed = command("ot", "verify", tops, "-o", tmp_path / "report")
    summary = json.loads((tmp_path / "report" / "summary.json").read_text())
    assert (code, counts_in(summary), summary["far"]) == (0, [0, 192, 0, 0, 384], None)
    assert "66.7% of the pixels were not assessed: the scene has no radar labels" in printed
    masked = stormlens.ot_verify(tops, tmp_path / "report", mask_warm_labels=True).summary
    assert counts_in(masked.model_dump()) == [0, 0, 0, 192, 384]


def test_nothing_assessed_still_gives_a_report_that_says_why(tops, tmp_path, command, drawing):
    stormlens.ingest_mrms([write_radar(tmp_path, -3, minutes(m)) for m in (0, 30, 60)], tops)
    code, printed = command("ot", "verify", tops, "-o", tmp_path / "report")
    assert (code, "100.0% of the pixels were not assessed: no radar covers" in printed) == (0, True)
    assert "no pixel was assessed" in printed and "no storm" not in printed
    assert json.loads((tmp_path / "report" / "summary.json").read_text())["accuracy"] is None


def test_labels_of_another_place_are_not_used(tops, tmp_path):
    stormlens.ingest_abi(
        write_abi(tmp_path / "other", 13, origin=(-0.0589, 0.1036)), tmp_path / "archive"
    )
    stormlens.ingest_mrms(write_radar(tmp_path, 6), tmp_path / "archive")
    with pytest.raises(stormlens.StormlensError, match="no label for any"):
        stormlens.ot_verify(tops, tmp_path / "report", tmp_path / "archive")


def test_a_changed_copy_of_the_model_is_noticed(storms, tmp_path):
    copy = shutil.copytree(storms.tops, tmp_path / "tops")
    stormlens.load_model(storms.model).model_copy(update={"training": None}).save(
        copy / "model.json"
    )
    with pytest.raises(stormlens.DamagedStoreError, match="was changed"):
        stormlens.ot_verify(copy, tmp_path / "report", storms.archive)


def test_someone_elses_page_is_not_overwritten(storms, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(stormlens.UsageError, match="not from an earlier report"):
        stormlens.ot_verify(storms.tops, tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize(
    "settings", [{}, {"bbox": "-100.5,30,-90,50", "tile_size": 40}, {"every": 1440}]
)
def test_an_archive_gives_the_report_of_its_detections(storms, tmp_path, with_model, settings):
    detector = {"model": storms.model, "threshold": 0.3, "max_zenith": 48} if with_model else {}
    stormlens.ot_detect(storms.archive, tmp_path / "tops", **detector, **settings)
    masked = settings | {"mask_warm_labels": True}
    stored = stormlens.ot_verify(tmp_path / "tops", tmp_path / "stored", **masked)
    stormlens.ot_verify(storms.archive, tmp_path / "direct", **detector, **masked)
    assert stored.summary.splits["all"].hits > 0
    assert published(tmp_path / "direct") == published(tmp_path / "stored")


@pytest.mark.parametrize("batch_scenes", [1, 9])
def test_an_archives_incomplete_scenes_are_not_assessed(storms, tmp_path, batch_scenes):
    write_scan(tmp_path / "in", 0)
    write_scan(tmp_path / "in", 30)  # far from any radar file
    for minute, channel in ((1, 2), (2, 13)):
        next(p for p in write_scan(tmp_path / "in", minute) if f"C{channel:02}" in p.name).unlink()
    stormlens.ingest_abi(tmp_path / "in", tmp_path / "archive")
    stormlens.ingest_mrms(write_radar(tmp_path, 6, minutes(1)), tmp_path / "archive")
    stormlens.ot_detect(tmp_path / "archive", tmp_path / "tops", storms.model)
    stormlens.ot_verify(tmp_path / "tops", tmp_path / "stored")
    direct = stormlens.ot_verify(
        tmp_path / "archive", tmp_path / "direct", model=storms.model, batch_scenes=batch_scenes
    )
    assert {"no_radar_file", "missing"} <= set(direct.summary.not_assessed_because)
    assert published(tmp_path / "direct") == published(tmp_path / "stored")


def test_finished_detections_take_no_other_model(storms, tmp_path):
    for mistake in ({"model": storms.model}, {"threshold": 0.3}, {"max_zenith": 65}):
        with pytest.raises(stormlens.UsageError, match="holds finished detections"):
            stormlens.ot_verify(storms.tops, tmp_path, **mistake)
