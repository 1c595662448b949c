"""Real processes, stopped at seeded moments: readers see whole scenes, and a rerun finishes."""

import errno
import itertools
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import stormlens
from stormlens.archive.writer import writing
from tests.support.noaa_files import minutes, write_abi, write_radar, write_scan
from tests.support.processes import run_command, start_command, wait_until
from tests.support.stores import loaded, published, snapshot

TILED = ("--chunk-scenes", 2, "--chunk-size", 9, "--tile-size", 9, "--batch-scenes", 2)


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    """An archive, and files that bring it a reissue, a late band and new scenes."""
    folder = tmp_path_factory.mktemp("feed")
    first = [*write_scan(folder / "in", 0), write_abi(folder / "in", 13, start=minutes(1))]
    stormlens.ingest_abi(first, folder / "archive", chunk_scenes=2, chunk_size=9)
    write_abi(folder / "in", 2, start=minutes(1))
    write_scan(folder / "in", 0, seed=8, issued_after_s=99)
    for minute in range(2, 7):
        write_scan(folder / "in", minute)
        write_radar(folder / "radar", 6 * (minute % 2), minutes(minute))
    return folder


def require_whole_scenes(store, *versions):
    if (store / "zarr.json").exists() and stormlens.info(store).sectors:
        seen = loaded(store)
        for time in seen["time"].values:
            known = [whole.sel(time=time) for whole in versions if time in whole["time"]]
            assert any(seen.sel(time=time).equals(scene) for scene in known)


def kill_and_finish(folder, arguments, command, kills, starts=(None,), number=signal.SIGKILL):
    """Each kill starts from one of `starts`: an earlier store, or none."""
    random, expected = np.random.default_rng(0), {signal.SIGINT: 130, signal.SIGTERM: 143}
    for name, start in enumerate(starts):

        def fresh(turn, start=start, name=name):
            store = folder / f"{name}-{turn}"
            return shutil.copytree(start, store) if start else store

        code, moments = run_command([*arguments, "-o", whole := fresh("whole")], whole)
        assert code == 0
        versions = [loaded(whole), *([loaded(start)] if start else [])]
        for moment in random.choice(moments * 19 // 20, kills // len(starts), replace=False) + 1:
            store = fresh(moment)
            code, _ = run_command([*arguments, "-o", store], store, moment, number)
            assert code == expected.get(number, -number)
            require_whole_scenes(store, *versions)
            assert command(*arguments, "-o", store)[0] == 0
            assert loaded(store).identical(versions[0])
            stormlens.check(store)
            assert not (store / ".partial").exists()


def test_ingest_is_killed_at_20_moments(feed, tmp_path, command):
    arguments = ("ingest", "abi", feed / "in", *TILED)
    kill_and_finish(tmp_path, arguments, command, 20, (None, feed / "archive"))


def test_detect_is_killed_at_20_moments(feed, storms, tmp_path, command):
    stormlens.ot_detect(feed / "archive", tmp_path / "old", storms.model, chunk_scenes=2)
    arguments = ("ot", "detect", feed / "in", "--model", storms.model, *TILED)
    kill_and_finish(tmp_path, arguments, command, 20, (None, tmp_path / "old"))


def test_labelling_and_features_are_killed(feed, tmp_path, command):
    stormlens.ingest_abi(feed / "in", archive := tmp_path / "archive", chunk_scenes=2)
    kill_and_finish(tmp_path / "a", ("ingest", "mrms", feed / "radar"), command, 4, (archive,))
    kill_and_finish(tmp_path / "b", ("ot", "features", archive, *TILED), command, 4)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_stop_cleanly(feed, tmp_path, command, number):
    kill_and_finish(tmp_path, ("ingest", "abi", feed / "in", *TILED), command, 3, number=number)


def test_a_report_is_killed(storms, tmp_path, command):
    arguments = ("ot", "verify", storms.tops, "--end", "2024-05-25T19:00", "-o")
    _, moments = run_command([*arguments, whole := tmp_path / "whole"], whole)
    for moment in (moments // 5, moments // 2, moments * 3 // 4):
        report = tmp_path / str(moment)
        assert run_command([*arguments, report], report, moment, signal.SIGKILL)[0] == -9
        assert published(report).items() <= published(whole).items()
        assert command(*arguments, report)[0] == 0
        assert snapshot(report) == snapshot(whole)


def test_a_reader_beside_a_running_writer_sees_whole_scenes(feed, tmp_path):
    stormlens.ingest_abi(feed / "in", tmp_path / "whole")
    versions = loaded(tmp_path / "whole"), loaded(feed / "archive")
    store = shutil.copytree(feed / "archive", tmp_path / "live")
    process, moments = start_command(["ingest", "abi", feed / "in", *TILED, "-o", store], store)
    wait_until(lambda: moments.value)
    while process.is_alive():
        require_whole_scenes(store, *versions)
    assert loaded(store).identical(versions[0])


def test_a_second_process_exits_75_before_it_lists_or_connects(feed, tmp_path):
    store = shutil.copytree(feed / "archive", tmp_path / "store")
    arguments = ["ingest", "abi", tmp_path / "absent", "--scheduler", "neither", "-o", store]
    with writing(store):
        assert run_command(arguments, store)[0] == 75


def test_a_task_of_a_dead_run_cannot_write(feed, tmp_path):
    store = shutil.copytree(feed / "archive", tmp_path / "store")
    with writing(store) as dead:
        carried_by_a_task = dead.storage
    before = snapshot(store)
    with writing(store), pytest.raises(stormlens.StormlensError, match="not held by this run"):
        carried_by_a_task.put({"G16-M1/infrared_counts/c/0/0/0": b"late"})
    assert snapshot(store) == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("room", [0, 1, 20, 60, 75, 100])
def test_a_full_disk_loses_nothing(feed, tmp_path, command, monkeypatch, room):
    stormlens.ingest_abi(feed / "in", tmp_path / "whole")
    versions = loaded(tmp_path / "whole"), loaded(feed / "archive")
    store = shutil.copytree(feed / "archive", tmp_path / "store")
    arguments, files, real_open = (
        ("ingest", "abi", feed / "in", "-o", store),
        itertools.count(),
        Path.open,
    )

    def filling(path, mode="r", *more, **options):
        full = mode == "wb" and next(files) >= room
        return real_open(Path("/dev/full") if full else path, mode, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", filling)
        code, printed = command(*arguments)
    assert code == 1
    assert f"{store}/" in printed
    assert "No space left on device. Make room" in printed
    assert not (store / ".partial").exists()
    require_whole_scenes(store, *versions)
    assert command(*arguments)[0] == 0
    assert loaded(store).identical(versions[0])


def test_a_failing_disk_does_not_condemn_a_file(feed, tmp_path, monkeypatch):
    import h5py

    def failing(*_):
        raise OSError(errno.EIO, "Input/output error")

    store = shutil.copytree(feed / "archive", tmp_path / "store")
    with monkeypatch.context() as patch:
        patch.setattr(h5py, "File", failing)
        assert stormlens.ingest_abi(feed / "in", store).set_aside
    assert stormlens.ingest_abi(feed / "in", store).written == 7
    assert not stormlens.info(store).set_aside
