"""Concept discovery: how good its concepts are on held-out days, and how fast it is.

Usage: python -m bench.concepts [PART...] [--rounds 3] [--work DIR]
"""

import itertools
import shutil
import time
from functools import cached_property, partial

import numpy as np
import pandas as pd
import torch
import xarray
from sklearn.metrics import adjusted_rand_score, silhouette_score

import stormlens
from bench import peer_radar
from bench.timing import HEADING, Limit, Row, in_turns, peak_mib, require, run_parts, seconds
from stormlens.archive.folders import folder_at
from stormlens.archive.store import open_store
from stormlens.concepts import demo
from stormlens.concepts.extract import Extraction, extract
from stormlens.concepts.sample import Sample
from stormlens.concepts.stages import Stage
from stormlens.concepts.subject import network_at, view_for
from stormlens.concepts.summary import read_summary
from stormlens.nowcast.compute import set_weights
from stormlens.nowcast.loading import build
from stormlens.nowcast.sequences import require_sequences
from stormlens.runtime.device import Device
from stormlens.runtime.engine import start_engine
from stormlens.settings import Select
from tests.support import planted
from tests.support.radar import dataset, save
from tests.support.real import DATA

PAPER_GAIN = 0.5358
TRENTINO = str(DATA / "radar/trentino_*.nc")


