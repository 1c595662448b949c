"""SECA beside its peers, and the validity of its default test: python -m bench.seca"""

import shutil
from functools import partial

import numpy as np
import pandas as pd
import zarr
from mlxtend.frequent_patterns import apriori, fpgrowth
from PIL import Image
from scipy import stats
from sklearn.datasets import load_sample_images

import stormlens
from bench import peer_seca
from bench.resnet import ResNet
from bench.timing import HEADING, Limit, Row, in_turns, python, require, run_parts
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic
from tests.support import concept_tables as peers
from tests.support.networks import Stamps
from tests.support.real import DATA

PARTS = ("paper", "default", "rules", "million", "command", "saliency", "terms", "validity")
MILLION = """
import sys, time, numpy as np, pandas as pd, stormlens
from bench.timing import peak_mib_of
random, table = np.random.default_rng(0), np.empty((10**6, 1000), bool)
for part in np.split(table, 100):
    part[:] = random.integers(0, 256, part.shape, np.uint8) < np.linspace(1, 128, 1000)
classes, days = map(int, sys.argv[1:])
labels, blocks = random.integers(0, classes, 10**6), random.integers(0, days or 1, 10**6)
table[:, 0] |= (labels == 0) & table[:, 1]
started = time.perf_counter()
frame = pd.DataFrame(table, copy=False)
found = stormlens.typicality(frame, labels, blocks=blocks if days else None)
print(time.perf_counter() - started, peak_mib_of("self"), int(found["significant"].iloc[0]))
"""


