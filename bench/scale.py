"""How the engine grows: with scenes, with workers and with the size of a scene.

Usage: python -m bench.scale [PART...] [--rounds 3] [--work DIR]
"""

import multiprocessing
import os
import shutil
import signal
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np
import zarr

import stormlens
from bench import inputs, peer, peer_radar, sizes
from bench.timing import Limit, in_turns, peak_mib, peak_mib_of, python, require, run_parts
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import CONVECTION
from stormlens.benchmark.stand_ins import repeated_scenes
from stormlens.overshoot.synthetic import write_synthetic
from stormlens.runtime.cluster import most_workers
from tests.support.noaa_files import random_counts, write_abi, write_radar
from tests.support.processes import dask_cluster
from tests.support.real import retimed_copy, retimed_radar

SCENES, DAY, MILLION, TINY = 1200, 1440, 1_000_000, (4, 4)
OPEN = """
import sys, time
from stormlens import open
started = time.perf_counter()
assert open(sys.argv[1]).sizes["time"] >= 1_000_000
print(time.perf_counter() - started)
"""
NIGHTLY = """
last = "3 days"
max_age = "30 hours"
metrics = "job.prom"
steps = [
  {{command = "ingest abi", sources = "{files}", output = "{archive}"}},
  {{command = "ot detect", sources = "{archive}", model = "{model}", output = "tops"}},
  {{command = "ingest mrms", sources = "{radar}", output = "{archive}"}},
  {{command = "ot verify", store = "tops", output = "report"}},
]
"""


@dataclass(frozen=True)
class TinyScenes(Scenes):
    def read(self, variables, window, empty=np.empty):
        one = repeated_scenes(1, self.shape).read(variables, window)
        return {name: pixels.repeat(len(self), axis=0) for name, pixels in one.items()}


