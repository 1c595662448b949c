"""A job from night to night: only new work, exit codes that mean something, and a record."""

import json
import os
import shutil
import signal
from types import SimpleNamespace

import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families

import stormlens
from stormlens.archive.sector import Sector
from stormlens.archive.writer import writing
from stormlens.readers import opening
from stormlens.report import figures
from tests.support.noaa_files import minutes, random_counts, write_abi, write_radar, write_scan
from tests.support.processes import ROOT, run_command
from tests.support.stores import loaded, published, snapshot

DAY = 1440
JOB = """
last = "3 days"
max_age = "30 hours"
metrics = "job.prom"

[[steps]]
command = "ingest abi"
sources = "in"
output = "archive"

[[steps]]
command = "ot detect"
sources = "archive"
model = "{model}"
output = "tops"

[[steps]]
command = "ingest mrms"
sources = "radar"
output = "archive"

[[steps]]
command = "ot verify"
store = "tops"
output = "report"
"""


@pytest.fixture
def night(tmp_path, storms, command):
    """Runs the job as of so many minutes after the first scan."""
    (tmp_path / "job.toml").write_text(JOB.format(model=storms.model))
    for minute in (0, 10):
        write_scan(tmp_path / "in", minute)
    write_radar(tmp_path / "radar", 6)

    def run(minute, *flags, folder=tmp_path):
        code, printed = command(
            "run", folder / "job.toml", "--now", minutes(minute).isoformat(), *flags
        )
        records = sorted(folder.glob("runs/*.json"))
        record = json.loads(records[-1].read_text()) if records else {"steps": []}
        scenes = [step["scenes"] for step in record["steps"]]
        return SimpleNamespace(code=code, printed=printed, record=record, scenes=scenes)

    return run


def metrics(folder):
    families = text_string_to_metric_families((folder / "job.prom").read_text())
    samples = (sample for family in families for sample in family.samples)
    return {(s.name.removeprefix("stormlens_"), s.labels.get("step")): s.value for s in samples}


def test_each_night_does_only_what_is_new_and_ends_like_a_single_run(night, tmp_path):
    assert night(60).scenes == [2, 2, 1, 2]
    write_scan(tmp_path / "in", 5)  # a late scene
    write_radar(tmp_path / "radar", 0, minutes(10))  # late labels
    write_abi(tmp_path / "in", 13, random_counts(13), minutes(DAY))
    write_radar(tmp_path / "radar", 7, minutes(DAY))
    assert night(DAY + 60).scenes == [2, 2, 2, 3]
    write_abi(tmp_path / "in", 2, random_counts(2), minutes(DAY))  # a day after its partner
    write_scan(tmp_path / "in", 0, seed=5, issued_after_s=999)  # reissued
    assert night(2 * DAY).scenes == [2, 2, 0, 3]  # with the others of a changed scene's day

    (once := tmp_path / "once").mkdir()
    for name in ("in", "radar"):
        shutil.copytree(tmp_path / name, once / name)
    shutil.copy(tmp_path / "job.toml", once)
    assert night(2 * DAY, folder=once).scenes == [4, 4, 3, 4]
    assert loaded(tmp_path / "tops").identical(loaded(once / "tops"))
    assert published(tmp_path / "report") == published(once / "report")


@pytest.mark.parametrize("box", ["", 'bbox = "-110,30,-90,45"'])
def test_with_nothing_new_no_pixel_is_read_and_no_store_changes(night, tmp_path, monkeypatch, box):
    (tmp_path / "job.toml").write_text(box + (tmp_path / "job.toml").read_text())
    night(60)
    before = [snapshot(tmp_path / name) for name in ("archive", "tops")]
    for owner, name in ((Sector, "read"), (opening, "_open"), (figures, "new_figure")):
        monkeypatch.delattr(owner, name)
    again = night(120)
    assert (again.code, again.scenes) == (0, [0, 0, 0, 0])
    assert [snapshot(tmp_path / name) for name in ("archive", "tops")] == before


