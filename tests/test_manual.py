"""Every example of the README and docs/ runs, and every page that one leaves is sound."""

import logging
import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
import xarray

import stormlens
from tests.support.browser import chromium, flaws_of
from tests.support.manual import PAGES, blocks_of, calls_in, write_scenes
from tests.support.noaa_files import write_abi, write_radar
from tests.support.processes import ROOT

TRAINING = "--training-steps 80"
CLUSTERING = "--epochs 1 --blends 200 --cluster-steps 80 --directions 19"
SHORT = {
    "nowcast train": TRAINING,
    "concepts discover": f"{TRAINING} {CLUSTERING}",
    "bench": "--seconds 0.01",
}
ELSEWHERE = ("--device", "--scheduler")  # tests/gpu and tests/runtime have those
KINDS_OF_PAGE = 7


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with chromium(path) as started:
        yield started


@pytest.fixture(scope="module")
def folder(tmp_path_factory, real):
    """A reader goes through the pages in one folder, and begins with the README."""
    folder = tmp_path_factory.mktemp("reader")
    shutil.copytree(ROOT / "jobs", folder / "jobs", ignore=shutil.ignore_patterns("work"))
    for name in ("boxes.csv", "predictions.csv"):
        shutil.copyfile(real / "seca" / name, folder / name)
    (folder / "composites").mkdir()
    with xarray.open_dataset(real / "radar/trentino_2016_jun.nc", decode_cf=False) as radar:
        radar.isel(time=slice(2400)).to_netcdf(folder / "composites/june.nc")
    write_scenes(folder)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, folder, s3, command, drawing, monkeypatch, tmp_path):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("stormlens.concepts.arms.MOST_DRAWN", 40)  # t-SNE is slow
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)
    now = datetime.now(UTC).replace(second=0, microsecond=0)
    tonight = write_abi(tmp_path, 13, start=now, satellite="G19"), write_radar(tmp_path, 6, now)
    s3.publish(*folder.glob("abi/*"), *folder.glob("mrms/*"), *tonight)
    for language, text in blocks_of(page):
        for words in _calls(language, text):
            code, printed = command(*words)
            assert code == 0, f"stormlens {' '.join(words)}\n{printed}"


def _calls(language, text):
    if language == "python":
        exec(text, {})
    elif language == "toml":
        Path("example.toml").write_text(text, encoding="utf-8")
        edit = "ot edit model.json example.toml -o example.json"
        yield (edit if "[[edits]]" in text else "run example.toml").split()
    elif language == "sh":
        for words in calls_in(text):
            for flag in set(ELSEWHERE) & set(words):
                del words[words.index(flag) : words.index(flag) + 2]
            short = (flags for name, flags in SHORT.items() if " ".join(words).startswith(name))
            yield words + next(short, "").split()


def test_every_report_works_offline_wide_and_narrow(folder, browser):
    pages = {file: file.read_text(encoding="utf-8") for file in folder.rglob("*.html")}
    assert {str(file): flaws for file in pages if (flaws := flaws_of(browser, file))} == {}
    assert (
        len({re.search("<title>(.*)</title>", text)[1] for text in pages.values()}) >= KINDS_OF_PAGE
    )


def test_a_survey_filled_in_a_browser_is_scored(folder, browser, tmp_path):
    with browser.new_context(offline=True) as context:
        (page := context.new_page()).goto((folder / "survey/questionnaire.html").as_uri())
        for question in page.locator("fieldset").all():
            question.get_by_role("radio").first.check()
        with page.expect_download() as saved:
            page.get_by_role("button").click()
        saved.value.save_as(answers := tmp_path / "answers.csv")
        asked = page.locator("fieldset").count()
    scored = stormlens.concepts_survey(folder / "atlas", folder / "survey", answers=answers)
    assert (scored.questions, scored.respondents, scored.unanswered) == (asked, 1, 0)


def test_the_browser_sees_what_is_wrong(browser, tmp_path):
    (file := tmp_path / "page.html").write_text(
        '<img src="picture.png" alt="it"><p style="width: 500px">x</p><script>absent()</script>'
    )
    assert sorted(flaws_of(browser, file)) == [
        "broken: it",
        f"request: {(tmp_path / 'picture.png').as_uri()}",
        "script: absent is not defined",
        "wider than 375",
    ]


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("C*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
