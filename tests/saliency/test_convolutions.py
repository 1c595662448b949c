"""Winograd's convolutions give PyTorch's values and gradients."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from stormlens.kernels import winograd
from stormlens.nowcast.compute import seeded
from stormlens.runtime.device import Device
from stormlens.saliency import classifier
from stormlens.saliency.convolutions import quicken_convolutions
from stormlens.settings import Saliency


@pytest.fixture
def tiled(monkeypatch):
    """A list that grows with each product of tiles."""
    calls, join = [], winograd.join_tiles
    monkeypatch.setattr(winograd, "join_tiles", lambda *given: calls.append(join(*given)))
    return calls


@pytest.mark.parametrize(
    ("shape", "options", "is_tiled"),
    [
        ((3, 7, 8), {}, True),
        ((3, 30, 21), {"bias": False}, True),
        ((1, 3, 67), {}, True),
        ((20, 1, 1), {}, False),
        ((3, 8, 8), {"stride": 2}, False),
        ((3, 8, 8), {"dilation": 2}, False),
        ((3, 8, 8), {"padding_mode": "reflect"}, False),
    ],
)
def test_values_and_gradients(tiled, request, shape, options, is_tiled):
    layer = seeded(0, lambda: nn.Conv2d(64, 67, 3, padding=1, **options).requires_grad_(False))
    maps = seeded(1, lambda: torch.randn(shape[0], 64, *shape[1:]))
    exact, results = copy.deepcopy(layer).double(), []
    quicken_convolutions(layer, request.node.name)
    for own, given in ((layer, maps.clone()), (exact, maps.double())):
        output = own(given.requires_grad_()).sin_()
        results.append([output.detach(), *torch.autograd.grad(output.sum(), given)])
    assert bool(tiled) == is_tiled
    for found, wanted in zip(*results, strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-5)


def wide():
    layers = nn.Conv2d(3, 64, 1), nn.Tanh(), nn.Conv2d(64, 64, 3, padding=1), nn.Tanh()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 64, 3))


def test_a_classifiers_maps_are_unchanged(tiled, monkeypatch):
    def maps(**settings):
        chosen = Saliency(network=f"{__file__}:wide", outputs="logits", **settings)
        own = classifier.Classifier.of(chosen, None, None, (3, 8, 8), Device())
        return own(np.random.default_rng(0).random((1, 3, 8, 8), np.float32), ["a"])[0][0]

    maps(noise=0)
    assert not tiled
    found = maps()
    assert tiled
    monkeypatch.setattr(classifier.Classifier, "_is_quickened", False)
    np.testing.assert_allclose(found, maps(), rtol=1e-4)
