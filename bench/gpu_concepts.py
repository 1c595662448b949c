"""Concept discovery and SmoothGrad on one GPU, beside the same on the host's CPUs."""

from importlib.util import find_spec

import cupy
import numpy as np
from PIL import Image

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


def saliency_of(work, device, count, side):
    """A function that maps so many synthetic images with ResNet-18."""
    (folder := work / f"images-{side}").mkdir(exist_ok=True)
    for n, own in enumerate(
        np.random.default_rng(0).integers(0, 256, (count, side, side, 3), "u1")
    ):
        Image.fromarray(own).save(folder / f"{n}.png")

    def maps(turn=0):
        store = work / f"saliency-{device}-{turn}"
        stormlens.seca_saliency(folder, store, network="bench.resnet:ResNet", device=device)
        return stormlens.open(store)["saliency"].values

    return maps


def saliency(work):
    import captum  # noqa: F401
    import dask_cuda  # noqa: F401

    took = in_turns({own: saliency_of(work, own, 200, 224) for own in ("gpu", "cpu")}, 1)
    yield Row("SmoothGrad, ResNet-18 / the CPUs", 200 / took["gpu"], 200 / took["cpu"], "images/s")