def test_a_report_grows_without_reading_old_pixels(storms, tmp_path):
    archive = shutil.copytree(storms.archive, tmp_path / "archive")
    stormlens.ot_detect(archive, tops := tmp_path / "tops", chunk_scenes=1)
    stormlens.ot_verify(tops, tmp_path / "whole")
    assert stormlens.ot_verify(tops, tmp_path / "report", end="2024-05-29").counted == 8
    for number in range(8):
        for name in ("detected", "infrared_counts"):
            (tops / f"G16-M1/{name}/c.{number}.0.0").unlink()
    assert stormlens.ot_verify(tops, tmp_path / "report").counted == 4
    assert published(tmp_path / "report") == published(tmp_path / "whole")


def test_kept_counts_never_stand_in_for_other_settings_or_when_damaged(storms, tmp_path):
    report = tmp_path / "report"
    for number, settings in enumerate([{}, {"threshold": 0.9}, {"mask_warm_labels": True}]):
        for folder in (report, tmp_path / str(number)):
            assert (
                stormlens.ot_verify(storms.archive, folder, model=storms.model, **settings).counted
                == 12
            )
        assert published(report) == published(tmp_path / str(number))
    for path in (report / ".stormlens").iterdir():
        path.write_bytes(path.read_bytes()[:-1] + b"\x01")
    assert stormlens.ot_verify(storms.archive, report, model=storms.model, **settings).counted == 12
    assert published(report) == published(tmp_path / "2")


def test_training_again_fits_only_if_something_changed(storms, tmp_path, caplog):
    model = shutil.copy(storms.model, tmp_path / "model.json")
    caplog.set_level("INFO", "stormlens")

    def fits(**settings):
        caplog.clear()
        stormlens.ot_train(storms.archive, model, **storms.fit, **settings)
        return "fitting" in caplog.text

    assert not fits(end="2030-01-01")
    model.write_text(json.dumps(json.loads(model.read_text()) | {"threshold": 0.123}))
    assert fits()
    assert model.read_bytes() == storms.model.read_bytes()
    assert fits(end="2024-05-30")


