"""Every example of the README and docs/ runs, and every page that one leaves is sound."""

import logging
import os
import re
import shutil
from datetime import UTC, datetime

import pytest
import xarray

from tests.support.browser import chromium, flaws_of
from tests.support.manual import PAGES, blocks_of, calls_in, write_scenes
from tests.support.noaa_files import write_abi, write_radar
from tests.support.processes import ROOT

SHORT = {
    "nowcast train": "--training-steps 40",
    "concepts discover": "--training-steps 40 --epochs 1 --blends 200 --cluster-steps 80 --directions 19",
    "bench": "--seconds 0.01 --scenes 2",
}
ELSEWHERE = ("--device", "--scheduler")  # tests/gpu and tests/runtime have those
KINDS_OF_PAGE = 8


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
    with xarray.open_dataset(real / "radar/trentino_2016_jun.nc") as radar:
        radar.isel(time=slice(None, None, 1)).to_netcdf(folder / "composites/june.nc")
    write_scenes(folder)
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, folder, s3, command, drawing, monkeypatch, tmp_path):
    monkeypatch.chdir(folder)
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
        with open("example.toml", "w", encoding="utf-8") as file:  # noqa: PTH123
            file.write(text)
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
        assert (file := page.parent / target if target else page).exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8").lower(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
