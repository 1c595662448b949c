import json
import os
import pty
import subprocess
import sys

import pytest

import stormlens
from tests.support.noaa_files import write_abi, write_scan
from tests.support.stores import snapshot

COMMANDS = [
    "demo",
    "info",
    "ingest abi",
    "ingest mrms",
    "ot features",
    "ot train",
    "ot detect",
    "ot verify",
    "ot compare",
    "ot edit",
    "ot explain",
    "ot catalog",
    "ot climatology",
    "ingest radar",
    "nowcast train",
    "concepts discover",
    "concepts apply",
]


def test_the_demo_leaves_a_marked_report_with_skill(tmp_path, command, drawing):
    code, printed = command("demo", tmp_path, "--no-concepts")
    summary = json.loads((tmp_path / "report" / "summary.json").read_text())
    assert (code, summary["synthetic"], summary["split"]) == (0, True, "unseen")
    assert 0.3 < summary["csi"] < 0.9 and summary["accuracy"] > summary["accuracy_never_storm"]
    assert stormlens.load_model(tmp_path / "model.json").synthetic
    assert "synthetic" in printed and "synthetic" in command("info", tmp_path / "archive.zarr")[1]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_the_shared_flags(command, name):
    code, printed = command(*name.split(), "--help")
    assert (code, f"Example: stormlens {name}" in printed) == (0, True)
    if " " in name:
        shared = ("start", "end", "every", "bbox", "sector", "workers", "scheduler", "device")
        assert all(f"--{flag} " in printed for flag in shared)


def test_help_imports_nothing_heavy():
    script = "import sys, stormlens.cli; print(*{'numpy', 'dask', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("ingest abi nowhere -o new", 2, "nowhere does not exist"),
        ("ingest abi in/*.grib -o new", 2, "matches no file"),
        (
            "ingest abi other -o new",
            1,
            "no usable ABI file of channel 2 or 13. It has 1 file of other",
        ),
        ("ingest abi bad -o new", 1, "is empty"),
        ("ingest abi bad -o archive", 1, "is empty"),
        ("ingest abi in -o new --start 2030-01-01", 1, "from 2030-01-01"),
        ("ingest abi in -o other", 2, "is not a stormlens store"),
        ("ingest abi in -o notes.txt", 2, "is not a stormlens store"),
        ("ingest abi in -o notes.txt/new", 1, "Not a directory"),
        ("ingest abi notes.txt -o new", 1, "is not a netCDF-4 file"),
        ("ingest abi in -o memory://new", 2, "is a URL"),
        ("ingest abi gopher9://x -o new", 2, "cannot be opened"),
        ("ingest abi in", 2, "--output"),
        ("ingest abi in -o new --strat 2020-01-01", 2, "--start"),
        ("ingest abi in -o new --start 07/01/2021", 2, "write a time as"),
        ("ingest abi in -o new --start 2021-06-02 --end 2021-06-01", 2, "start must come before"),
        ("ingest abi in -o new --bbox -100,40,-90,30", 2, "south below north"),
        ("ingest abi in -o new --workers 0", 2, "workers cannot be '0'"),
        ("ingest abi in -o new --sector M1", 2, "like G16-M1"),
        ("ingest abi in -o new --scheduler nofile", 2, "neither a scheduler file"),
        ("ingest mrms in -o archive", 1, "no usable PrecipFlag"),
        ("ingest mrms in -o new", 2, "does not exist"),
        ("ot detect archive -o archive", 2, "is an ABI archive"),
        ("ot detect archive in -o new", 2, "Give one archive"),
        ("ot detect archive -o new --model nothing.json", 2, "does not exist"),
        ("ot detect archive -o new --model notes.txt", 2, "is not a model"),
        ("ot detect archive -o new --threshold 0.4", 2, "needs a model"),
        ("ot detect archive -o new --max-zenith 85", 2, "less than or equal to 80"),
        ("ot detect archive -o new --sector G18-C", 2, "holds G16-M1"),
        ("ot detect archive -o new --bbox 0,0,1,1", 1, "no scene in the box"),
        ("ot verify archive -o new", 1, "has no label for any"),
        ("ot train in -o new", 2, "is not a stormlens store"),
        ("ot train archive -o notes.txt/new", 2, "can be written to"),
        ("ot train archive -o new --start 0001-01-01T00:00+02:00", 2, "out of range"),
        ("info other", 2, "is not a stormlens store"),
        ("demo .", 2, "is not from an earlier demo"),
    ],
)
def test_a_mistake_gives_one_line_and_touches_nothing(
    tmp_path, monkeypatch, command, line, code, message
):
    monkeypatch.chdir(tmp_path)
    stormlens.ingest_abi(write_scan("in"), "archive")
    write_abi("other", 7)
    write_abi("bad", 13, sector="M2").write_bytes(b"")
    for name in ("notes.txt", "model.json"):
        (tmp_path / name).write_text("my notes")
    before = snapshot(tmp_path)
    exit_code, printed = command(*line.split())
    *progress, last = printed.splitlines()
    assert (exit_code, last.startswith("error: "), message in last) == (code, True, True), printed
    assert not progress
    assert snapshot(tmp_path) == before and not (tmp_path / "new").exists()


def test_a_misspelt_keyword_gets_the_nearest_name(tmp_path):
    with pytest.raises(stormlens.UsageError, match="Did you mean max_zenith"):
        stormlens.ot_detect(tmp_path, tmp_path / "tops", zenith=70)


def test_a_file_name_cannot_steer_the_terminal(tmp_path, command):
    (tmp_path / "\x1b[2J.nc").write_bytes(b"")
    printed = command("ingest", "abi", tmp_path, "-o", tmp_path / "archive")[1]
    assert "\x1b" not in printed and r"\x1b[2J.nc" in printed


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(tmp_path):
    write_scan(tmp_path / "in")
    ingest = [sys.executable, "-m", "stormlens", "ingest", "abi", tmp_path / "in", "-o"]
    logged = subprocess.run([*ingest, tmp_path / "a"], capture_output=True, check=True).stderr
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    subprocess.run([*ingest, tmp_path / "b"], stderr=terminal, check=True, env=environment)
    shown = os.read(screen, 100_000).decode(errors="replace")
    os.close(screen)
    os.close(terminal)
    assert b"ingesting: 1 of 1 scenes" in logged and b"\x1b" not in logged
    assert "━" in shown and "1/1" in shown