class Concepts:
    def __init__(self, work, rounds):
        self.work, self.rounds = work, rounds

    @cached_property
    def first_run(self):
        """Minutes and peak MiB, from Trentino's files to its atlas."""
        started, archive = time.perf_counter(), self.work / "trentino"
        peaks = (
            peak_mib("ingest", "radar", TRENTINO, "-o", archive),
            peak_mib("concepts", "discover", archive, "-o", self.work / "atlas"),
        )
        return (time.perf_counter() - started) / 60, max(peaks)

    def trentino(self):
        yield Limit("Trentino, from files to atlas", self.first_run[0], "min", most=15)
        yield Limit("its peak memory", self.first_run[1] / 1024, "GiB", most=4)
        yield from self._three_seeds(self.work / "atlas")

    def _three_seeds(self, output, **settings):
        runs = []
        for seed in range(3):
            found = stormlens.concepts_discover(
                self.work / "trentino", output, seed=seed, **settings
            ).summary
            runs.append(planted.held_out(output, found.split)["concept"])
            scores = ", ".join(f"{name} {arm.silhouette:.3f}" for name, arm in found.arms.items())
            yield f"seed {seed}: {len(found.concepts)} concepts; silhouettes: {scores}"
            lead = found.arms["soft"].silhouette - found.arms["control"].silhouette
            yield Limit("  gain of soft over ACE", found.silhouette_gain, "", least=PAPER_GAIN)
            yield Limit("  lead of soft over the shuffled control", lead, "", least=1e-3)
        agreement = np.mean(
            [adjusted_rand_score(*pair) for pair in itertools.combinations(runs, 2)]
        )
        yield Limit("mean adjusted Rand index between seeds", agreement, "", least=0.6)
        for name in ("network", "blanked", "persistence"):
            yield f"CSI of {name}: {', '.join(f'{csi:.3f}' for csi in found.skill.csi(name))}"

    def other_days(self):
        """Another U-Net and other held-out days than any that the defaults were chosen on."""
        assert self.first_run
        yield from self._three_seeds(self.work / "other", network_seed=2)

    def planted(self):
        """The demo's radar is that of seed 0; the defaults were chosen without these."""
        for seed in (1, 2, 3):
            archive, output = self.work / f"planted{seed}", self.work / f"found{seed}"
            demo.write_planted(archive, self.work / "planted.csv", demo.EVENTS, seed)
            found = stormlens.concepts_discover(archive, output).summary
            arms = Stage(folder_at(output), next(output.glob("steps/arms-*")).stem).load().arrays
            table = planted.held_out(output, found.split)
            sampled = Sample(Stage(folder_at(output), found.models.sample).load()).table.iloc[
                arms["rows"]
            ]
            require(len(sampled) == len(table), "the sample lacks held-out systems")
            shares, kept = planted.planted_shares(table, demo.EVENTS, seed), arms["ace.labels"] >= 0
            by_ace = planted.rand_index(shares[kept], arms["ace.labels"][kept])
            by_mean = planted.rand_index(shares, pd.qcut(table["mean_rate"], 5, labels=False))
            both, spurious = planted.overlaps_found(shares, table)
            others = f"ACE {by_ace:.2f}, mean rain {by_mean:.2f}"
            yield f"radar {seed}: {len(found.concepts)} concepts; {others}"
            ours = planted.rand_index(shares, table["concept"])
            yield Limit(
                "  adjusted Rand index on unmixed systems",
                ours,
                "",
                least=max(0.8, by_ace),
            )
            yield Limit(
                f"  overlaps with both labels (unmixed with two: {spurious:.2f})",
                both,
                "",
                least=0.7,
            )

    def demo(self):
        yield Limit(
            "the concept demo",
            seconds(partial(demo.concept_demo, self.work / "demo")) / 60,
            "min",
            most=3,
        )

    def extraction(self):
        """Beside the whole network on tensors in memory, at its best batch size and all cores."""
        assert self.first_run
        stormlens.ingest_radar(DATA / "radar/knmi_2021_winter.nc", self.work / "knmi")
        source = folder_at(self.work / "atlas")
        found = read_summary(source)
        stage = Stage(source, found.models.network)
        module = build(found.network, "").eval()
        set_weights(module, stage.load().arrays)
        for name, factor in (("trentino", 1), ("knmi", 1), ("knmi", 4)):
            store = open_store(self.work / name)
            spec = found.network.model_copy(
                update={"pixel_km": store.manifest.plane.usual_km() * factor}
            )
            network = network_at(stage, stage.load(), spec, "", Device())
            sequences = require_sequences(store, Select(), view_for(store, Select(), spec), spec)
            sequences = sequences.take(sequences.column("wet_pixels") >= 16)  # dry ones are skipped
            height, width = (-(-side // 4) * 4 for side in sequences.view.shape)
            rain = torch.rand(max(2**23 // (height * width), 8), 4, height, width)

            def ours(_, network=network, sequences=sequences):
                with folder_at(self.work / "out").locked() as out, start_engine(Select()) as engine:
                    job = Extraction.of(engine, network, sequences, found.segmenting)
                    extract(engine, job, out, sequences.times, sequences)

            @torch.no_grad()
            def bare(size, _, rain=rain):
                for batch in rain.split(size):
                    module(batch)

            sizes = {
                f"bare {n}": partial(bare, n) for n in (1, 4, 16, 64) if n * height * width < 2**22
            }
            took = in_turns({"ours": ours, **sizes}, self.rounds, self._tidy)
            rates = len(sequences) / took.pop("ours"), len(rain) / min(took.values())
            yield Row(
                f"extraction, {height} x {width} / bare forward pass", *rates, "scenes/s", must=0.8
            )

    def silhouette(self):
        random = np.random.default_rng(0)
        for count, width, clusters in (
            (20_000, 32, 8),
            (500, 32, 8),
            (5000, 576, 8),
            (10_000, 2, 100),
        ):
            labels = random.integers(clusters, size=count)
            vectors = (random.normal(size=(count, width)) + labels[:, None] / 4).astype(np.float32)
            sides = {"ours": stormlens.soft_silhouette, "peer": silhouette_score}
            values = [side(vectors, labels) for side in sides.values()]
            require(abs(values[0] - values[1]) < 1e-5, "the silhouettes differ")
            took = in_turns(
                {k: lambda _, f=f, v=vectors, n=labels: f(v, n) for k, f in sides.items()},
                self.rounds,
            )
            work = f"silhouette, {count:,} x {width} / scikit-learn"
            yield Row(work, count / took["ours"], count / took["peer"], "vectors/s", must=2)

    def ingest(self):
        with xarray.open_dataset(DATA / "radar/knmi_2021_winter.nc") as file:
            for n in range(180):
                save(file.isel(time=[n]), self.work / f"frames/{n:03}.nc")
        source, output = str(self.work / "frames/*.nc"), self.work / "out"
        sides = {"ours": stormlens.ingest_radar, "peer": peer_radar.netcdf_to_zarr}
        calls = {name: lambda _, side=side: side(source, output) for name, side in sides.items()}
        rates = (180 / own for own in in_turns(calls, self.rounds, self._tidy).values())
        yield Row("ingest KNMI, a file a frame / xarray", *rates, "frames/s", must=2)

    def memory(self):
        """Many small synthetic showers a frame, through the whole command."""
        assert self.first_run
        found, peaks = read_summary(folder_at(self.work / "atlas")), []
        weights = self.work / f"atlas/steps/{found.models.network}.safetensors"
        for days in (12, 120):
            for day in range(days):
                if not (file := self.work / f"showers/{day:03}.nc").exists():
                    minutes = 1440 * day + 5 * np.arange(len(rain := _showers(day)))
                    save(dataset(rain, minutes, km=4.0), file, encoding={"rain": {"zlib": True}})
            stormlens.ingest_radar(self.work / "showers", archive := self.work / f"showers{days}")
            self._tidy()
            peaks.append(
                peak_mib(
                    "concepts", "discover", archive, "--weights", weights, "-o", self.work / "out"
                )
            )
            count = read_summary(folder_at(self.work / "out")).systems
            yield f"{count:,} segments: {peaks[-1]:,} MiB"
        yield Limit("peak memory, ten times the segments", peaks[1] / peaks[0], "x", most=1.2)

    def _tidy(self):
        shutil.rmtree(self.work / "out", ignore_errors=True)


def _showers(day, frames=36, side=16, cell=24):
    random, (y, x) = np.random.default_rng(day), np.indices((cell, cell), np.float32) - cell / 2
    sizes = random.choice(np.float32([1.5, 2, 2.8]), (2, frames // 12, side, side, 1, 1)).repeat(
        12, 1
    )
    peaks = random.uniform(1, 9, (frames, side, side, 1, 1)).astype(np.float32)
    rain = peaks * (np.exp(-0.5 * ((y / sizes[0]) ** 2 + (x / sizes[1]) ** 2)) - 0.1).clip(0)
    return rain.swapaxes(2, 3).reshape(frames, side * cell, side * cell)


if __name__ == "__main__":
    parts = (
        "silhouette",
        "ingest",
        "trentino",
        "other_days",
        "extraction",
        "planted",
        "demo",
        "memory",
    )
    run_parts(Concepts, parts, __doc__, 5, HEADING)
