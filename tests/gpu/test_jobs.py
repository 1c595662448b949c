"""Whole jobs on dask-cuda's workers leave the files that the CPU leaves, byte for byte."""

import math
import os
import signal
import subprocess
import sys
from collections import defaultdict
from functools import partial

import cupy
import numpy as np
import pytest

import stormlens
from tests.support.stores import snapshot

for module in ("dask_cuda", "stormlens.overshoot.verify", "stormlens.overshoot.synthetic"):
    pytest.importorskip(module)

import dask.system  # noqa: E402
import psutil  # noqa: E402

from stormlens.archive.store import open_store  # noqa: E402
from stormlens.benchmark.stand_ins import synthetic_model  # noqa: E402
from stormlens.overshoot.scan import extract_features  # noqa: E402
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic  # noqa: E402
from stormlens.runtime.batches import Reduction, reduce  # noqa: E402
from stormlens.runtime.engine import start_engine  # noqa: E402
from stormlens.runtime.gpus import card_address  # noqa: E402
from stormlens.runtime.selection import select_stored  # noqa: E402
from stormlens.settings import Run  # noqa: E402

SIMULATED = "NUMBA_ENABLE_CUDASIM" in os.environ
SHAPE = (9, 12) if SIMULATED else (140, 270)
MODEL, BOX = synthetic_model(night=True), "-110,30,-101.1,50"


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Two days, each with a scene at midday and one at night."""
    path = tmp_path_factory.mktemp("scenes") / "archive"
    write_synthetic(synthetic_scenes(2, SHAPE, hours=(6, 18)), path, chunk_size=SHAPE[0])
    return path


@pytest.fixture(scope="module")
def engine():
    with start_engine(Run(device="gpu", workers=2)) as engine:
        yield engine


def on_both(job, folder, scheduler):
    job(folder / "cpu")
    job(folder / "gpu", device="gpu", scheduler=scheduler)
    assert snapshot(folder / "gpu") == snapshot(folder / "cpu")


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ot_features", {"batch_scenes": 1, "chunk_scenes": 1}),
        ("ot_detect", {"model": MODEL, "bbox": BOX, "chunk_size": SHAPE[0], "tile_size": SHAPE[0]}),
        ("ot_detect", {"end": "2024-05-26", "tropopause": 220}),
        (
            "texture_store",
            {"variable": "temperature", "window": 3, "levels": 4, "end": "2024-05-26"},
        ),
        ("ot_verify", {"model": MODEL, "bbox": BOX, "mask_warm_labels": True}),
    ],
)
def test_a_job_on_an_archive(archive, engine, tmp_path, name, settings):
    on_both(partial(getattr(stormlens, name), archive, **settings), tmp_path, engine.address)


def test_comparing_and_explaining(archive, engine, tmp_path):
    synthetic_model("extended", night=True).save(model := tmp_path / "model.json")
    compare = partial(
        stormlens.ot_compare, [model, "infrared-window"], labels=archive, end="2024-05-26"
    )
    on_both(compare, tmp_path / "compared", engine.address)
    if not SIMULATED:  # drawing its page takes seconds
        explain = partial(stormlens.ot_explain, model, sources=archive, time="2024-05-25T18:00")
        on_both(explain, tmp_path / "explained", engine.address)


def test_segments(archive, engine, tmp_path):
    """The table's sums may round otherwise, so its files are not compared."""
    pytest.importorskip("cucim")
    settings = {
        "variable": "temperature",
        "below": 290,
        "min_distance": 2,
        "end": "2024-05-25T12:00",
    }
    for device, scheduler in (("cpu", None), ("gpu", engine.address)):
        stormlens.segment(
            archive, tmp_path / device, device=device, scheduler=scheduler, **settings
        )
    assert stormlens.open(tmp_path / "cpu")["labels"].max() > 1
    assert snapshot(tmp_path / "gpu/G16-M1") == snapshot(tmp_path / "cpu/G16-M1")


def test_counting_stored_detections(archive, engine, tmp_path):
    stormlens.ot_detect(archive, tmp_path / "tops", MODEL)
    on_both(partial(stormlens.ot_verify, tmp_path / "tops"), tmp_path, engine.address)


