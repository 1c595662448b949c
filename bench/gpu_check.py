"""The GPU tests, then the GPU benchmarks on the first card, and one table of the results.

Usage: python bench/gpu_check.py [--scenes 1024] [--only WORD...] [--work DIR]

It needs no install and no network. A step that lacks a library is skipped, and named.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
sys.path[:1] = [str(ROOT), str(ROOT / "engine")]

from bench.timing import HEADING, Row, machine  # noqa: E402
from stormlens.errors import UsageError  # noqa: E402
from stormlens.runtime.gpus import card_name, require_gpu  # noqa: E402

FULL_DISK_SIDE = 5424


def gpu_tests(work, notes):
    """In a process of their own, with every card visible."""
    if not find_spec("pytest"):
        raise ModuleNotFoundError(name="pytest")
    report, paths = work / "tests.xml", [*sys.path[:2], os.environ.get("PYTHONPATH", "")]
    options = ["-q", "--confcutdir=tests/gpu", "-p", "no:cacheprovider", f"--junitxml={report}"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-m", "pytest", "tests/gpu", *options]
    code = subprocess.run(command, cwd=ROOT, env=environment).returncode
    cases = list(ElementTree.parse(report).iter("testcase"))
    skipped = [case for case in cases if case.find("skipped") is not None]
    for case in skipped:
        reason = case.find("skipped").text.rpartition("Skipped: ")[2].removesuffix('")')
        notes.append(f"skipped {case.get('name')}: {reason}")
    failed = [case for case in cases if {child.tag for child in case} & {"failure", "error"}]
    ran = len(cases) - len(skipped)
    yield Row("GPU tests passed / run", ran - len(failed), ran, "", must=1)
    if code:
        raise AssertionError(f"pytest ended with code {code}")


def sample_scene(notes):
    """A mesoscale scene with the real day pair's counts, if they can be had."""
    from tests.support.scans import synthetic_scan

    scan = synthetic_scan((1, 500, 500))
    try:
        from stormlens.archive.window import Window
        from stormlens.readers.abi_names import identify
        from stormlens.readers.abi_scenes import pair_bands
        from tests.support.real import DATA
    except ModuleNotFoundError as error:
        notes.append(f"skipped reading the real scene: needs {error.name}")
        return scan, "synthetic scenes"
    files = [identify(path.name, str(path)) for path in (DATA / "abi" / "day").glob("*.nc")]
    if not files:
        return scan, "synthetic scenes"
    real, whole = pair_bands("G16-M1", (500, 500), files), Window.whole((500, 500))
    counts = {band: real.usable_counts(band, whole) for band in ("infrared", "visible")}
    scan = scan._replace(**counts, visible_calibration=real.visible_calibration())
    return scan, "a real scene, shifted and lit as at midday"


def whole_jobs(*arguments):
    from bench import gpu_jobs

    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    yield from gpu_jobs.jobs(*arguments)


def is_missing_library(error):
    ours = ("stormlens", "bench", "tests")
    return isinstance(error, ModuleNotFoundError) and error.name.partition(".")[0] not in ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scenes", type=int, default=1024, help="a quarter lie on the card at once"
    )
    parser.add_argument("--repeats", type=int, default=8, help="of a kernel, and of the archive")
    parser.add_argument("--only", nargs="+", default=[""], help="words of the steps to run")
    parser.add_argument("--work", help="where to put about 7 MB a scene for the run")
    arguments = parser.parse_args()
    try:
        require_gpu()
    except UsageError as error:
        sys.exit(f"error: {error}")
    from bench import gpu_concepts, gpu_kernels

    started, rows, notes, failed = time.monotonic(), [], [], False
    sample, origin = sample_scene(notes)
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
        scenes, repeats, work = arguments.scenes, arguments.repeats, Path(folder)
        for name, step in {
            "the tests": gpu_tests(work, notes),
            "agreement with the CPU": gpu_kernels.agreement(sample),
            "the kernels' speed": gpu_kernels.speed(sample, max(scenes // 4, 1), repeats),
            "texture and watershed": gpu_kernels.fields(sample, max(scenes // 16, 1), repeats),
            "a full disk's memory": gpu_kernels.memory(FULL_DISK_SIDE),
            "whole jobs": whole_jobs(sample, scenes, repeats, work),
            "the soft silhouette": gpu_concepts.silhouette(40 * scenes),
            "SmoothGrad": gpu_concepts.saliency(work),
            "concept discovery": gpu_concepts.discovery(work, notes),
        }.items():
            if not any(word in name for word in arguments.only):
                continue
            print(f"{time.monotonic() - started:4.0f} s: {name}", file=sys.stderr, flush=True)
            try:
                for row in step:  # one by one, so that a failure keeps those before it
                    rows.append(row)
            except Exception as error:
                if is_missing_library(error):
                    notes.append(f"skipped {name}: needs {error.name}")
                else:
                    traceback.print_exc()
                    notes.append(f"FAILED {name}: {error}")
                    failed = True
    print(f"\n{card_name()}; {machine()}; {origin}; {time.monotonic() - started:.0f} s")
    print(HEADING, *rows, *notes, sep="\n")
    sys.exit(1 if failed or not all(row.is_met for row in rows) else 3 if notes else 0)


if __name__ == "__main__":
    main()
