"""Which days are for training, for validation, and held out. Frames minutes apart are alike."""

from typing import NamedTuple

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.store import Store
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.nowcast.sequences import Sequences, View, require_sequences
from stormlens.nowcast.spec import MINUTE_MS, Timing
from stormlens.settings import Frozen, Select

TRAINING, VALIDATION, TEST = range(3)
DEAL = (TEST, VALIDATION, TRAINING, TRAINING, TRAINING)
DAY_MINUTES, NOON_MS = 1440, 720 * MINUTE_MS
# A short archive is cut into shorter periods, each with the number that it must give.
PERIODS = {DAY_MINUTES: 6, 180: 10, 60: 10, 30: 10}
FEWEST_WET_PIXELS, FEWEST_WET_FRAMES = 16, 40


class Split(Frozen):
    minutes: int
    """The length of a period. A day runs from 12 UTC."""
    validation: tuple[int, ...]
    """Starts, in milliseconds since 1970."""
    test: tuple[int, ...]

    @property
    def unit(self) -> str:
        return "day" if self.minutes == DAY_MINUTES else f"{self.minutes}-minute period"

    def starts(self, times_ms: Array) -> Array:
        return _starts(times_ms, self.minutes)

    def roles(self, times_ms: Array) -> Array:
        starts = self.starts(times_ms)
        return VALIDATION * np.isin(starts, self.validation) + TEST * np.isin(starts, self.test)


class Material(NamedTuple):
    """What an archive offers a network."""

    inputs: Sequences
    with_targets: Sequences
    split: Split


def material_of(store: Store, settings: Select, view: View, timing: Timing, seed: int) -> Material:
    inputs = require_sequences(store, settings, view, timing)
    split = _split_days(inputs, seed)
    with_targets = require_sequences(store, settings, view, timing, with_target=True)
    return Material(inputs, with_targets, split)


def _starts(times_ms: Array, minutes: int) -> Array:
    return np.asarray(times_ms - (times_ms - NOON_MS) % (minutes * MINUTE_MS))


def _split_days(sequences: Sequences, seed: int) -> Split:
    """Of each five periods that are about as wet, one is held out and one validates."""
    place, pixels = sequences.sector.storage.root, sequences.column("wet_pixels")
    if not (wet := pixels >= FEWEST_WET_PIXELS).any():
        raise StormlensError(
            f"{place} is dry: none of {counted(len(sequences), 'frame')} has {FEWEST_WET_PIXELS} "
            "pixels of 0.1 mm/h. Choose a rainy period, or check the units that it was ingested in."
        )
    for minutes, fewest in PERIODS.items():
        starts, which = np.unique(_starts(sequences.times[wet], minutes), return_inverse=True)
        if len(starts) >= fewest and wet.sum() >= FEWEST_WET_FRAMES:
            ranked = starts[np.argsort(-np.bincount(which, pixels[wet]), kind="stable")]
            deals = np.tile(DEAL, (-(-len(starts) // len(DEAL)), 1))
            roles = np.random.default_rng(seed).permuted(deals, axis=1).ravel()[: len(starts)]
            validation, test = (sorted(ranked[roles == r].tolist()) for r in (VALIDATION, TEST))
            return Split(minutes=minutes, validation=tuple(validation), test=tuple(test))
    raise StormlensError(
        f"{place} has too few wet frames: {wet.sum():,} with a whole sequence before them, in "
        f"{counted(len(starts), 'half hour')}. It takes {FEWEST_WET_FRAMES}, in {fewest}. Ingest "
        "more rain, or widen the window."
    )
