"""The demo's discovery, and all that users do with one."""

import json
import re
import shutil
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
import xarray

import stormlens
from stormlens import UsageError
from stormlens.archive.folders import folder_at
from stormlens.concepts import demo, synthetic
from stormlens.concepts.parts import times_of
from stormlens.concepts.summary import read_summary
from tests.support import planted
from tests.support.processes import ROOT
from tests.support.radar import dataset, save

NAME = '=<b>$\\front$</b> é "x"'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stormlens.overshoot.demo.tops_demo", lambda *_, **__: None)  # see tests/cli
        stormlens.demo(folder := tmp_path_factory.mktemp("demo"))
    return folder


@pytest.fixture(scope="module")
def summary(folder):
    return read_summary(folder_at(folder / "concepts"))


def rerun(folder, labels=None):
    return stormlens.concepts_discover(
        folder / "radar.zarr", folder / "concepts", labels=labels, **demo.QUICK
    )


def test_the_planted_mechanisms_and_their_overlaps_are_found(folder, summary):
    table = planted.held_out(folder / "concepts", summary.split)
    shares = planted.planted_shares(table, demo.EVENTS)
    assert planted.rand_index(shares, table["concept"]) > 0.8
    assert planted.rand_index(shares, pd.qcut(table["mean_rate"], 5, labels=False)) < 0.05
    both, spurious = planted.overlaps_found(shares, table)
    # The demo's short training gives 0.6 to 0.9 by its U-Net. bench/ holds the defaults to 0.7.
    assert both > 0.5 and spurious < 0.1
    assert summary.arms["soft"].silhouette > summary.arms["control"].silhouette
    best = {match.label: summary.concepts[match.concept - 1] for match in summary.labels}
    assert len({concept.number for concept in best.values()}) == len(synthetic.MECHANISMS)
    speeds = {label: concept.profile["speed_km_h"][1] for label, concept in best.items()}
    assert speeds["orographic"] < 3 and 14 < speeds["cells"] < 39 < speeds["front"] < 70


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.links, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_atlas_is_self_contained_and_shows_other_events(folder, summary):
    page = Page(folder / "concepts/index.html")
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert all(words in page.text for words in ("Synthetic data", "shuffled", "labelled cyclone"))
    for section in page.text.split("Typical ones")[1:]:
        times = pd.to_datetime(re.findall(r"(\S+ \S+) UTC", section.partition("Profile")[0]))
        assert len(times) == 6 and np.diff(times.sort_values()).min() >= pd.Timedelta("24h")


def test_tables_and_vectors_open_without_stormlens(folder, summary):
    table = pd.read_parquet(folder / "concepts/concepts.parquet/2024-01-03T00.parquet")
    vectors = xarray.open_zarr(
        folder / "concepts/vectors.zarr", group="2024-01-03T00", consolidated=False
    )
    assert vectors["z"].shape == (len(table), 576)
    np.testing.assert_allclose(np.linalg.norm(vectors["soft"], axis=1), 1, atol=1e-5)
    scenes = pd.read_parquet(folder / "concepts/scenes.parquet")
    assert scenes["systems"].isna().sum() == (~scenes["assessed"]).sum() == 3 * demo.EVENTS
    assert scenes["systems"].sum() == summary.systems


def test_names_and_labels_as_a_spreadsheet_saves_them(folder, summary, tmp_path):
    quoted = NAME.replace('"', '""')
    (folder / "concepts/names.csv").write_bytes(
        f'\ufeffConcept ; Name\r\n\r\n 2 ;"{quoted}"\r\n;\r\n'.encode()
    )
    labels = pd.read_csv(folder / "planted.csv").rename(columns=str.upper)
    labels.loc[9:, "LABEL"] = labels["LABEL"].str.title() + " "
    labels.to_csv(tmp_path / "labels.csv", sep=";", index=False, lineterminator="\r\n")
    found = rerun(folder, tmp_path / "labels.csv")
    assert found.seconds.keys() == {"atlas"} and NAME in Page(folder / "concepts/index.html").text
    assert [(m.label.lower(), m.f1) for m in found.summary.labels] == [
        (m.label, m.f1) for m in summary.labels
    ]
    table = pd.read_parquet(folder / "concepts/concepts.parquet").query("concept == 2").iloc[0]
    stormlens.concepts_similar(
        folder / "concepts", tmp_path / "t.csv", time=table["time"], segment=int(table["segment"])
    )
    assert pd.read_csv(tmp_path / "t.csv")["name"][0] == f"'{NAME}"
    assert not re.search(r"\.\d{5}", (tmp_path / "t.csv").read_text())


def test_labels_that_meet_no_system_are_named(folder, tmp_path):
    (tmp_path / "labels.csv").write_text("time,label\n1999-01-03,a")
    with pytest.raises(UsageError, match="meets a rain system"):
        rerun(folder, tmp_path / "labels.csv")


