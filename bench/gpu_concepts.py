"""The steps of concept discovery on one GPU, beside the same on the host's CPUs."""

from importlib.util import find_spec

import cupy
import numpy as np

import stormlens
from bench.timing import Row, in_turns


def silhouette(count):
    from stormlens.verify.silhouette import soft_silhouette

    random = np.random.default_rng(0)
    host = random.normal(size=(count, 32)), random.random((count, 8)) ** 4
    card = [cupy.asarray(array) for array in host]
    np.testing.assert_allclose(soft_silhouette(*card), soft_silhouette(*host), atol=1e-9)
    took = in_turns(
        {"card": lambda _: soft_silhouette(*card), "host": lambda _: soft_silhouette(*host)}, 2
    )
    yield Row("soft silhouette / the CPUs", count / took["card"], count / took["host"], "vectors/s")


def discovery(work, notes):
    """The demo. Without cuML, scikit-learn takes its place here, and a note says so."""
    import dask_cuda  # noqa: F401

    from stormlens.concepts import demo, kmeans
    from stormlens.runtime.engine import Engine
    from tests.support import planted

    if not find_spec("cuml"):
        notes.append("skipped cuML's k-means: needs cuml")
        kmeans._on_gpus = lambda engine, *rest: kmeans.kmeans(
            Engine(engine.get, engine.threads), *rest
        )
    demo.write_planted(work / "radar", work / "planted.csv", demo.EVENTS)
    found = {
        device: stormlens.concepts_discover(
            work / "radar", work / device, device=device, **demo.QUICK
        )
        for device in ("gpu", "cpu")
    }
    for step in (
        "network",
        "segments",
        "blends",
        "autoencoder",
        "initial",
        "clusterer",
        "gradients",
    ):
        yield Row(
            f"concepts: {step} / the CPUs",
            *(60 / f.seconds[step] for f in found.values()),
            "a minute",
        )
    table = planted.held_out(work / "gpu", found["gpu"].summary.split)
    agreement = planted.rand_index(planted.planted_shares(table, demo.EVENTS), table["concept"])
    yield Row("concepts: Rand index on planted systems / least", agreement, 0.8, "", must=1)