@pytest.mark.parametrize("kind", ["in", "radar"])
def test_a_bad_file_gives_exit_3_once_and_is_taken_up_when_it_changes(
    night, tmp_path, kind, command
):
    path = (
        write_scan(tmp_path / "in", 10)[0]
        if kind == "in"
        else write_radar(tmp_path / "radar", 6, minutes(10))
    )
    good, status = path.read_bytes(), path.stat()

    def rewrite(content):  # as wget does: with the server's time, and here with the same size
        path.write_bytes(content)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    rewrite(bytes(len(good)))
    first = night(60)
    assert first.code == first.record["exit_code"] == 3
    assert [file["url"] for step in first.record["steps"] for file in step["set_aside"]] == [
        str(path)
    ]
    assert night(61).code == 0
    assert str(path) in command("info", tmp_path / "archive")[1]
    rewrite(good[: len(good) // 2])
    assert (night(62).code, night(63).code) == (3, 0)
    rewrite(good)
    last = night(64)
    assert (last.code, last.scenes) == (0, [1, 1, 0, 1] if kind == "in" else [0, 0, 1, 1])
    assert not stormlens.info(tmp_path / "archive").set_aside


def test_a_stopped_feed_fails_the_job_after_its_work_is_done(night, tmp_path):
    assert night(60).code == 0
    succeeded = metrics(tmp_path)["last_success_timestamp_seconds", None]
    stale = night(2 * DAY)
    assert stale.code == 1
    assert "newest scene of G16-M1, 2021-06-01T18:10:00Z, is 47.8 hours old" in stale.printed

    write_scan(tmp_path / "in", 2 * DAY - 1)
    unlabelled = night(2 * DAY)
    assert (unlabelled.code, unlabelled.scenes) == (1, [1, 1, 0, 1])
    assert "step 3 (ingest mrms): the newest label of G16-M1" in unlabelled.record["error"]

    empty = night(9 * DAY)
    assert (empty.code, "no usable ABI file" in empty.printed) == (1, True)
    assert [step["status"] for step in empty.record["steps"]] == [
        "unfinished",
        *["not started"] * 3,
    ]
    assert metrics(tmp_path)["exit_code", None] == 1
    assert metrics(tmp_path)["last_success_timestamp_seconds", None] == succeeded > 0


def test_one_sector_does_not_hide_that_another_has_stopped(night, tmp_path):
    write_scan(tmp_path / "in", 2 * DAY - 1, sector="M2")
    write_radar(tmp_path / "radar", 6, minutes(2 * DAY - 2))
    assert "newest scene of G16-M1" in night(2 * DAY).printed


def test_channel_2_alone_stopping_fails_a_model(night, tmp_path):
    write_abi(tmp_path / "in", 13, start=minutes(2 * DAY - 1))
    write_radar(tmp_path / "radar", 6, minutes(2 * DAY - 2))
    assert "step 2 (ot detect): the newest scene" in night(2 * DAY).printed


def test_a_glob_that_no_longer_matches_is_a_stopped_feed(night, tmp_path):
    (tmp_path / "job.toml").write_text(
        (tmp_path / "job.toml").read_text().replace('"in"', '"in/*.h5"')
    )
    assert night(60).code == 1


def test_a_replay_does_not_pass_for_a_recent_success(night, tmp_path):
    night(60)
    assert metrics(tmp_path)["last_success_timestamp_seconds", None] < minutes(70).timestamp()
    (tmp_path / "job.prom").write_text((tmp_path / "job.prom").read_text()[:120])
    assert night(60).code == 0


def test_thinning_takes_the_same_scenes_in_every_step_and_on_every_night(night, tmp_path):
    job = tmp_path / "job.toml"
    job.write_text("every = 5\n" + job.read_text().replace("30 hours", "9 days"))
    write_abi(tmp_path / "in", 13, start=minutes(20))
    night(60)
    for minute in (1, 3, 21):
        write_scan(tmp_path / "in", minute)
    write_radar(tmp_path / "radar", 6, minutes(21))
    night(61)
    assert "18:21:00" in (tmp_path / "report/by_scene.csv").read_text()
    assert night(3 * DAY + 2).scenes == [0, 0, 0, 0]


def test_damaged_labels_do_not_block_a_reissue(night, tmp_path):
    night(60)
    (tmp_path / "archive/G16-M1/convection/c.0.0.0").unlink()
    write_scan(tmp_path / "in", 0, seed=5, issued_after_s=999)
    assert night(61).scenes[:3] == [1, 1, 1]
    assert stormlens.check(tmp_path / "archive").scenes == 2


def test_a_new_release_tries_every_commands_bad_files_again(night, tmp_path, monkeypatch):
    write_radar(tmp_path / "radar", 6, minutes(10)).write_bytes(b"no")
    assert night(60).code == 3
    monkeypatch.setattr("stormlens.archive.bad_files.__version__", "9")
    opened, real = [], opening._open
    monkeypatch.setattr(opening, "_open", lambda url, stack: opened.append(url) or real(url, stack))
    assert (night(61).code, night(62).code, len(opened)) == (0, 0, 1)


def test_a_late_scene_does_not_replace_the_model_of_existing_detections(storms, tmp_path, command):
    text = (
        f'[[steps]]\ncommand = "ot train"\narchive = "{storms.archive}"\noutput = "m.json"\n'
        "sample_size = 3000\n"
        f'[[steps]]\ncommand = "ot detect"\nsources = "{storms.archive}"\nmodel = "m.json"\n'
        'output = "tops"\n'
    )
    (job := tmp_path / "job.toml").write_text(text)
    stormlens.run(job, now="2024-05-30")
    assert stormlens.run(job).steps[1].scenes == 2
    before = snapshot(tmp_path / "tops"), (tmp_path / "m.json").read_bytes()
    for changed in (text.replace("3000", "4000"), text + "max_zenith = 70"):
        job.write_text(changed)
        code, printed = command("run", job)
        assert (code, printed.count("\n")) == (2, 1)
    assert (snapshot(tmp_path / "tops"), (tmp_path / "m.json").read_bytes()) == before


def test_a_users_folder_is_not_taken_for_another_radar_product(night, tmp_path):
    write_radar(tmp_path / "radar/case_06.01", 6, minutes(10))
    assert night(60).scenes[2] == 2


def test_a_job_whose_later_store_is_held_exits_75_before_its_first_step(night, tmp_path):
    night(5)
    with writing(tmp_path / "tops"):
        busy = night(60)
    assert (busy.code, busy.scenes, busy.record["exit_code"]) == (75, [0, 0, 0, 0], 75)
    assert night(60).scenes == [1, 1, 0, 1]


@pytest.mark.parametrize(("number", "recorded"), [(signal.SIGKILL, None), (signal.SIGTERM, 143)])
def test_a_stopped_job_leaves_a_record_and_no_lock(night, tmp_path, number, recorded):
    arguments = ["run", tmp_path / "job.toml", "--now", minutes(60).isoformat()]
    assert run_command(arguments, tmp_path / "tops/G16-M1", 3, number)[0] == (recorded or -9)
    (record,) = tmp_path.glob("runs/*.json")
    left = json.loads(record.read_text())
    assert left["exit_code"] == recorded
    assert [step["status"] for step in left["steps"][:3]] == ["done", "unfinished", "not started"]
    assert night(60).scenes[0::2] == [0, 1]


def test_the_record_and_the_metrics_say_what_happened(night, tmp_path):
    record = night(60).record
    jsonschema.validate(record, json.loads((ROOT / "schemas/record.schema.json").read_text()))
    ingest, *_, verify = record["steps"]
    assert record["versions"]["stormlens"] == stormlens.__version__
    assert ingest["arguments"] == {
        "sources": [str(tmp_path / "in")],
        "output": str(tmp_path / "archive"),
    }
    assert ingest["settings"] == {"start": "2021-05-29T19:00:00Z", "end": "2021-06-01T19:00:00Z"}
    assert ingest["pixels"] == 2 * 12 * 16
    assert ingest["scenes_per_second"] == pytest.approx(2 / ingest["seconds"])
    assert (
        verify["counts"].items()
        <= json.loads((tmp_path / "report/summary.json").read_text()).items()
    )
    values = metrics(tmp_path)
    assert values["step_scenes", "3"] == 1
    assert values["newest_scene_timestamp_seconds", "1"] == minutes(10).timestamp()
    assert values["newest_label_timestamp_seconds", "3"] == minutes(0).timestamp()


def test_a_dry_run_writes_nothing_and_foretells_the_work(night, tmp_path):
    def planned():
        before = snapshot(tmp_path)
        plan = stormlens.run(tmp_path / "job.toml", now=minutes(60), dry_run=True)
        assert snapshot(tmp_path) == before
        return plan.steps

    steps = planned()
    assert [(step.scenes, step.new) for step in steps] == [(2, 2)] * 3 + [(2, None)]
    assert steps[0].source_bytes == sum(path.stat().st_size for path in (tmp_path / "in").iterdir())
    assert "2 scenes from 2021-05-29T19:00:00Z" in night(60, "--dry-run").printed
    night(60)
    write_scan(tmp_path / "in", 0, issued_after_s=999)
    write_scan(tmp_path / "in", 61)
    assert [(step.scenes, step.new) for step in planned()[:2]] == [(2, 1), (2, 1)]
