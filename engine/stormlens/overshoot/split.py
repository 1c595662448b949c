"""Training, validation and test days. Days stay whole: scenes minutes apart are nearly alike."""

from typing import NamedTuple

import numpy as np

from stormlens.archive.describe import counted
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.runtime.selection import Selection
from stormlens.settings import Train
from stormlens.verify.tables import storm_days


class Days(NamedTuple):
    training: Array
    validation: Array
    test: Array


def split_days(time_ms: Array, convective_pixels: Array, settings: Train) -> Days:
    """Days with convection and days without are dealt apart, so that each side gets storms."""
    of_scene = storm_days(time_ms)
    days = np.unique(of_scene)
    if settings.validate_from:
        later = days >= np.datetime64(settings.validate_from.date())
        if later.all() or not later.any():
            raise StormlensError(
                f"--validate-from must leave labelled days on both sides; they run from {days[0]} "
                f"to {days[-1]}."
            )
        return Days(days[~later], days[later], days[:0])
    stormy = np.unique(of_scene[convective_pixels > 0])
    if len(stormy) < 2:
        raise StormlensError(
            f"Radar saw convection on {len(stormy)} of {counted(len(days), 'labelled day')}. "
            "Training needs two (12 UTC to 12 UTC): one to fit on, and one for the threshold."
        )
    dealt = _deal(stormy, settings, 1), _deal(np.setdiff1d(days, stormy), settings, 0)
    return Days(*map(np.union1d, *dealt))


def _deal(days: Array, settings: Train, fewest: int) -> list[Array]:
    """Training and validation get at least `fewest` days each."""
    spare = len(days) - fewest
    validation = min(max(round(len(days) * settings.validation_share), fewest), spare)
    test = min(round(len(days) * settings.test_share), spare - validation)
    shuffled = np.random.default_rng(settings.seed).permutation(days)
    return np.split(shuffled, [len(days) - validation - test, len(days) - test])


def on_days(days: Array, selection: Selection) -> Selection:
    return selection.where(lambda scenes: np.isin(storm_days(scenes.rows["time"]), days))
