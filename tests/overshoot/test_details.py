"""The scores of `ot verify` beyond plain counts, and `ot compare`."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from scores.probability import brier_score
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score

import stormlens
from stormlens.overshoot.synthetic import write_synthetic
from stormlens.verify.scores import COUNTS
from tests.support.reference import GEOD
from tests.support.stores import loaded, published


@pytest.fixture(scope="module")
def untrained(storms):
    """To this model, all six days are unseen."""
    return stormlens.load_model(storms.model).model_copy(update={"training": None})


@pytest.fixture(scope="module")
def report(storms, untrained, tmp_path_factory):
    return stormlens.ot_verify(storms.archive, tmp_path_factory.mktemp("report"), model=untrained)


@pytest.fixture(scope="module")
def pixels(storms):
    return loaded(storms.tops).assign(convection=loaded(storms.archive)["convection"])


def test_probabilities_are_scored_as_other_libraries_do(report, pixels):
    known = pixels["convection"].notnull().values
    chance, labels = (pixels[name].values[known] for name in ("probability", "convection"))
    expected = brier_score(pixels["probability"].astype(float), pixels["convection"]).item()
    assert report.summary.scores["brier"].value == pytest.approx(expected, rel=1e-6)
    assert report.summary.scores["brier_skill"].value == pytest.approx(
        1 - expected / labels.var(), rel=1e-4
    )
    assert report.summary.average_precision == pytest.approx(
        average_precision_score(labels, chance), abs=0.003
    )
    table = report.tables["thresholds"].set_index("threshold")
    for threshold in (0, 0.001, 0.002, 0.137, 0.5, 0.9, 1):
        counts = stormlens.contingency(chance > threshold, labels)[:4]
        assert table.loc[threshold, counts.index].tolist() == counts.tolist()
    bins = report.tables["reliability"].query("above >= 0.1 and pixels > 0")
    observed, mean = calibration_curve(labels, chance, n_bins=10, strategy="uniform")
    np.testing.assert_allclose(
        bins[["observed_frequency", "mean_probability"]].T, [observed[1:], mean[1:]], 1e-5
    )


def test_neighbourhoods_and_distances_on_the_ground(report, pixels):
    said, seen = pixels["detected"], pixels["convection"]
    for side in (3, 9, 27):
        expected = stormlens.fractions_skill_score(said, seen, side)
        assert report.summary.scores[f"fss_{side}"].value == pytest.approx(expected)
    east, north, wrong = pixels["longitude"].values[0], pixels["latitude"].values[0], []
    for a, b in zip(said.where(seen.notnull()).values, seen.values, strict=True):
        for own, other in (((a == 1) & (b == 0), b == 1), ((a == 0) & (b == 1), a == 1)):
            ends = np.broadcast_arrays(east[own, None], north[own, None], east[other], north[other])
            wrong += GEOD.inv(*map(np.array, ends))[2].min(axis=1, initial=1e9).tolist()
    table = report.tables["by_tolerance"].set_index("km")
    for km in (5, 10, 20):
        assert table.loc[km, "hits"] == pytest.approx(
            report.summary.hits + np.less_equal(wrong, km * 1000).sum(), abs=2
        )
        assert table.loc[km, list(COUNTS)].sum() == said.size


def test_every_score_has_an_interval_around_it(report):
    assert all(
        own.low < own.value < own.high
        for name, own in report.summary.scores.items()
        if "20km" not in name
    )
    assert "bootstrap over the 6 days" in report.page.read_text()


def test_kept_histograms_follow_late_scenes_a_cut_day_and_other_windows(
    storms, untrained, tmp_path
):
    def verified(name, **settings):
        return stormlens.ot_verify(tmp_path / "a", tmp_path / name, model=untrained, **settings)

    write_synthetic(storms.scenes.take(np.array([0, 2, 3])), tmp_path / "a")
    verified("kept")
    write_synthetic(storms.scenes.take(np.array([1])), tmp_path / "a")
    assert verified("kept").counted == 1
    assert verified("kept", start="2024-05-25T20:00").counted == 1
    assert verified("kept").counted == 1
    (tmp_path / "kept/.stormlens/counts").write_bytes(b"")
    assert verified("kept").counted == verified("fresh").counted == 4
    assert published(tmp_path / "kept") == published(tmp_path / "fresh")
    plain = verified("kept", detail=False)
    assert plain.summary.splits == verified("fresh").summary.splits
    assert "brier" not in plain.summary.scores and not (tmp_path / "kept/thresholds.csv").exists()


def test_contenders_are_counted_on_the_pixels_that_all_assessed(
    storms, untrained, report, pixels, tmp_path
):
    untrained.save(model := tmp_path / "=model.json")
    stormlens.ot_detect(
        storms.archive, part := tmp_path / "part", untrained, threshold=0.6, bbox="-100.5,30,-90,50"
    )
    stormlens.ot_detect(storms.archive, tmp_path / "texture")
    arguments = [model, part, "infrared-window"], tmp_path / "out", storms.archive
    result = stormlens.ot_compare(*arguments, tile_size=50)
    fields = [
        pixels["detected"],
        loaded(part)["detected"],
        loaded(tmp_path / "texture")["detected"],
    ]
    labels = pixels["convection"] + 0 * sum(fields)
    for (_, row), detected in zip(result.tables["overall"].iterrows(), fields, strict=True):
        assert row[list(COUNTS)].tolist() == stormlens.contingency(detected, labels).tolist()
    csi, apart = (
        result.tables["overall"]["csi"],
        result.tables["differences"].query("score == 'csi'"),
    )
    assert apart["difference"].tolist() == pytest.approx(
        [csi[1] - csi[0], csi[2] - csi[0], csi[2] - csi[1]]
    )
    assert apart["high"].iloc[1] < 0 and apart["p_value"].iloc[1] < 0.01
    assert pd.read_csv(tmp_path / "out/overall.csv")["contender"][0] == "'=model.json"
    before = published(tmp_path / "out")
    assert (stormlens.ot_compare(*arguments).counted, published(tmp_path / "out")) == (0, before)


def test_a_contender_whose_file_name_is_not_utf8_gets_a_readable_one(storms, tmp_path):
    copy = shutil.copy(storms.model, tmp_path / os.fsdecode(b"\xe9dit.json"))
    result = stormlens.ot_compare([storms.tops, copy], tmp_path / "out", storms.archive)
    assert result.tables["overall"]["contender"].tolist() == ["tops.zarr", r"\xe9dit.json"]


def test_days_that_any_model_has_seen_are_left_out(storms, tmp_path, command):
    copy = shutil.copy(storms.model, tmp_path / "copy.json")
    code, printed = command(
        "ot", "compare", storms.tops, copy, "--labels", storms.archive, "-o", tmp_path / "out"
    )
    table = pd.read_csv(tmp_path / "out/overall.csv")
    assert (code, table["scenes"].tolist(), table["hits"].nunique(), "flatter" in printed) == (
        0,
        [2, 2],
        1,
        False,
    )
    code, printed = command(
        "ot",
        "compare",
        storms.tops,
        copy,
        "--labels",
        storms.archive,
        "-o",
        tmp_path / "out",
        "--threshold",
        0.9,
    )
    assert "threshold has no effect on the finished detections of tops.zarr" in printed
    for wrong, message in (
        ([storms.tops], "2 to 12"),
        ([storms.tops, copy], "needs scenes to run on"),
    ):
        with pytest.raises(stormlens.UsageError, match=message):
            stormlens.ot_compare(wrong, tmp_path / "out")
