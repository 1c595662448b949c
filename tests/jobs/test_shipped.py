"""The files in jobs/, as they are, against a loopback copy of NOAA's layout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray

import stormlens
from stormlens.verify.scores import COUNTS
from tests.support.noaa_files import minutes, write_radar, write_scan
from tests.support.processes import ROOT


@pytest.fixture
def jobs(tmp_path):
    return shutil.copytree(ROOT / "jobs", tmp_path / "jobs", ignore=shutil.ignore_patterns("work"))


def test_demo(jobs):
    assert stormlens.run(jobs / "demo.toml").steps[-1].scenes == 60
    assert (jobs / "work/demo/by-texture-report/index.html").exists()
    assert [step.scenes for step in stormlens.run(jobs / "demo.toml").steps] == [0, 0, 0, 60]


def test_nightly(jobs, s3, tmp_path, command):
    for minute in (0, 1, 5):
        s3.publish(*write_scan(tmp_path / "in", minute, satellite="G19"))
        s3.publish(write_radar(tmp_path / "in", 6, minutes(minute)))
    arguments = ("run", jobs / "nightly.toml", "--now")
    assert command(*arguments, "2021-06-01T22:00")[0] == 0
    assert json.loads((jobs / "work/nightly/report/summary.json").read_text())["scenes"] == 2
    assert (jobs / "work/nightly/tops.parquet").exists()
    assert xarray.load_dataset(jobs / "work/nightly/climatology/mesoscale.nc").scenes == 2
    assert command(*arguments, "2021-06-02T22:00")[0] == 1


def test_multi_year_as_slurm_would_run_it(jobs, s3, tmp_path):
    flags = np.where(np.arange(400) % 20 < 8, 6, 0)
    for day in (0, 30, 365, 400, 730):
        s3.publish(*write_scan(tmp_path / "in", day * 1440))
        s3.publish(write_radar(tmp_path / "in", flags, minutes(day * 1440)))
    # Stand-ins: srun starts one task, and Dask listens on loopback.
    (tools := tmp_path / ".venv/bin").mkdir(parents=True)
    (tools / "activate").write_text(f'PATH="{tools}:{Path(sys.executable).parent}:$PATH"')
    for name, line in (
        ("srun", '"$@"'),
        ("dask", f'{sys.executable} -m dask "$@" --host 127.0.0.1'),
    ):
        (tools / name).write_text(f"#!/bin/sh\nexec {line}\n")
        (tools / name).chmod(0o755)
    settings = {"SLURM_JOB_ID": "1"}
    subprocess.run(
        ["bash", "jobs/multi-year.sbatch"],
        cwd=tmp_path,
        env=os.environ | settings,
        timeout=200,
        check=True,
    )
    summary = json.loads((jobs / "work/years/report/summary.json").read_text())
    assert (summary["splits"]["all"]["scenes"], summary["split"]) == (5, "unseen")


def test_the_papers_experiment(jobs, s3, tmp_path):
    flags = np.where(np.arange(400) % 20 < 8, 6, 0)
    for day in (0, 365, 730, 1096, 1097):
        s3.publish(*write_scan(tmp_path / "in", day * 1440))
        s3.publish(write_radar(tmp_path / "in", flags, minutes(day * 1440)))
    stormlens.run(jobs / "paper.toml")
    work = jobs / "work/paper"
    model, table = (
        stormlens.load_model(work / "edited.json"),
        pd.read_csv(work / "comparison/overall.csv"),
    )
    assert [day.year for day in model.training.training_days + model.training.validation_days] == [
        2021,
        2022,
        2023,
    ]
    assert table["scenes"].tolist() == [2, 2, 2, 2, 2619]
    assert table["csi"].iloc[-1] == pytest.approx(0.125, abs=5e-4)
    rules = {"mask_warm_labels": True, "threshold": 0.5, "max_zenith": 65, "part": "day"}
    ours = stormlens.ot_verify(
        work / "archive.zarr", tmp_path / "report", model=model, **rules
    ).summary
    assert table.loc[3, list(COUNTS)].tolist() == [getattr(ours, name) for name in COUNTS]
    assert ours.hits + ours.misses < table.loc[0, ["hits", "misses"]].sum()


@pytest.mark.parametrize(("code", "mailed"), [(0, False), (75, False), (3, True), (1, True)])
def test_cron_mails_only_what_needs_a_look(tmp_path, code, mailed):
    line = (ROOT / "jobs/crontab").read_text().splitlines()[-1].split(maxsplit=5)[5]
    line = line.replace("/opt/stormlens/.venv/bin/stormlens", f"sh -c 'echo words; exit {code}'")
    shell = subprocess.run(
        ["/bin/sh", "-c", line], env=os.environ | {"TMPDIR": str(tmp_path)}, capture_output=True
    )
    assert (shell.stdout, list(tmp_path.iterdir())) == (b"words\n" * mailed, [])
