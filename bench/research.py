"""Training, extended features, scores, catalogue and climatology, beside their peers or detection.

Usage: python -m bench.research [PART...] [--rounds 3] [--work DIR]
"""

import logging
import os
from functools import cached_property

import numpy as np
import xarray
from scipy import ndimage

import stormlens
from bench import inputs
from bench.timing import (
    HEADING,
    Limit,
    Row,
    in_turns,
    peak_mib,
    require,
    run_parts,
    seconds,
)
from stormlens.benchmark.stand_ins import repeated_scenes
from stormlens.kernels.features import FEATURES
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic

SCENES = int(os.environ.get("SCENES", 1200))
PEERS_BAGS = int(os.environ.get("BAGS", 14))  # interpret's default, which the paper kept


class Research:
    def __init__(self, work, rounds):
        self.work, self.rounds = work, rounds

    def _archive(self, real):
        """Shifted copies of a real scene, a minute apart around midday."""
        files = inputs.make_scenes(self.work / f"files-{real}", SCENES, f"abi/{real}")
        stormlens.ingest_abi([path for own in files for path in own], self.work / real)
        return self.work / real

    @cached_property
    def day(self):
        return self._archive("day")

    @cached_property
    def models(self):
        """Trained on synthetic storms, so that they have a real model's size and detect little."""
        write_synthetic(synthetic_scenes(10), archive := self.work / "storms")
        return {
            name: stormlens.ot_train(archive, self.work / f"{name}.json", feature_set=name)
            for name in ("paper", "extended")
        }

    def training(self):
        from interpret.glassbox import ExplainableBoostingClassifier

        write_synthetic(synthetic_scenes(34, (256, 256)), archive := self.work / "large")
        stormlens.ot_features(archive, self.work / "features")
        scenes = stormlens.open(self.work / "features").assign(
            label=stormlens.open(archive)["convection"]
        )

        def pixels(start, end):
            own = scenes.sel(time=slice(start, end))
            table = np.stack([own[name].values.ravel() for name in (*FEATURES, "label")], axis=1)
            return table[~np.isnan(table).any(axis=1)].astype(float)

        def log_loss(chance):
            return -np.mean(np.log(np.where(later[:, 3], chance, 1 - chance).clip(1e-7)))

        fitted, later = pixels(None, "2024-06-14"), pixels("2024-06-18", None)
        split = {"validate_from": "2024-06-15", "end": "2024-06-18"}
        took = in_turns(
            {"ours": lambda n: stormlens.ot_train(archive, self.work / f"{n}.json", **split)},
            self.rounds,
        )
        model, pairs = stormlens.load_model(self.work / "0.json"), [(0, 1), (0, 2), (1, 2)]
        require(model.training.pixels == len(fitted) > 5e6, "the two sides have other pixels")
        peer = ExplainableBoostingClassifier(
            interactions=pairs, smoothing_rounds=500, outer_bags=PEERS_BAGS, n_jobs=-1
        )
        theirs = seconds(lambda: peer.fit(fitted[:, :3], fitted[:, 3]))
        rates = (len(fitted) / own for own in (took["ours"], theirs))
        yield Row(f"ot train / interpret's fit with {PEERS_BAGS} bags", *rates, "pixels/s", 10)
        ratio = log_loss(model.probability(*later.T[:3])) / log_loss(
            peer.predict_proba(later[:, :3])[:, 1]
        )
        yield Limit("held-out log-loss / interpret's on every pixel", 100 * ratio, "%", most=101)

    def memory(self):
        peaks = []
        for count in (120, 1200):
            scenes = repeated_scenes(count)
            scenes.rows["time"] += np.arange(count) * 6 // count * 86_400_000
            write_synthetic(scenes, archive := self.work / f"repeated-{count}")
            peaks.append(peak_mib("ot", "train", archive, "-o", self.work / f"peak-{count}.json"))
        yield Limit(
            f"training's peak memory, 1,200 scenes / 120 ({peaks[0]} MiB)",
            peaks[1] / peaks[0],
            "x",
            most=1.2,
        )

    def features(self):
        def detect(name, feature_set, **settings):
            model = self.models[feature_set]
            return lambda n: stormlens.ot_detect(
                self.day, self.work / f"{name}-{n}", model, **settings
            )

        sides = {
            "the day part alone": detect("alone", "paper", part="day"),
            "a night part, by day": detect("idle", "paper"),
            "extended features": detect("extended", "extended"),
            "both parts, at dusk": detect("dusk", "paper", max_zenith=25),
            "extended features, at dusk": detect("both", "extended", max_zenith=25),
        }
        alone, *others = (took := in_turns(sides, self.rounds))
        yield Row(f"archive to detections, {alone}", SCENES / took[alone], None, "scenes/s")
        for name in others:
            yield Limit(f"added by {name}", 100 * (took[name] / took[alone] - 1), "%", most=50)

    def storms(self):
        for name, archive, model in (
            ("a model", self.day, self.models["paper"]),
            ("infrared window, supercells", self._archive("supercells"), None),
        ):
            tops = self.work / f"{archive.name}-tops-0"

            def place(what, n, archive=archive):
                return self.work / f"{archive.name}-{what}-{n}"

            sides = {
                "detection": lambda n, a=archive, m=model: stormlens.ot_detect(
                    a, place("tops", n), m
                ),
                "catalogue": lambda n, t=tops: stormlens.ot_catalog(
                    t, f"{place('list', n)}.parquet"
                ),
                "climatology": lambda n, t=tops: stormlens.ot_climatology(t, place("climate", n)),
            }
            took = in_turns(sides, self.rounds)
            yield Row(f"detection by {name}", SCENES / took["detection"], None, "scenes/s")
            for job in ("catalogue", "climatology"):
                yield Limit(
                    f"added by its {job}", 100 * took[job] / took["detection"], "%", most=25
                )

    def scores(self):
        from scores.categorical import BinaryContingencyManager
        from scores.spatial import fss_2d_binary

        stormlens.ot_detect(
            inputs.real_pair(), self.work / "one", self.models["paper"], max_zenith=80
        )
        real = stormlens.open(self.work / "one")["detected"].values == 1
        random = np.random.default_rng(0)
        for name, said in (
            ("real scenes", np.concatenate([np.roll(real, 37 * n, (1, 2)) for n in range(40)])),
            ("64 x 64 of 20% noise", random.random((200, 64, 64)) < 0.2),
        ):
            seen = np.roll(said, (3, 4), (1, 2))
            both = [xarray.DataArray(own, dims=("time", "y", "x")) for own in (said, seen)]
            disc = np.hypot(*np.mgrid[-5:6, -5:6])[None] <= 5

            def within(_, both=both, disc=disc):
                near = [ndimage.binary_dilation(own, disc) for own in both]
                wide = both[0] | both[1] & near[0], both[1] | both[0] & near[1]
                return BinaryContingencyManager(*wide).get_counts()["tp_count"]

            for work, ours, peer in (
                (
                    "FSS",
                    lambda _, b=both: stormlens.fractions_skill_score(*b, 9),
                    lambda _, b=both: fss_2d_binary(
                        *b, window_size=(9, 9), spatial_dims=("y", "x")
                    ),
                ),
                (
                    "tolerance",
                    lambda _, b=both: stormlens.contingency_within(*b, 5)["hits"],
                    within,
                ),
            ):
                require(np.isclose(ours(0), float(peer(0))), f"{work} differs from that of scores")
                took = in_turns({"ours": ours, "peer": peer}, self.rounds)
                rates = (said.size / 1e6 / own for own in took.values())
                yield Row(f"{work}, {name} / scores", *rates, "Mpixel/s", 5)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # that the model has seen only synthetic storms
    run_parts(
        Research, ["features", "storms", "scores", "memory", "training"], __doc__, 25, HEADING
    )
