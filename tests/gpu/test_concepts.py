"""The soft silhouette runs in the simulator too. PyTorch and cuML need a real card."""

import os

import cupy
import numpy as np
import pytest


def test_soft_silhouette_equals_the_cpus(monkeypatch):
    silhouette = pytest.importorskip("stormlens.verify.silhouette")
    monkeypatch.setattr(silhouette, "SIDE_ON_GPU", 128)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(300, 5)).astype(np.float32)
    for memberships in (random.random((300, 4)) ** 4, random.integers(4, size=300)):
        found = silhouette.soft_silhouette(cupy.asarray(vectors), cupy.asarray(memberships))
        assert found == pytest.approx(silhouette.soft_silhouette(vectors, memberships), abs=1e-9)


@pytest.fixture
def card():
    if os.environ.get("NUMBA_ENABLE_CUDASIM"):
        pytest.skip("needs a real card")


def test_kmeans_by_cuml_finds_the_centres(card):
    pytest.importorskip("cuml")
    from stormlens.concepts.kmeans import kmeans, nearest_centres
    from stormlens.runtime.engine import start_engine
    from stormlens.settings import Compute

    truth = np.float32(20 * np.eye(4))
    points = truth.repeat(500, axis=0) + np.random.default_rng(0).normal(size=(2000, 4))
    with start_engine(Compute(device="gpu")) as engine:
        (centres,) = kmeans(engine, points.astype(np.float32), 4, [0])
    assert nearest_centres(truth, centres)[1].max() < 0.1


def test_saliency_equals_the_cpus(card, tmp_path):
    pytest.importorskip("captum")
    from bench.gpu_concepts import saliency_of

    on_card, on_host = (saliency_of(tmp_path, device, 4, 32)() for device in ("gpu", "cpu"))
    assert abs(on_card - on_host).mean() < 0.02 * on_host.mean()
