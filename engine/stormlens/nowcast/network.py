"""A network over a grid of any size. Tiles overlap, and their outputs are joined into one map."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from math import ceil, lcm

import numpy as np
import torch
from torch import Tensor

from stormlens.archive.window import Shape
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.nowcast.compute import borrowed, set_weights, torch_device
from stormlens.nowcast.loading import build
from stormlens.nowcast.runner import Runner
from stormlens.nowcast.spec import Spec
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.device import Device, Gpu

TILE = 512
PIXELS_A_PASS, PIXELS_A_PASS_ON_GPU = 1 << 16, 1 << 21
LARGEST_MAP_BYTES = 1 << 32


@dataclass(frozen=True)
class Network:
    """Small enough to travel with each task. A worker loads the weights once."""

    spec: Spec
    key: str
    """Changes with anything that changes its outputs."""
    load: Callable[[], Tensors]
    folder: str = ""
    """Where the factory's module may lie."""
    device: Device = field(default_factory=Device)

    @contextmanager
    def on(self, shape: Shape) -> Iterator["Tiled"]:
        spec, device = self.spec, torch_device(self.device)
        height, width = spec.input_size or (_tile_side(side, spec) for side in shape)

        def runner() -> Runner:
            module = build(spec, self.folder)
            set_weights(module, self.load().arrays)
            return Runner(module, spec, (height, width), device)

        with borrowed((self.key, height, width), device, runner) as own:
            yield Tiled(own, shape, isinstance(self.device, Gpu))


def response(network: Network, shape: Shape) -> list[float]:
    """Each channel's mean for a fixed pattern of rain. Unlike a hash, it survives a comment."""
    frame, row, column = np.indices((network.spec.frames, *shape), np.float32)
    rain = (8 * np.sin(row / 5 + frame / 3) * np.cos(column / 7)).clip(0)
    with replace(network, device=Device()).on(shape) as tiled:
        return list(tiled.activations(rain[None]).mean(axis=(0, 1, 2), dtype=float).tolist())


def _tile_side(side: int, spec: Spec) -> int:
    """The smallest that covers the grid in as few tiles as the largest would."""
    overlap = 2 * spec.halo
    count = max(ceil((side - overlap) / (max(TILE, 2 * overlap) - overlap)), 1)
    step = ceil((side - overlap) / count / spec.multiple) * spec.multiple
    return ceil((step + overlap if count > 1 else side) / spec.multiple) * spec.multiple


class Tiled:
    """Takes mm/h over (batch, frame, y, x), and gives maps over (batch, y, x, channel).

    A network cannot take NaN, so it sees no rain where radar saw nothing.
    """

    def __init__(self, runner: Runner, shape: Shape, on_gpu: bool) -> None:
        self.runner, self.shape, self.stride = runner, shape, runner.stride
        self.channels = runner.dry.shape[1]
        self._cuts = [self._cut(*sides) for sides in zip(shape, runner.shape, strict=True)]
        pixels = PIXELS_A_PASS_ON_GPU if on_gpu else PIXELS_A_PASS
        self.batch = max(pixels // max(np.prod(runner.shape), np.prod(shape)).item(), 1)
        size = 4 * self.channels * shape[0] * shape[1] // self.stride**2
        if size > LARGEST_MAP_BYTES:
            raise UsageError(
                f"One frame's activations would take {size / 2**30:,.0f} GiB, and the limit is 4. "
                "Choose a deeper layer, or give bbox."
            )

    def activations(self, rain: Array) -> Array:
        def of_tile(tile: Tensor, _: Tensor) -> Tensor:
            if tile.any():
                return self.runner.activations(tile)
            return torch.zeros_like(self.runner.dry).expand(len(tile), -1, -1, -1)

        return self.joined(rain, of_tile, self.stride)

    def forecast(self, rain: Array, blanked: bool = False) -> Array:
        return self.joined(rain, lambda tile, _: self.runner.forecast(tile, blanked), 1)

    def gradients(self, rain: Array) -> Array:
        """Over (batch, y, x, class and channel)."""

        def of_tile(tile: Tensor, known: Tensor) -> Tensor:
            found: Tensor = self.runner.gradients(tile, known[:, None].to(self.runner.device))
            return found

        return self.joined(rain, of_tile, self.stride)

    def _cut(self, side: int, tile: int) -> list[tuple[int, int, int]]:
        """Each tile's start, and the start and end of the part that is taken from it."""
        spec = self.runner.spec
        unit = self.stride if spec.input_size else lcm(self.stride, spec.multiple)
        halo = -(-min(spec.halo, tile // 4) // self.stride) * self.stride
        step = max((tile - 2 * halo) // unit, 1) * unit
        last = max(-(-(side - tile) // unit) * unit, 0)
        starts = [*range(0, last, step), last]
        edges = [
            0,
            *(min(start + halo, before + tile) for before, start in pairwise(starts)),
            side,
        ]
        return list(zip(starts, edges, edges[1:], strict=False))

    def joined(self, rain: Array, run: Callable[[Tensor, Tensor], Tensor], stride: int) -> Array:
        """`run` takes a tile and which of its pixels radar saw, and gives maps at that stride."""
        (height, width), joined = self.runner.shape, None
        for (top, *rows), (left, *columns) in product(*self._cuts):
            part = torch.from_numpy(rain[:, :, top : top + height, left : left + width])
            lacking = (0, width - part.shape[3], 0, height - part.shape[2])
            part = torch.nn.functional.pad(part, lacking, value=np.nan) if any(lacking) else part
            maps = run(part.nan_to_num(0), ~part[:, -1].isnan()).permute(0, 2, 3, 1)
            (y0, y1), (x0, x1) = ([-(-n // stride) for n in edges] for edges in (rows, columns))
            down, across = top // stride, left // stride
            own = maps[:, y0 - down : y1 - down, x0 - across : x1 - across].cpu().numpy()
            cells = tuple(-(-side // stride) for side in self.shape)
            if own.shape[1:3] == cells:
                return np.ascontiguousarray(own)
            if joined is None:
                joined = np.empty((len(rain), *cells, own.shape[3]), np.float32)
            joined[:, y0:y1, x0:x1] = own
        assert joined is not None
        return joined
