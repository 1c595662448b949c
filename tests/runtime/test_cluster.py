"""Real `dask scheduler` and `dask worker` processes, on loopback."""

import json
import os
import signal

import pytest

import stormlens
from stormlens.runtime import cluster as clusters
from tests.support.noaa_files import write_radar, write_scan
from tests.support.processes import dask_cluster, start_command, wait_until
from tests.support.stores import loaded, published


def killing_at(moment, store, victim="os.getpid()"):
    """A preload script: at a moment of its writing, the worker kills a process."""
    return (
        "import os\nfrom tests.support.processes import signal_at\n"
        f"signal_at({moment}, {str(store)!r}, {int(signal.SIGKILL)}, victim={victim})\n"
    )


def test_a_job_gives_on_a_cluster_what_threads_give(storms, s3, tmp_path, command):
    s3.publish(*write_scan(tmp_path / "in", 0), *write_scan(tmp_path / "in", 1))
    s3.publish(write_radar(tmp_path / "radar", 6))
    (bad := write_scan(tmp_path / "in", 30)[1]).write_bytes(b"")
    s3.publish(bad)
    lab = s3.private_bucket()
    steps = [
        ("ingest abi", {"sources": "s3://noaa-goes16/ABI-L1b-RadM/", "output": f"{lab}/a"}),
        ("ingest mrms", {"sources": "radar", "output": f"{lab}/a"}),
        ("ot features", {"sources": f"{lab}/a", "output": "features"}),
        ("ot train", {"archive": str(storms.archive), "output": "model.json", **storms.fit}),
        ("ot detect", {"sources": str(storms.archive), "output": "tops", "model": "model.json"}),
        ("ot verify", {"store": "tops", "output": "report"}),
        ("check", {"store": f"{lab}/a"}),
        ("bench", {"sources": str(storms.archive), "output": "bench", "seconds": 0.01}),
    ]
    tables = ({"command": name, **keys} for name, keys in steps)
    lines = (["[[steps]]", *(f"{k} = {json.dumps(v)}" for k, v in t.items())] for t in tables)
    (tmp_path / "job.toml").write_text("\n".join(line for table in lines for line in table))
    with dask_cluster(tmp_path, workers=2) as cluster:
        assert command("run", tmp_path / "job.toml", "--scheduler", cluster.file)[0] == 3
        address = json.loads(cluster.file.read_text())["address"]
        assert stormlens.check(tmp_path / "tops", scheduler=address).scenes == 12
    stormlens.ingest_abi(
        sorted((tmp_path / "in").iterdir()), tmp_path / "local", end="2021-06-01T18:02"
    )
    stormlens.ingest_mrms(tmp_path / "radar", tmp_path / "local")
    stormlens.ot_features(tmp_path / "local", tmp_path / "local-features")
    stormlens.ot_verify(storms.tops, tmp_path / "local-report")
    assert loaded(f"{lab}/a").identical(loaded(tmp_path / "local"))
    assert loaded(tmp_path / "features").identical(loaded(tmp_path / "local-features"))
    assert loaded(tmp_path / "tops").identical(loaded(storms.tops))
    assert published(tmp_path / "report") == published(tmp_path / "local-report")
    scaling = json.loads((tmp_path / "bench/bench.json").read_text())["scaling"]
    assert [rate["workers"] for rate in scaling] == [1, 2, 1, 2]


def test_a_killed_worker_loses_no_scene_and_repeats_none(storms, tmp_path):
    tops, small = tmp_path / "tops", {"chunk_scenes": 2, "chunk_size": 30, "tile_size": 30}
    with dask_cluster(tmp_path) as cluster:
        writer = cluster.add_worker(killing_at(40, tops))
        reader = cluster.add_worker(killing_at(30, tops / "G16-M1/detected"))
        cluster.add_worker()
        cluster.wait_for(3)
        on = {"scheduler": str(cluster.file), "batch_scenes": 1}
        outcome = stormlens.ot_detect(storms.archive, tops, storms.model, **small, **on)
        checked = stormlens.ot_verify(tops, tmp_path / "report", tile_size=30, **on)
        assert writer.poll() == reader.poll() == -signal.SIGKILL
    assert (
        outcome.written
        == json.loads((tops / "G16-M1/time/zarr.json").read_text())["shape"][0]
        == 12
    )
    assert loaded(tops).identical(loaded(storms.tops))
    assert checked.summary == stormlens.ot_verify(storms.tops, tmp_path / "local").summary


def test_losing_every_worker_or_the_scheduler_is_an_error(storms, tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "WORKERLESS_SECONDS", 1)
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 2)
    tops = tmp_path / "tops"
    with dask_cluster(tmp_path) as cluster:
        on = {"scheduler": str(cluster.file), "chunk_scenes": 1, "batch_scenes": 1}
        with pytest.raises(stormlens.StormlensError, match="has had no worker for 1 s"):
            stormlens.ot_detect(storms.archive, tops, **on)
        cluster.add_worker(killing_at(9, tops))
        cluster.wait_for(1)
        with pytest.raises(stormlens.StormlensError, match="has had no worker for 1 s"):
            stormlens.ot_detect(storms.archive, tops, **on)
        cluster.add_worker(killing_at(9, tops, cluster.scheduler.pid))
        cluster.wait_for(1)
        with pytest.raises(stormlens.StormlensError, match=r"scheduler at .* is gone"):
            stormlens.ot_detect(storms.archive, tops, **on)
    stormlens.ot_detect(storms.archive, tops)
    stormlens.ot_detect(storms.archive, tmp_path / "whole")
    assert loaded(tops).identical(loaded(tmp_path / "whole"))


def test_ctrl_c_ends_a_wait_for_workers(storms, tmp_path):
    tops = tmp_path / "tops"
    with dask_cluster(tmp_path) as cluster:
        worker = cluster.add_worker(killing_at(1, tops))
        cluster.wait_for(1)
        arguments = ["ot", "detect", storms.archive, "-o", tops, "--scheduler", cluster.file]
        process, _ = start_command(arguments, tops)
        wait_until(worker.poll)
        os.kill(process.pid, signal.SIGINT)
        process.join(30)
        assert process.exitcode == 130


def test_a_worker_with_another_release_is_refused(storms, tmp_path):
    with dask_cluster(tmp_path) as cluster:
        cluster.add_worker("import stormlens.version\nstormlens.version.__version__ = '0.0.1'\n")
        with pytest.raises(stormlens.UsageError, match=r"has stormlens 0\.0\.1"):
            stormlens.check(storms.archive, scheduler=str(cluster.file))


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", b'{"address": null}', b"\xff\xd8\xff"])
def test_a_file_with_no_address_is_named(storms, tmp_path, content):
    (file := tmp_path / "cluster.json").write_bytes(content)
    with pytest.raises(stormlens.UsageError, match=r"cluster\.json is neither a scheduler file"):
        stormlens.check(storms.archive, scheduler=str(file))