class Suite:
    def __init__(self, folder, rounds):
        self.folder, self.rounds = folder, rounds
        published = pd.read_csv(DATA / "seca/pair_table.csv")
        self.pairs, self.predicted = published.iloc[:, 3:], published["predicted_label"]

    def timed(self, work, count, unit, must, ours, *others):
        """Against the fastest of the others."""
        sides = {n: lambda _, side=side: side() for n, side in enumerate((ours, *others))}
        own, *theirs = in_turns(sides, self.rounds, self.tidy).values()
        return Row(work, count / own, count / min(theirs), unit, must)

    def tidy(self):
        shutil.rmtree(self.folder / "out", ignore_errors=True)

    def paper(self):
        large = peers.mixture(100_000, 200, 10)
        for name, given in (("published", (self.pairs, self.predicted)), ("100,000 rows", large)):
            ours = partial(stormlens.typicality, *given, method="paper")
            loop = partial(peers.chi_square_loop, *given)
            require(np.allclose(ours()["cramers_v"], loop()["cramers_v"]), "V differs")
            must = 100 if name == "published" else 2
            yield self.timed(
                f"paper's test, {name}", given[0].shape[1], "tests/s", must, ours, loop
            )
        values, labels = (
            self.pairs * np.random.default_rng(0).random(self.pairs.shape),
            self.predicted == "tench",
        )
        ours = partial(stormlens.typicality, values, labels, method="paper")
        whole = partial(stats.pearsonr, values.to_numpy(), labels.to_numpy(float)[:, None])
        yield self.timed("point-biserial, beside one SciPy call", 930, "tests/s", 2, ours, whole)

    def default(self):
        """The peer has the easier task of the largest correlation, by BLAS."""
        for name, table, labels in (
            ("published", self.pairs, self.predicted),
            ("50,000 x 500, 10 classes", *peers.mixture(50_000, 500, 10)),
            ("numerical 50,000 x 200", *_numerical(50_000, 200, 10)),
        ):
            sides = partial(stormlens.typicality, table, labels), partial(_max_t, table, labels)
            yield self.timed(f"default test, {name}", 999, "shuffles/s", 2, *sides)

    def rules(self):
        rows = np.random.default_rng(0).integers(0, 801, 100_000)
        boxes = pd.read_csv(DATA / "seca/boxes.csv")
        elements = pd.crosstab(boxes["image"], boxes["element"]) > 0
        labels = pd.read_csv(DATA / "seca/predictions.csv", index_col=0)["predicted_label"]
        classes = ("class " + labels[elements.index]).iloc[rows].reset_index(drop=True)
        real = elements.iloc[rows].reset_index(drop=True), classes
        by_column = pd.DataFrame(np.asfortranarray(real[0]), columns=elements.columns), classes
        for name, given, support in (
            ("real elements, resampled", real, 0.1),
            ("the same, stored by column", by_column, 0.1),
            ("the same, support 0.01", real, 0.01),
            ("synthetic, 60 concepts", peers.mixture(100_000, 60, 3), 0.1),
        ):
            ours = partial(stormlens.association_rules, *given, support=support)
            theirs = peers.mlxtend_rules(*given, support)
            require(peers.as_mlxtend(ours()).keys() == theirs.keys(), "the rules differ")
            ready = peers.with_classes(*given)
            miners = (partial(mine, ready, support) for mine in (apriori, fpgrowth))
            yield self.timed(f"rules, {name}", 100_000, "rows/s", 5, ours, *miners)

    def million(self):
        for classes, days in ((2, 0), (25, 0), (4, 1000)):
            seconds, mib, found = map(float, python("-c", MILLION, classes, days).split())
            require(found, "the planted concept was missed")
            what = f"a million rows by 1,000, {classes} classes" + f", {days:,} blocks" * bool(days)
            yield Limit(what, seconds, "s", most=120)
            yield Limit("  its memory, with the table's 954", mib, "MiB", most=2048)

    def command(self):
        boxes, predictions = (pd.read_csv(DATA / f"seca/{n}.csv") for n in ("boxes", "predictions"))
        for copies in (1, 40):
            files = self.folder / "boxes.csv", self.folder / "predictions.csv"
            for table, file in zip((boxes, predictions), files, strict=True):
                pd.concat(
                    table.assign(image=table["image"] + f"_{n}") for n in range(copies)
                ).to_csv(file, index=False)
            ours = partial(stormlens.seca_analyze, *files, self.folder / "out")
            work = f"analyze, {801 * copies:,} images, files to report"
            yield self.timed(
                work, 801 * copies, "images/s", 2, ours, partial(peer_seca.analyze, *files)
            )

    def saliency(self):
        photo, random = load_sample_images().images[0], np.random.default_rng(0)
        for name, factory, side, count in (
            ("ResNet-18", ResNet, 224, 48),
            ("a small CNN", Stamps, 32, 1000),
        ):
            (folder := self.folder / str(side)).mkdir()
            for n, (y, x) in enumerate(random.integers(0, 200, (count, 2))):
                Image.fromarray(photo[y : y + side, x : x + side]).save(folder / f"{n}.jpg")
            network = f"{factory.__module__}:{factory.__name__}"
            ours = partial(stormlens.seca_saliency, folder, self.folder / "out", network=network)
            loops = (
                partial(peer_seca.captum_loop, folder, self.folder / "out", factory, n)
                for n in (1, 32768 // side**2 or 2)
            )
            yield self.timed(f"SmoothGrad, {name} at {side}", count, "images/s", 2, ours, *loops)

    def terms(self):
        from interpret.glassbox import ExplainableBoostingClassifier

        archive, model, features = (
            self.folder / name for name in ("abi", "model.json", "features")
        )
        write_synthetic(synthetic_scenes(6, (500, 500), hours=(18, 20)), archive)
        stormlens.ot_train(archive, model, sample_size=20_000)
        stormlens.ot_features(archive, features)
        pixels = stormlens.open(features).to_dataarray().values.reshape(3, -1).T
        pixels = np.nan_to_num(pixels)
        peer = ExplainableBoostingClassifier(outer_bags=1, interactions=3, max_rounds=50)
        peer.fit(pixels[::200], pixels[::200, 2] < 220)
        ours = partial(stormlens.seca_saliency, archive, self.folder / "out", model=model)

        def script():
            for n, scene in enumerate(np.split(pixels, 12)):
                terms = peer.eval_terms(scene).astype(np.float32).T.reshape(-1, 500, 500)
                zarr.save_array(self.folder / f"out/{n}", terms)

        yield self.timed(
            "EBM terms; the peer is handed its features", 12, "scenes/s", 2, ours, script
        )

    def validity(self):
        random = np.random.default_rng(0)
        test = partial(stormlens.typicality, self.pairs)
        shuffles = [random.permutation(self.predicted) for _ in range(1000)]
        found = [test(own, seed=n)["significant"].any() for n, own in enumerate(shuffles)]
        yield Limit(
            "shuffled predictions with any finding, of 1,000", 100 * np.mean(found), "%", most=6.4
        )
        found = [test(own, method="paper")["significant"].sum() for own in shuffles]
        yield Row("  findings of the paper's test in each", np.mean(found), None, "concepts")
        yield Row(
            "  findings on the real predictions",
            int(test(self.predicted)["significant"].sum()),
            None,
            "concepts",
        )
        days = [
            peers.by_day(random, random.lognormal(3, 1, 40).astype(int) + 1) for _ in range(1000)
        ]
        found = [stormlens.typicality(x, y, blocks=b)["significant"].any() for x, y, b in days]
        yield Limit(
            "synthetic days of unequal size with any finding, of 1,000",
            100 * np.mean(found),
            "%",
            most=6.4,
        )
        found = [stormlens.typicality(x, y)["significant"].any() for x, y, _ in days]
        yield Row("  the same without blocks", 100 * np.mean(found), None, "%")


def _numerical(rows, concepts, classes):
    table, labels = peers.mixture(rows, concepts, classes)
    return table * np.random.default_rng(0).lognormal(0, 0.5, table.shape), labels


def _max_t(table, labels):
    values = stats.zscore(table.to_numpy(np.float32))
    members, random = (
        stats.zscore(pd.get_dummies(labels).to_numpy(np.float32)),
        np.random.default_rng(0),
    )
    for count in np.diff(np.linspace(0, 999, 28).astype(int)):
        shuffled = np.hstack([members[random.permutation(len(members))] for _ in range(count)])
        abs(shuffled.T @ values).reshape(count, -1).max(axis=1)


if __name__ == "__main__":
    run_parts(Suite, PARTS, __doc__, 1, HEADING)
