"""Whole jobs on one GPU, beside what its host can deliver and what its host's CPUs do alone."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import dask_cuda  # noqa: F401  # so that its absence is found before an archive is written
import numpy as np

from bench.timing import Row, in_turns
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import INFRARED_CALIBRATION
from stormlens.archive.store import open_store
from stormlens.archive.window import Window
from stormlens.benchmark.stand_ins import synthetic_model
from stormlens.kernels.jit import Array
from stormlens.overshoot.count import CountScenes
from stormlens.overshoot.detect import ot_detect
from stormlens.overshoot.labels import with_labels
from stormlens.overshoot.method import choose_method
from stormlens.overshoot.score import ScoreScenes
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic
from stormlens.runtime.batches import reduce
from stormlens.runtime.device import Gpu
from stormlens.runtime.engine import start_engine
from stormlens.runtime.selection import select_stored
from stormlens.settings import Verify
from stormlens.verify.sums import Sums
from tests.support import scans

MOST_PROCESSES = 16  # each takes half a gigabyte of the card for its context


@dataclass(frozen=True)
class ShiftedScenes(Scenes):
    """Copies of one scene, each shifted by its address."""

    pixels: dict[str, Array]

    def read(self, variables, window, empty=np.empty):
        result = {}
        for name, image in self.pixels.items():
            zoom = len(image) // self.shape[0]
            shifted = [np.roll(image, zoom * shift, axis=(0, 1)) for shift in self.addresses % 499]
            result[name] = np.stack(shifted)[window.within(Window.whole(self.shape), zoom)]
        for band in ("visible", "infrared"):
            result[f"{band}_quality"] = np.broadcast_to(np.uint8(0), result[f"{band}_counts"].shape)
        return result


def write_archive(sample, count, path):
    shape = sample.infrared.shape[1:]
    rows = synthetic_scenes(count, shape, hours=(18,)).rows
    rows["time"] = scans.MIDDAY_MS + 1000 * np.arange(count)
    rows["visible_scale"], rows["visible_offset"] = sample.visible_calibration[0]
    for column, value in zip(INFRARED_CALIBRATION, scans.INFRARED, strict=True):
        rows[column.name] = value
    pixels = {
        "visible_counts": sample.visible[0],
        "infrared_counts": sample.infrared[0],
        "convection": (sample.infrared[0] < np.quantile(sample.infrared, 0.01)).astype(np.int8),
    }
    write_synthetic(ShiftedScenes("G16-M1", shape, rows, np.arange(count), pixels), path)


def deliver(scenes):
    """The floor: read, decode and copy to the card what counting needs, and do nothing with it."""
    card, whole = Gpu(), Window.whole(scenes.shape)
    pixels = [scenes.usable_counts(band, whole, card.empty) for band in ("infrared", "visible")]
    card.run(lambda *_: None, *pixels, scenes.read(["convection"], whole, card.empty)["convection"])


def jobs(sample, scenes, passes, work):
    archive, model, settings = work / "archive", synthetic_model(night=True), Verify()
    write_archive(sample, scenes, archive)
    store = open_store(archive)
    slabs = [with_labels(slab, store) for slab in select_stored(store, settings)] * passes
    job = CountScenes(settings, choose_method(model, settings).detector)
    pieces = [piece for slab in slabs for piece in slab.split(Gpu.scenes_at_once)]
    counts = {}

    def count(engine, name, slabs, _):
        records = reduce(engine, job, slabs, scenes * len(slabs), settings).records
        counts[name] = records[: len(records) // len(slabs)]

    started = time.perf_counter()
    with start_engine(Verify(device="gpu")) as gpu, start_engine(settings) as cpu:
        yield Row("starting the GPU's worker", time.perf_counter() - started, None, "s")
        spawn = multiprocessing.get_context("spawn")
        with (
            ThreadPoolExecutor(gpu.readers) as threads,
            ProcessPoolExecutor(min(gpu.readers, MOST_PROCESSES), spawn) as processes,
        ):
            took = in_turns(
                {
                    "gpu": partial(count, gpu, "gpu", slabs),
                    "threads": lambda _: list(threads.map(deliver, pieces)),
                    "processes": lambda _: list(processes.map(deliver, pieces)),
                    "cpu": partial(count, cpu, "cpu", slabs[:1]),
                },
                rounds=3,
            )
        if counts["gpu"] != counts["cpu"]:
            raise AssertionError("the GPU's counts differ from the CPU's")
        ours, floor = (
            scenes * passes / t for t in (took["gpu"], min(took["threads"], took["processes"]))
        )
        yield Row(
            "archive to counts / read, decode and copy", ours, floor, "scenes/s", 0.8, "1,500/s"
        )
        yield Row("archive to counts / the host's CPUs", ours, scenes / took["cpu"], "scenes/s")
        detailed = ScoreScenes(
            settings, job.detector, sums=Sums((3, 9, 27), (5, 10, 20), True), has_parts=True
        )
        took = in_turns(
            {"gpu": lambda _: reduce(gpu, detailed, slabs[:2], 2 * scenes, settings)}, 2
        )
        yield Row("archive to all scores", 2 * scenes / took["gpu"], None, "scenes/s")
        on_gpu = {"device": "gpu", "scheduler": gpu.address}
        took = in_turns(
            {
                "gpu": lambda n: ot_detect(archive, work / f"gpu-{n}", model, **on_gpu),
                "cpu": lambda n: ot_detect(archive, work / f"cpu-{n}", model),
            },
            rounds=1,
        )
        rates = scenes / took["gpu"], scenes / took["cpu"]
        yield Row("archive to written detections / the host's CPUs", *rates, "scenes/s")