class Scale:
    def __init__(self, work, rounds):
        self.work, self.rounds = work, rounds
        self.files, self.archive = work / "files", work / "archive"
        self.pairs = inputs.make_scenes(self.files, SCENES)
        self.model, _ = inputs.make_model(self.pairs, work)
        stormlens.ingest_abi(self.files, self.archive)

    def scratch(self):
        shutil.rmtree(self.work / "out", ignore_errors=True)
        return self.work / "out"

    def detect(self, source, count, _, **settings):
        end = inputs.start_of(count)
        stormlens.ot_detect(source, self.work / "out", self.model, end=end, **settings)

    def growth(self):
        """Whole commands, with a tenth of the scenes and with all."""
        ends = {count: inputs.start_of(count).isoformat() for count in (SCENES // 10, SCENES)}

        for name, source in (("files", self.files), ("archive", self.archive)):
            sides = {count: partial(self.detect, source, count) for count in ends}
            few, many = in_turns(sides, self.rounds, self.scratch).values()
            yield Limit(f"10x scenes from {name}, time", many / few, "x", most=11)
            command = "ot", "detect", source, "--model", self.model
            few, many = (
                peak_mib(*command, "-o", self.scratch(), "--end", e) for e in ends.values()
            )
            yield Limit(f"10x scenes from {name}, peak of {few} MiB", many / few, "x", most=1.2)
        peaks = []
        for end in ends.values():
            with tempfile.TemporaryDirectory() as folder, dask_cluster(folder, 2) as cluster:
                client = peak_mib(
                    *command, "-o", self.scratch(), "--end", end, "--scheduler", cluster.file
                )
                worker = max(peak_mib_of(process.pid) for process in cluster.workers)
                peaks.append((client, peak_mib_of(cluster.scheduler.pid), worker))
        for name, few, many in zip(("client", "scheduler", "worker"), *peaks, strict=True):
            yield Limit(f"10x scenes, {name}'s peak of {few} MiB", many / few, "x", most=1.2)

    def workers(self):
        """Each worker is a process with one thread."""
        with tempfile.TemporaryDirectory() as folder, dask_cluster(folder, 2) as cluster:

            def detect(source, count, workers, number):
                most_workers.set(workers)
                for process in (cluster.scheduler, *cluster.workers):  # idle, they still use a core
                    process.send_signal(signal.SIGCONT if workers else signal.SIGSTOP)
                self.detect(source, count, number, scheduler=workers and str(cluster.file))

            for name, *scenes in (("archive", self.archive, SCENES), ("files", self.files, 480)):
                places, count = {"one": 1, "two": 2, "threads": None}, scenes[1]
                sides = {side: partial(detect, *scenes, n) for side, n in places.items()}
                took = in_turns(sides, self.rounds, self.scratch)
                label = f"two workers from {name}, {count / took['two']:.0f} scenes/s"
                yield Limit(f"{label} / one", took["one"] / took["two"], "x", least=1.7)
                yield Limit(f"{label} / threads", took["threads"] / took["two"], "x", least=0.8)

    def million(self):
        """Synthetic scenes of 4 x 4 pixels, a minute apart; then NOAA's files of the next days."""
        store, files = self.work / "million", self.work / "tiny"
        rows = repeated_scenes(1, TINY).rows.repeat(MILLION)
        rows["time"] = inputs.NOON.timestamp() * 1000 - 60_000 * np.arange(MILLION, 0, -1)
        rows["layers"] -= CONVECTION.bit
        write_synthetic(TinyScenes("G16-M1", TINY, rows, rows["time"]), store)
        root = store / "zarr.json"  # so that it takes NOAA's files
        root.write_text(root.read_text().replace('"synthetic": true', '"synthetic": false'))
        yield Limit("opening a million scenes", float(python("-c", OPEN, store)), "s", most=2)

        pair = [write_abi(self.work, channel, random_counts(channel, TINY)) for channel in (2, 13)]
        days = max(self.rounds + 1, 3)
        for minute in range(days * DAY):
            time = inputs.NOON + timedelta(minutes=minute)
            for path in pair:
                retimed_copy(path, files / str(minute // DAY), time)
        took = in_turns(
            {
                "full": lambda n: stormlens.ingest_abi(files / str(n), store),
                "empty": lambda n: stormlens.ingest_abi(files / str(n), self.work / f"day-{n}"),
            },
            self.rounds,
        )
        yield Limit("adding a day to them / to none", took["full"] / took["empty"], "x", most=1.5)

        (job := self.work / "nightly/job.toml").parent.mkdir()
        for minute in range((days - 3) * DAY, days * DAY, 2):
            write_radar(job.parent / "radar", 6, inputs.NOON + timedelta(minutes=minute))
        job.write_text(NIGHTLY.format(files=files, archive=store, model=self.model, radar="radar"))

        def night(number):
            now = inputs.NOON + timedelta(days=days, minutes=10 * number)
            python("-m", "stormlens", "run", job, "--now", now.isoformat())

        took = in_turns({"night": night}, self.rounds)["night"]
        yield Limit("a nightly job on them, nothing new, whole command", took, "s", most=3)

    def sizes(self):
        yield from sizes.measure(self.work / "sizes", self.model, 60_000_000, self.rounds)

    def radar(self):
        count = 240
        radar = [retimed_radar(self.work / "radar", inputs.start_of(n)) for n in range(0, count, 2)]
        stormlens.ot_detect(
            self.archive, tops := self.scratch() / "tops", end=inputs.start_of(count)
        )
        stores = [shutil.copytree(tops, f"{tops}-{n}") for n in range(self.rounds + 1)]
        scene = stormlens.open(tops).isel(time=0)
        place = [(scene["latitude"].values, scene["longitude"].values)] * len(radar)
        outputs = [self.work / f"out/{number}" for number in range(len(radar))]
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(os.cpu_count(), spawn, peer.one_thread) as pool:
            took = in_turns(
                {
                    "ours": lambda n: stormlens.ingest_mrms(radar, stores[n], cloud_height=0),
                    "peer": lambda n: list(pool.map(peer_radar.resample, radar, place, outputs)),
                },
                self.rounds,
            )
        ours = stormlens.open(stores[0])["convection"][0].fillna(-1).values
        require((ours == zarr.load(outputs[0])[0]).mean() > 0.999, "the labels disagree")
        label = f"ingest mrms, {count / took['ours']:.0f} scenes/s / ecCodes with pyresample"
        yield Limit(label, took["peer"] / took["ours"], "x", least=5)


if __name__ == "__main__":
    run_parts(Scale, ("growth", "workers", "million", "sizes", "radar"), __doc__, 30)
