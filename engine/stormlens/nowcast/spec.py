"""All that must be known of a network to run it, apart from its weights."""

from itertools import pairwise
from typing import Literal

from stormlens.settings import Frozen, Interface

MINUTE_MS = 60_000


class Timing(Frozen):
    frames: int
    frame_step: float
    """Minutes."""
    lead: float
    """Minutes."""

    def offsets_ms(self, with_target: bool) -> list[int]:
        """From the time of a forecast to its input frames, and to the frame that it is for."""
        minutes = [self.frame_step * n for n in range(1 - self.frames, 1)]
        return [round(m * MINUTE_MS) for m in minutes + [self.lead] * with_target]


class Spec(Interface, Timing):
    format: Literal[1] = 1
    factory: str | None = None
    """module:function of a user's network. Without it, the network is stormlens's U-Net."""
    thresholds: tuple[float, ...]
    """mm/h at which the classes above the first begin."""
    cuts: tuple[float, ...]
    """For each threshold, the probability of reaching it from which that is forecast."""
    pixel_km: float
    """The side of the pixels that it sees."""
    seen: tuple[tuple[int, int], ...] = ()
    """The starts and ends of the periods that it was trained or tuned on, in milliseconds."""
    synthetic: bool = False
    """Whether it was trained on synthetic radar."""

    def class_names(self) -> list[str]:
        edges = [f"{edge:g}" for edge in self.thresholds]
        between = [f"{low} to {high} mm/h" for low, high in pairwise(edges)]
        return [f"under {edges[0]} mm/h", *between, f"{edges[-1]} mm/h or more"]
