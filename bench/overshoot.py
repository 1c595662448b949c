"""The overshooting-top jobs beside their peers, in one run and on the same cores.

Usage: python -m bench.overshoot [--scenes 240] [--rounds 3] [--work DIR]
"""

import argparse
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import xarray
import zarr
from scores.categorical import BinaryContingencyManager

import stormlens
from bench import inputs, peer, peer_radar
from bench.timing import HEADING, Row, in_turns, machine, peak_mib, python, require, seconds
from stormlens.archive.store import open_store
from stormlens.archive.window import Window
from stormlens.overshoot.count import CountScenes, count_slab
from stormlens.overshoot.labels import with_labels
from stormlens.overshoot.score import ScoreScenes
from stormlens.readers.abi_names import identify
from stormlens.readers.abi_scenes import pair_bands
from stormlens.runtime.engine import start_engine
from stormlens.runtime.selection import select_stored
from stormlens.settings import Run, Verify
from stormlens.verify.sums import Sums
from tests.support.real import retimed_radar
from tests.support.reference import contrast_by_scikit_image

CORES = os.cpu_count()


class Bench:
    def __init__(self, work, scenes, rounds):
        self.work, self.rounds, self.files = work, rounds, work / "files"
        self.pairs = inputs.make_scenes(self.files, scenes)
        self.model, self.classifier = inputs.make_model(self.pairs, work)
        # Processes serve the peer better than threads do.
        context = multiprocessing.get_context("spawn")
        self.pool = ProcessPoolExecutor(CORES, context, peer.one_thread)
        self.archive = work / "archive-0"

    def compare(self, rows, unit, **sides):
        """`rows` pairs a label and a target with two of the sides."""
        took = in_turns(sides, self.rounds)
        for label, ours, theirs, *target in rows:
            rates = (len(self.pairs) / took[side] for side in (ours, theirs))
            print(Row(label, *rates, unit, *target), flush=True)

    def peer_detects(self, function, pairs, name):
        output, count = self.work / name, len(pairs)
        peer.create_output(output, count)
        fixed = [[value] * count for value in (self.classifier, 0.5, output)]
        list(self.pool.map(function, pairs, *fixed, range(count)))

    def ingest(self):
        def by_satpy(n):
            outputs = [self.work / f"satpy/{number}.zarr" for number in range(len(self.pairs))]
            list(self.pool.map(peer.ingest, self.pairs, outputs))

        self.compare(
            [("ingest abi / satpy with to_zarr", "ours", "peer", 5, "10x")],
            "scenes/s",
            ours=lambda n: stormlens.ingest_abi(self.files, self.work / f"archive-{n}"),
            peer=by_satpy,
        )

    def detect(self):
        def ours(source, name):
            return lambda n: stormlens.ot_detect(source, self.work / f"{name}-{n}", self.model)

        named = [identify(path.name, str(path)) for pair in self.pairs for path in pair]
        in_memory = self.pairs[:1] * len(self.pairs)
        self.compare(
            [
                ("files to EBM detections / peer", "files", "peer", 10, "20x"),
                (
                    "archive to EBM detections / peer from memory",
                    "archive",
                    "memory",
                    12,
                    "20x",
                ),
                ("archive to EBM detections / peer from files", "archive", "peer"),
                ("files to EBM detections / floor", "files", "files_floor"),
                ("archive to EBM detections / floor", "archive", "archive_floor"),
            ],
            "scenes/s",
            files=ours(self.files, "files"),
            peer=lambda n: self.peer_detects(peer.detect_files, self.pairs, "peer"),
            archive=ours(self.archive, "tops"),
            memory=lambda n: self.peer_detects(peer.detect_memory, in_memory, "memory"),
            files_floor=lambda n: decode(pair_bands("G16-M1", (500, 500), named)),
            archive_floor=lambda n: decode(*select_stored(open_store(self.archive), Run())),
        )

    def other_jobs(self):
        outputs = [self.work / f"other/{number}" for number in range(len(self.pairs))]
        self.compare(
            [
                ("files to features / peer", "features", "peer", 2),
                ("files to infrared-window tops / satpy reading C13", "texture", "read", 2),
            ],
            "scenes/s",
            features=lambda n: stormlens.ot_features(self.files, self.work / f"features-{n}"),
            peer=lambda n: list(self.pool.map(peer.write_features, self.pairs, outputs)),
            texture=lambda n: stormlens.ot_detect(self.files, self.work / f"texture-{n}"),
            read=lambda n: list(self.pool.map(peer.read_infrared, self.pairs)),
        )
        times = map(inputs.start_of, range(0, len(self.pairs), 2))
        radar = [retimed_radar(self.work / "radar", time) for time in times]
        scene = stormlens.open(self.archive).isel(time=0)
        cells = peer_radar.nearest_cells(scene["latitude"].values, scene["longitude"].values)
        self.compare(
            [("ingest mrms / ecCodes with cached cells", "ours", "peer", 2)],
            "scenes/s",
            ours=lambda n: stormlens.ingest_mrms(radar, self.work / f"archive-{n}"),
            peer=lambda n: list(
                self.pool.map(peer_radar.label, radar, [cells] * len(radar), outputs)
            ),
        )
        self.compare(
            [
                ("stores to counts by scene / xarray with scores", "ours", "peer", 2),
                ("stores to all scores / the same, counts alone", "detail", "peer", 2),
            ],
            "scenes/s",
            ours=lambda n: count_stores(self.work / "tops-0", self.archive),
            detail=lambda n: count_stores(self.work / "tops-0", self.archive, detail=True),
            peer=lambda n: peer_radar.count(self.work / "tops-0", self.archive),
        )

    def counts(self):
        detected = stormlens.open(self.work / "tops-0")["detected"][:100].reset_coords(drop=True)
        forecast = xarray.DataArray(detected.values, dims=detected.dims)
        observed = forecast.roll(x=2).copy()
        observed[:, :50] = np.nan
        ours = stormlens.contingency(forecast, observed)
        theirs = BinaryContingencyManager(forecast, observed).get_counts()
        for name, key in zip(ours.index[:4], ("tp", "fn", "fp", "tn"), strict=True):
            require(ours[name] == theirs[f"{key}_count"], f"{name} differ from those of scores")
        took = in_turns(
            {
                "ours": lambda n: stormlens.contingency(forecast, observed),
                "peer": lambda n: BinaryContingencyManager(forecast, observed).get_counts(),
                "floor": lambda n: (forecast.data.view("i4").max(), observed.data.view("i4").max()),
            },
            3 * self.rounds,
        )
        rate = {name: forecast.size / 1e6 / took[name] for name in took}
        print(Row("counts / scores", rate["ours"], rate["peer"], "Mpixel/s", 20))
        label = "counts / reading both arrays once"
        print(Row(label, rate["ours"], rate["floor"], "Mpixel/s", aim="1x"))

    def one_scene(self):
        pair = inputs.real_pair()
        ours = ["stormlens", "ot", "detect", *pair, "--model", self.model, "--max-zenith", "80"]
        took = in_turns(
            {
                "ours": lambda n: python("-m", *ours, "-o", self.work / f"one-{n}"),
                "peer": lambda n: python(
                    "-m", "bench.peer", *pair, self.classifier, self.work / "one"
                ),
            },
            self.rounds,
        )
        label = "one real scene, whole command / peer script"
        print(Row(label, 60 / took["ours"], 60 / took["peer"], "runs/min", 1, "2x"))
        agree(self.work / "one-0", self.work / "one", "the real scene")

    def paper_loop(self):
        reflectance, _, area, time = peer.read(self.pairs[0])
        grey = peer.grey_values(reflectance, area, time)[0][1000:1032]
        took = seconds(lambda: contrast_by_scikit_image(grey)) * 2000 / len(grey)
        print(f"the paper's scikit-image loop: {took:,.0f} s a scene on one core, from 4,000 tiles")

    def memory(self):
        for count in (len(self.pairs) // 10, len(self.pairs)):
            end = inputs.start_of(count).isoformat()
            detect = "ot", "detect", self.files, "--model", self.model, "--workers", 1
            peak = peak_mib(*detect, "-o", self.work / f"peak-{count}", "--end", end)
            print(f"peak memory of one worker and its client, {count} scenes: {peak} MiB")
            require(peak < 1024, "a worker took over 1 GiB")


def decode(scenes):
    """The floor: read and decode the counts, and do nothing with them."""

    def read(scene):
        for band in ("infrared", "visible"):
            scene.usable_counts(band, Window.whole(scene.shape))

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(read, scenes.split(1)))