def test_apply_gives_the_same_concepts_and_keeps_earlier_windows(folder, tmp_path):
    places = folder / "concepts", folder / "radar.zarr", tmp_path / "scored"
    assert stormlens.concepts_apply(*places, end="2024-01-03T13:00").written == 10
    assert (
        stormlens.concepts_apply(*places, start="2024-01-03T13:00", end="2024-01-04").not_assessed
        == 6
    )
    assert stormlens.concepts_apply(*places, end="2024-01-04").written == 0
    expected = pd.read_parquet(folder / "concepts/concepts.parquet/2024-01-03T00.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scored/concepts.parquet"), expected)
    with pytest.raises(UsageError, match="holds something else"):
        stormlens.concepts_apply(*places[:2], folder / "concepts")


def test_the_shipped_job_scores_a_finer_grid_and_finds_analogues(folder, tmp_path, command):
    head, ingest, _, nightly = (ROOT / "jobs/concepts.toml").read_text().split("[[steps]]")
    (tmp_path / "job.toml").write_text("[[steps]]".join([head, ingest, nightly]))
    rain = synthetic.event(1, 0).sum(axis=0).repeat(2, axis=1).repeat(2, axis=2)
    save(dataset(rain), tmp_path / "work/radar/files/a.nc")
    shutil.copytree(folder / "concepts", tmp_path / "work/radar/atlas")
    assert (
        "up to 10 to write"
        in command("run", tmp_path / "job.toml", "--dry-run", "--now", "2021-06-02")[1]
    )
    record = stormlens.run(tmp_path / "job.toml", now="2021-06-02")
    assert record.steps[1].scenes == 10 and sum(record.steps[1].counts.values()) >= 21
    assert command("run", tmp_path / "job.toml", "--now", "2021-06-03")[0] == 1
    found = stormlens.concepts_similar(
        folder / "concepts", applied=tmp_path / "work/radar/scored", time="2021-06-01T12:30"
    )
    assert found["time"].dt.year.tolist() == [2021] + [2024] * 10


@pytest.mark.parametrize("space", ["soft", "z"])
def test_analogues_are_the_nearest_of_other_events(folder, tmp_path, space):
    found = stormlens.concepts_similar(
        folder / "concepts", tmp_path / "t.parquet", time="2024-01-03T12:30", segment=2, space=space
    )
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), found)
    table = pd.read_parquet(folder / "concepts/concepts.parquet")
    groups = sorted(path for path in (folder / "concepts/vectors.zarr").iterdir() if path.is_dir())
    vectors = np.vstack(
        [xarray.open_zarr(g, consolidated=False, chunks=None)[space].values for g in groups]
    )
    (case,) = np.flatnonzero((table["time"] == found["time"][0]) & (table["segment"] == 2))
    others = abs(times_of(table) - times_of(table)[case]) >= 86_400_000
    assert found["distance"][1] == pytest.approx(
        np.linalg.norm(vectors - vectors[case], axis=1)[others].min()
    )
    assert (
        np.diff(np.sort(times_of(found))).min() >= 86_400_000
        and found["distance"].is_monotonic_increasing
    )
    with pytest.raises(UsageError, match=r"at 2024-01-03T12:00.*nearest is at 2024-01-03T12:15"):
        stormlens.concepts_similar(folder / "concepts", time="2024-01-03T12:00")


def test_a_survey_is_blind_and_scores_only_what_comes_back(folder, tmp_path, command):
    survey = ["concepts", "survey", folder / "concepts", "-o", tmp_path / "survey"]
    assert command(*survey, "--labels", folder / "planted.csv", "--questions", 6)[0] == 0
    page = Page(tmp_path / "survey/questionnaire.html")
    assert (
        not re.search("discovered|labelled|concept|2024|cyclone", page.text)
        and len(page.links) == 49
    )
    assert command(*survey, "--answers", tmp_path / "survey/blank-answers.csv")[0] == 2
    assert "another survey" in command(*survey, "--seed", 1)[1]
    assert not (tmp_path / "survey/scores.json").exists()
    questions = json.loads((tmp_path / "survey/key.json").read_text())["questions"]
    rows = [
        f"{n}; {q['answer'].lower() if q['kind'] == 'discovered' else 'BA'[q['answer'] != 'A']}"
        for n, q in enumerate(questions, 1)
    ]
    (tmp_path / "one.csv").write_text("\n".join(["Question;Answer", *rows]))
    printed = command(*survey, "--answers", tmp_path / "one.csv")[1]
    assert "discovered: 6 of 6, 100% (61% to 100%)" in printed and "labelled: 0 of 6" in printed
    (tmp_path / "two.csv").write_text("survey,question,answer\nsurvey-0,1,A")
    assert "it answers survey-0" in command(*survey, "--answers", tmp_path / "two.csv")[1]
