"""What a job file may say, and how its mistakes are named before any work."""

import json
import tomllib
from datetime import UTC, datetime

import jsonschema
import pytest

import stormlens
from stormlens.cli.commands import root
from stormlens.jobs.file import read_job
from stormlens.jobs.steps import STEPS
from tests.support.noaa_files import write_scan
from tests.support.processes import ROOT

NOW = datetime(2021, 6, 4, 3, 15, tzinfo=UTC)
JOB = """\
workers = 2

[[steps]]
command = "ingest abi"
sources = "in"
output = "archive.zarr"

[[steps]]
command = "ot detect"
sources = ["archive.zarr"]
output = "tops.zarr"
"""
VERIFY = '[[steps]]\ncommand = "ot verify"\nstore = "tops.zarr"\noutput = "report"\n'


@pytest.fixture
def job(tmp_path):
    write_scan(tmp_path / "in")
    return tmp_path / "job.toml"


def test_every_command_but_run_is_a_step():
    def names(group, prefix=""):
        for name, command in group.commands.items():
            inner = hasattr(command, "commands")
            yield from names(command, f"{name} ") if inner else [prefix + name]

    assert set(STEPS) == set(names(root)) - {"run"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            JOB + "treshold = 0.4",
            "line 12, step 2: There is no setting treshold. Did you mean threshold?",
        ),
        (JOB + "max-zenith = 70", "Did you mean max_zenith?"),
        (
            JOB.replace("workers", "worker"),
            "line 1: There is no setting worker. Did you mean workers?",
        ),
        (
            JOB.replace("output", "ouput"),
            "line 6, step 1: There is no setting ouput. Did you mean output?",
        ),
        (
            JOB.replace("command", "comand"),
            "line 4, step 1: There is no setting comand. Did you mean command?",
        ),
        (
            JOB.replace("ot detect", "detect"),
            "line 9, step 2: There is no command detect. Did you mean ot detect?",
        ),
        (
            JOB.replace("[[steps]]", "[[step]]"),
            "line 3: There is no setting step. Did you mean steps?",
        ),
        (JOB.replace('output = "tops.zarr"', ""), "line 8, step 2: output is missing."),
        (JOB.replace("2", "0"), "line 1: workers cannot be 0"),
        (JOB.replace("2", "true"), "line 1: workers cannot be True"),
        ("[settings]\n" + JOB, "line 1: There is no table settings."),
        ("cloud_height = 9\n" + JOB, "line 1: No step of this job takes cloud_height."),
        ('model = "m.json"\n' + JOB, "line 1: model belongs to a step"),
        (JOB + 'metrics = "m.prom"', "line 12, step 2: metrics belongs at the top"),
        ("max_age = 6\n" + JOB, 'line 1: max_age cannot be 6: write a length of time as "90'),
        ('last = "3 months"\n' + JOB, "line 1: last cannot be '3 months'"),
        ('last = "99999999 weeks"\n' + JOB, "at most 100 years"),
        ('last = "3 days"\nstart = 2021-01-01\n' + JOB, "give either last or start"),
        ("start = 20210601\nend = 2021-01-01\n" + JOB, "start must come before end"),
        (JOB + "threshold = 0.4", "step 2 (ot detect): A threshold needs a model"),
        (JOB + 'model = "none.json"', "none.json does not exist"),
        (
            JOB.replace('["archive.zarr"]', '"archve.zarr"'),
            "archve.zarr does not exist, and no earlier",
        ),
        (JOB.replace("tops.zarr", "archive.zarr"), "An earlier step makes something else"),
        (JOB.replace("tops.zarr", "in"), "exists and is not a stormlens store"),
        (JOB + VERIFY + "max_zenith = 70", "holds finished detections"),
        (JOB + VERIFY.replace("tops", "top"), "top.zarr does not exist"),
        ('metrics = "job.toml"\n' + JOB, "holds no stormlens metrics"),
        (JOB.replace('"in"', "in"), "line 5, column 11). Text needs quotes."),
        (JOB.replace('"in"', "\u201cin\u201d"), "type plain quotes"),
        (JOB.replace('"in"', r'"C:\in"'), "single quotes"),
        (JOB.replace('"in"', r"'C:\in'"), "that is a drive of Windows"),
        (JOB.replace('"tops.zarr"', r'"work\tops.zarr"'), "a backslash changes the next letter"),
        ('start = "07/08/2019"\n' + JOB, "line 1: start cannot be '07/08/2019': the order of day"),
        ("", "A job needs steps"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * (1 << 21), "larger than 1 MiB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named_before_any_work(job, command, text, message):
    job.write_text(text)
    code, printed = command("run", job)
    assert (code, printed.count("\n")) == (2, 1)
    assert message in printed
    assert {path.name for path in job.parent.iterdir()} <= {"in", "job.toml", "runs"}


def test_a_file_from_notepad_is_read_or_its_encoding_named(job, command):
    job.write_text(JOB.replace("\n", "\r\n"), encoding="utf-8-sig")
    assert command("run", job)[0] == 0
    job.write_text(JOB, encoding="utf-16")
    assert "not UTF-8" in command("run", job)[1]


@pytest.mark.parametrize(
    ("shared", "own", "replaying", "window"),
    [
        ('last = "3 days"', "", False, ("06-01 03:15", "06-04 03:15")),
        ('last = "3 days"', 'last = "90min"', False, ("06-04 01:45", "06-04 03:15")),
        ('last = "3 days"', 'last = "all"', False, (None, None)),
        ('last = "3 days"', "start = 2021-05-01", False, ("05-01 00:00", None)),
        ('last = "2 d"\nend = "today"', "", False, ("06-02 00:00", "06-04 00:00")),
        ('start = "yesterday"\nend = "2 hours ago"', "", False, ("06-03 00:00", "06-04 01:15")),
        ("start = 2021-06-01T08:00:00-05:00", "", True, ("06-01 13:00", "06-04 03:15")),
        ("end = 2030-01-01", "", True, (None, "06-04 03:15")),
    ],
)
def test_windows(job, shared, own, replaying, window):
    job.write_text(f"{shared}\n{JOB}{own}")
    step = read_job(job, NOW, replaying).steps[1].step
    assert tuple(time and f"{time:%m-%d %H:%M}" for time in (step.start, step.end)) == window


def test_paths_lie_beside_the_job_whatever_its_folder_is_called(tmp_path, monkeypatch):
    write_scan(folder := tmp_path / "my [jobs] *" / "in")
    (job := folder.parent / "job.toml").write_text(JOB.replace('"in"', '"in/*.nc"'))
    monkeypatch.chdir(folder)
    assert [step.scenes for step in stormlens.run(job).steps] == [1, 1]
    assert stormlens.info(folder.parent / "tops.zarr").sectors


def test_paths_may_have_backslashes(job):
    text = JOB.replace('"in"', r"'.\in\*.nc'").replace('"tops.zarr"', r"'résultats\tops.zarr'")
    job.write_text(text, encoding="utf-8")
    assert [step.scenes for step in stormlens.run(job).steps] == [1, 1]
    assert stormlens.info(job.parent / "résultats/tops.zarr").sectors


def test_a_shared_threshold_is_the_detectors_alone(job, storms):
    steps = (
        f'[[steps]]\ncommand = "ot detect"\nsources = "{storms.archive}"\noutput = "tops.zarr"\n'
    )
    job.write_text(f'threshold = 0.4\n{steps}model = "{storms.model}"\n{VERIFY}')
    assert [step.settings for step in stormlens.run(job).steps] == [{"threshold": 0.4}, {}]
    summary = json.loads((job.parent / "report/summary.json").read_text())
    assert summary["settings"]["threshold"] == 0.4


def test_the_schema_takes_the_shipped_jobs_and_no_mistyped_key():
    schema = json.loads((ROOT / "schemas/job.schema.json").read_text())
    for path in (ROOT / "jobs").glob("*.toml"):
        text = path.read_text()
        own = json.loads((path.parent / text.split()[1]).read_text())  # as its first line names it
        jsonschema.validate(json.loads(json.dumps(tomllib.loads(text), default=str)), own)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(tomllib.loads(JOB + "treshold = 0.4"), schema)