def count_stores(detections, archive, detail=False):
    """`ot verify` without drawing its report."""
    settings, labels = Verify(), open_store(archive)
    sums = Sums(settings.windows, settings.tolerances, of_probabilities=True)
    job = ScoreScenes(settings, sums=sums, has_parts=True) if detail else CountScenes(settings)
    slabs = [with_labels(slab, labels) for slab in select_stored(open_store(detections), settings)]
    with start_engine(settings) as engine:
        return [count_slab(engine, slab, job, lambda _: None) for slab in slabs]


def agree(ours_path, peer_path, label):
    ours, theirs = stormlens.open(ours_path), zarr.open_group(peer_path)
    assessed = close = differing = detected = 0
    for number in range(ours.sizes["time"]):
        scene = ours[["probability", "detected"]].reset_coords(drop=True).isel(time=number).load()
        said = scene["detected"].values
        assessed += np.isfinite(said).sum()
        close += (abs(scene["probability"].values - theirs["probability"][number]) < 1e-4).sum()
        differing += (said != theirs["detected"][number]).sum()
        detected += (said == 1).sum()
    size = ours["detected"].size
    print(
        f"{label}: {assessed / size:.2%} assessed, {close / size:.3%} of probabilities within "
        f"1e-4 of the peer's, {detected:,} pixels detected, {differing:,} decided otherwise"
    )
    require(assessed > 0.99 * size, "under 99% of the pixels were assessed")
    require(close > 0.99 * size and differing < 0.01 * detected, "the outputs disagree")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", type=int, default=240)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", help="where to put about 50 MB a scene for the run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
        work = Path(folder)
        bench = Bench(work, arguments.scenes, arguments.rounds)
        print(machine(), HEADING, sep="\n")
        with bench.pool:
            bench.ingest()
            bench.detect()
            bench.other_jobs()
        bench.counts()
        bench.one_scene()
        agree(work / "files-0", work / "peer", "from files")
        agree(work / "tops-0", work / "peer", "from the archive")
        bench.paper_loop()
        bench.memory()


if __name__ == "__main__":
    main()
