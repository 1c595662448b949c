"""A frozen network's wide 3 x 3 convolutions, by Winograd's method on the CPU.

PyTorch's own run at the processor's peak rate, so only fewer multiplications can be faster.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn

from stormlens.kernels import winograd

FEWEST_CHANNELS, FEWEST_TILES, LEAST_FILLED = 64, 12, 0.6  # below these, PyTorch's are faster
TILES_AT_ONCE = 100  # their terms stay in the cache
PLAIN = {
    "kernel_size": (3, 3),
    "stride": (1, 1),
    "padding": (1, 1),
    "dilation": (1, 1),
    "groups": 1,
    "padding_mode": "zeros",
}
_shared = WeakValueDictionary[tuple[str, str], Tensor]()  # four times the weights, so kept once


def quicken_convolutions(module: nn.Module, sha256: str) -> None:
    """`sha256` tells copies of one network. A layer whose weights are computed is left alone."""
    for name, layer in module.named_modules():
        if (
            type(layer) is nn.Conv2d
            and all(getattr(layer, key) == value for key, value in PLAIN.items())
            and "forward" not in vars(layer)
            and isinstance(layer.weight, nn.Parameter)
            and layer.weight.dtype == torch.float32
            and min(layer.weight.shape[:2]) >= FEWEST_CHANNELS
        ):
            layer.forward = _Tiled(layer, (sha256, name)).forward  # type: ignore[method-assign]


@dataclass
class _Tiled:
    layer: nn.Conv2d
    key: tuple[str, str]

    @cached_property
    def filters(self) -> Tensor:
        """Made at the first call, since a network may mask its weights as it runs."""
        if (found := _shared.get(self.key)) is None:
            found = torch.from_numpy(winograd.filter_terms(self.layer.weight.numpy()))
        return _shared.setdefault(self.key, found)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim != 4 or torch.is_autocast_enabled("cpu") or not _is_worth_tiling(input):
            return nn.Conv2d.forward(self.layer, input)
        found: Tensor = _Convolution.apply(input, self.filters)
        return found if self.layer.bias is None else found.add_(self.layer.bias[:, None, None])


def _is_worth_tiling(maps: Tensor) -> bool:
    tiles = math.prod(_bands_and_tiles(maps))
    return tiles >= FEWEST_TILES and maps[:, 0].numel() >= LEAST_FILLED * tiles * winograd.STEP**2


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, filters: Tensor) -> Tensor:
        context.filters = filters
        return _convolved(maps, filters, turned=False)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        """That takes the filters turned. Turning the maps, there and back, does the same."""
        return _convolved(gradient, context.filters.mT, turned=True), None


def _bands_and_tiles(maps: Tensor) -> tuple[int, int]:
    """The rows of tiles in all the images, and the tiles in each."""
    return len(maps) * winograd.tiles_along(maps.shape[2]), winograd.tiles_along(maps.shape[3])


def _convolved(maps: Tensor, filters: Tensor, turned: bool) -> Tensor:
    shape = len(maps), filters.shape[2], *maps.shape[2:]
    found = torch.empty(shape, dtype=maps.dtype, memory_format=torch.channels_last)
    pixels, out = (own.detach().permute(0, 2, 3, 1).contiguous().numpy() for own in (maps, found))
    bands, across = _bands_and_tiles(maps)
    for first in range(0, bands, step := -(-TILES_AT_ONCE // across)):
        terms = maps.new_empty(len(filters), min(step, bands - first), across, maps.shape[1])
        winograd.tile_terms(pixels, turned, first, terms.numpy())
        products = terms.flatten(1, 2).bmm(filters).unflatten(1, (-1, across))
        winograd.join_tiles(products.numpy(), turned, first, out)
    return found
