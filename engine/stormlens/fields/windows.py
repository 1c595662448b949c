"""Where texture's windows lie, and their features for one block of pixels."""

import math
from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from stormlens.errors import UsageError
from stormlens.fields.arrays import as_reals, on_its_device
from stormlens.kernels.cooccurrence import PAIRS, SUMS_OF, Pair, Plan, pair_count
from stormlens.kernels.jit import Array
from stormlens.kernels.texture import texture_of
from stormlens.settings import Cooccurrence

MOST_PAIRS = 1 << 20  # of a window; more would overflow the integer sums


@dataclass(frozen=True)
class Windows:
    """Window n is centred on the pixels from n * stride up to (n + 1) * stride."""

    settings: Cooccurrence
    value_range: tuple[float, ...]
    plans: list[list[Plan]]
    """For each output, the matrices whose features are averaged."""

    @classmethod
    def of(cls, settings: Cooccurrence, value_range: tuple[float, ...]) -> Self:
        outputs = []
        for distance in settings.distances:
            offsets = [_offset(distance, angle, settings.window) for angle in settings.angles]
            pools = [offsets] if settings.combine == "pooled" else [[one] for one in offsets]
            plans = [_plan(settings, np.array(pool)) for pool in pools]
            outputs += [[plan] for plan in plans] if settings.combine == "separate" else [plans]
        return cls(settings, value_range, outputs)

    @property
    def axes(self) -> dict[str, tuple[float, ...]]:
        """What tells the outputs apart."""
        settings = self.settings
        axes = {"distance": settings.distances} if len(settings.distances) > 1 else {}
        return {**axes, **({"angle": settings.angles} if settings.combine == "separate" else {})}

    def count(self, axis: int, pixels: int) -> int:
        return -(-pixels // self.settings.stride[axis])

    def start(self, axis: int, number: int) -> int:
        """A window that cannot be centred reaches further up and left, as SciPy's filters do."""
        size, stride = self.settings.window[axis], self.settings.stride[axis]
        return number * stride - (size - stride + 1) // 2

    def centre(self, axis: int) -> float:
        """Of the first window. With no stride, each stands for its own pixel."""
        size, stride = self.settings.window[axis], self.settings.stride[axis]
        return self.start(axis, 0) + (size - 1) / 2 if stride > 1 else 0.0

    def features(self, block: Array, corner: Pair, shape: Pair) -> Array:
        """Over (output, feature, ..., y, x). `corner` is where in the block a window starts."""
        with on_its_device(block):
            images = as_reals(block)
            outputs = [
                _mean([texture_of(images, self.value_range, plan, corner, shape) for plan in plans])
                for plans in self.plans
            ]
            stacked = np.stack(outputs) if outputs[1:] else outputs[0][None]
        return stacked.reshape(*stacked.shape[:2], *block.shape[:-2], *shape)


def _offset(distance: int, angle: float, window: tuple[int, ...]) -> Pair:
    """As scikit-image's: the angle turns from the right towards the rows below."""
    turn = math.radians(angle)
    parts = (distance * math.sin(turn), distance * math.cos(turn))
    down, right = (int(math.copysign(math.floor(abs(part) + 0.5), part)) for part in parts)
    if abs(down) >= window[0] or abs(right) >= window[1]:
        raise UsageError(
            f"A window of {window[0]} x {window[1]} holds no pair at distance {distance} and angle "
            f"{angle:g}. Choose a larger window, or other distances or angles."
        )
    return down, right


def _plan(settings: Cooccurrence, offsets: Array) -> Plan:
    if (pairs := pair_count(settings.window, offsets)) > MOST_PAIRS:
        raise UsageError(
            f"A window would hold {pairs:,} pairs, and the limit is {MOST_PAIRS:,}. Choose a "
            "smaller window, or fewer angles."
        )
    features = np.array([list(SUMS_OF).index(name) for name in settings.features])
    sums = {PAIRS, *(kind for name in settings.features for kind in SUMS_OF[name])}
    bits = sum(1 << kind for kind in sums)
    window, stride = cast(Pair, settings.window), cast(Pair, settings.stride)
    return Plan(window, stride, offsets, settings.levels, settings.symmetric, features, bits)


def _mean(parts: list[Array]) -> Array:
    """Over the angles that have a pair; in one order, so that any device rounds alike."""
    if len(parts) == 1:
        return parts[0]
    total, count = np.zeros_like(parts[0]), np.zeros_like(parts[0])
    for part in parts:
        known = part == part
        total += np.where(known, part, np.float32(0))
        count += known
    with np.errstate(invalid="ignore"):
        total /= count
    return total
