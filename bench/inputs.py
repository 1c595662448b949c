"""The benchmark's inputs: distinct midday scenes made from the real day pair, and a model."""

from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial

import joblib
import numpy as np

import stormlens
from stormlens.benchmark.stand_ins import synthetic_model
from stormlens.overshoot.fit import boost, from_interpret
from stormlens.overshoot.sample import Sample
from stormlens.settings import Train
from tests.support.real import DATA, retimed_copy

NOON = datetime(2019, 7, 28, 16, tzinfo=UTC)
A_DAY = 120


def real_pair(folder="abi/day"):
    """Channel 2, where there is one, and channel 13."""
    return tuple(sorted((DATA / folder).glob("*.nc"), key=lambda path: "C13" in path.name))


def start_of(number):
    return NOON + timedelta(days=number // A_DAY, minutes=number % A_DAY)


def _copy_pair(folder, real, number):
    start = start_of(number)
    shift = np.random.default_rng(number).integers(1, 500, 2)
    return tuple(retimed_copy(source, folder, start, shift) for source in real_pair(real))


def make_scenes(folder, count, real="abi/day"):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(_copy_pair, folder, real), range(count)))


def make_model(pairs, work):
    """A full-size model on real features. Its labels are synthetic: cold, rough cloud."""
    stormlens.ot_features([path for pair in pairs[:2] for path in pair], work / "features.zarr")
    scenes = stormlens.open(work / "features.zarr")
    names = ["brightness", "cool_contrast", "temperature"]
    table = np.stack([scenes[name].values.ravel() for name in names], axis=1)
    random = np.random.default_rng(0)
    table = table[random.random(len(table)) < np.where(table[:, 2] < 250, 1, 0.1)]
    logit = 6 * table[:, 1] + np.maximum(222 - table[:, 2], -25) / 5 - 1
    labels = random.logistic(size=len(table)) < logit
    sample = Sample(dict(zip(names, table.T, strict=True)), labels, np.ones(len(table)))
    classifier = boost(sample, Train(bags=2))
    joblib.dump(classifier, work / "classifier.joblib")
    day = dict(zip(("intercept", "terms"), from_interpret(classifier), strict=True))
    synthetic_model(night=True).model_copy(update=day).save(work / "model.json")
    return work / "model.json", work / "classifier.joblib"