def test_noaa_files_with_flags(engine, tmp_path):
    noaa_files = pytest.importorskip("tests.support.noaa_files")
    flags = 2 * np.eye(4, 6, dtype=int)
    noaa_files.write_abi(tmp_path / "in", 13, np.full((4, 6), 400), flags=flags)
    noaa_files.write_abi(tmp_path / "in", 2, np.arange(16 * 24).reshape(16, 24) * 7 % 3000)
    on_both(partial(stormlens.ot_features, tmp_path / "in"), tmp_path / "features", engine.address)
    on_both(partial(stormlens.ingest_abi, tmp_path / "in"), tmp_path / "archive", engine.address)


def test_training(engine, tmp_path):
    write_synthetic(synthetic_scenes(2, (24, 24), hours=(18,)), tmp_path / "archive")

    def train(folder, **settings):
        fit = {"sample_size": 600, "validate_from": "2024-05-26"}
        stormlens.ot_train(tmp_path / "archive", folder / "model.json", **fit, **settings)

    on_both(train, tmp_path, engine.address)


class WhoDidWhat(Reduction):
    label = "asking"

    def summarise(self, batch):
        extract_features(batch, 65, None)
        card = card_address()
        return [(os.getpid(), card, time) for time in batch.scenes.rows["time"].tolist()]

    def combine(self, total, part):
        return total + part


def test_each_worker_has_its_own_card_and_its_share_of_the_scenes(engine, tmp_path):
    cards = cupy.cuda.runtime.getDeviceCount()
    write_synthetic(synthetic_scenes(12 * cards, (2, 2), hours=(18,)), tmp_path)
    scenes, shares = select_stored(open_store(tmp_path), Run()), defaultdict(list)
    for worker, card, time in reduce(engine, WhoDidWhat(), scenes, 0, Run(batch_scenes=1)):
        shares[worker, card].append(time)
    assert len(shares) == len(dict(shares.keys())) == len({card for _, card in shares}) == cards
    done = sorted(time for share in shares.values() for time in share)
    assert done == scenes.column("time").tolist()
    assert min(map(len, shares.values())) >= 4


def test_the_readers_of_all_cards_share_all_the_cores(engine):
    with engine.map(os.sched_getaffinity, [0] * 8) as affinities:
        assert all(cores == os.sched_getaffinity(0) for cores in affinities)
    share = math.ceil(dask.system.CPU_COUNT / cupy.cuda.runtime.getDeviceCount())
    with start_engine(Run(device="gpu", scheduler=engine.address)) as by_default:
        assert min(share + 1, 20) <= by_default.readers <= min(1.25 * share + 1, 20)


def test_the_cluster_listens_on_loopback_only(engine):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for process in processes for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}


def test_a_running_cluster_of_dask_cuda_workers(archive, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED", "False")
    program = [sys.executable, "-m", "dask"]
    place = ["--scheduler-file", tmp_path / "cluster.json", "--host", "127.0.0.1"]
    place += ["--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    scheduler = subprocess.Popen([*program, "scheduler", "--port", "0", *place])
    no_nvml = ["--device-memory-limit", "0"] * SIMULATED
    workers = subprocess.Popen([*program, "cuda", "worker", *no_nvml, *place])
    try:
        while not (tmp_path / "cluster.json").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                scheduler.wait(0.1)
        job = partial(stormlens.ot_detect, archive, model=MODEL)
        on_both(job, tmp_path, str(tmp_path / "cluster.json"))
    finally:
        for process in (workers, scheduler):
            process.terminate()
            process.wait()


def test_a_script_with_no_main_guard_runs_once_and_stops_on_ctrl_c(archive, tmp_path):
    (tmp_path / "script.py").write_text(
        "import signal, time\n"
        "from stormlens.runtime.engine import start_engine\n"
        "from stormlens.settings import Run\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "print('started', flush=True)\n"
        "with start_engine(Run(device='gpu', workers=1)) as engine:\n"
        "    with engine.map(time.sleep, [0.3] * 1000) as results:\n"
        "        for _ in results:\n"
        "            print('working', flush=True)\n"
    )
    command = [sys.executable, tmp_path / "script.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as script:
        try:
            assert [script.stdout.readline() for _ in range(2)] == [b"started\n", b"working\n"]
            os.killpg(script.pid, signal.SIGINT)
            assert script.wait(60) == -signal.SIGINT
        finally:
            script.kill()
