"""What `--device gpu` and the GPU's benchmark do on a machine that lacks something."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

import stormlens
from bench import peer_cupy
from stormlens.kernels.overshoot import detect_by_model
from tests.support.scans import synthetic_scan, synthetic_tables, synthetic_terms

ROOT = Path(__file__).parents[2]
NO_CARD = {"CUDA_VISIBLE_DEVICES": ""}


def python(code, *arguments, without=()):
    command = f"import sys; sys.modules.update(dict.fromkeys({list(without)})); {code}"
    return subprocess.run(
        [sys.executable, "-c", command, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | NO_CARD,
    )


@pytest.mark.parametrize(
    ("without", "message"),
    [
        (
            ["cupy", "numba_cuda", "dask_cuda"],
            "needs CuPy, numba-cuda, dask-cuda. Run `pip install",
        ),
        (["dask_cuda"], "needs dask-cuda. Run"),
        (["cupy._core"], "A GPU library cannot be loaded"),
        (["cuda.core"], "A GPU library cannot be loaded"),
        ([], "finds no NVIDIA"),
    ],
)
def test_one_line_says_what_is_missing(storms, tmp_path, without, message):
    line = ["ot", "detect", storms.archive, "-o", tmp_path / "tops", "--device", "gpu"]
    ended = python("from stormlens.cli import main; main()", *line, without=without)
    assert (ended.returncode, ended.stderr.count("\n"), message in ended.stderr) == (2, 1, True)
    assert not (tmp_path / "tops").exists()


def test_a_cluster_with_no_card_is_refused_and_not_fallen_back_on(storms, tmp_path):
    with LocalCluster(
        n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", env=NO_CARD
    ) as cluster:
        on = {"device": "gpu", "scheduler": cluster.scheduler_address}
        with pytest.raises(stormlens.UsageError, match=r"worker tcp://127.*finds no NVIDIA"):
            stormlens.ot_detect(storms.archive, tmp_path / "tops", **on)
    assert not (tmp_path / "tops").exists()


def test_the_cpu_needs_no_gpu_library(storms, tmp_path):
    code = "import stormlens; print(stormlens.ot_detect(*sys.argv[1:]).written)"
    without = ["cupy", "numba_cuda", "numba.cuda", "dask_cuda"]
    ended = python(code, storms.archive, tmp_path, storms.model, without=without)
    assert ended.stdout == "12\n", ended.stderr


def test_the_kernels_and_their_benchmark_need_only_cupy_and_numba_cuda():
    others = ["dask", "dask_cuda", "zarr", "pydantic", "h5py", "pandas", "imagecodecs", "fsspec"]
    modules = "bench.gpu_kernels, stormlens.kernels.gpu.overshoot, stormlens.kernels.gpu.counts"
    ended = python(f"sys.path.append(sys.argv[1]); import {modules}", ROOT, without=others)
    assert ended.returncode == 0, ended.stderr


def test_the_gpu_check_gives_no_figure_without_a_card(tmp_path):
    command = [sys.executable, ROOT / "bench" / "gpu_check.py"]
    ended = subprocess.run(command, capture_output=True, cwd=tmp_path, env=os.environ | NO_CARD)
    assert (ended.returncode, ended.stdout, b"finds no NVIDIA" in ended.stderr) == (1, b"", True)


def test_the_gpus_peer_does_the_same_work():
    scan = synthetic_scan((2, 60, 70), origin=(0.14, 0.0), max_zenith=80, gaps=0.01)
    with np.errstate(invalid="ignore"):
        detected, steps = peer_cupy.detect(
            np, scan, peer_cupy.as_arrays(np, synthetic_terms()), 7**5
        )
    ours = detect_by_model(scan, synthetic_tables(), 7**5)
    assert set(np.unique(detected)) == {-1, 0, 1}
    assert (detected == ours.detected).mean() > 0.999
    assert (abs(steps.astype(int) - ours.probability_steps) <= 1).mean() > 0.995
