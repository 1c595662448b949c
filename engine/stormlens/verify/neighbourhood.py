"""The fractions skill score, and counts with a tolerance, of any two yes-or-no arrays."""

from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np
import pandas as pd
from dask.delayed import delayed

from stormlens.errors import UsageError
from stormlens.kernels import neighbourhood
from stormlens.kernels.geometry import Sines
from stormlens.kernels.infrared_window import SMALLEST_PIXEL_KM
from stormlens.kernels.jit import Array, on_gpu
from stormlens.verify.contingency import contingency, flat, paired, require_yes_or_no
from stormlens.verify.scores import COUNTS, fractions_skill, within_tolerance

NO_PLACE = Sines(*np.empty((2, 0, 0, 2), np.float32))
FARTHEST_PIXELS = 100


def fractions_skill_score(forecast: Any, observed: Any, window: int) -> float:
    """1 - sum((f - o)^2) / sum(f^2 + o^2) over all whole windows of so many pixels a side.

    f and o are the shares of a window that are 1. It runs from 0 to 1, and is NaN with no event.
    The arrays are as for `contingency`, with y and x last. A pixel that is NaN on either side is
    left out of both.
    """
    forecast, observed = _images(forecast, observed)
    widest = min(*forecast.shape[-2:], neighbourhood.WIDEST_WINDOW)
    if not isinstance(window, int | np.integer) or not 1 <= window <= widest:
        raise UsageError(f"window must be a whole number of pixels, from 1 to {widest}.")

    def sums(said: Array, seen: Array) -> Array:
        tables = neighbourhood.summed_events(said, seen)
        return np.asarray(neighbourhood.fraction_sums(*tables, np.array([window], np.int64))[0])

    return float(fractions_skill(*_summed(sums, forecast, observed)))


def contingency_within(forecast: Any, observed: Any, pixels: float) -> "pd.Series[Any]":
    """As `contingency`, but a miss or a false alarm is a hit if the other side has a 1 so near.

    The distance is between pixels' centres, in the last two dimensions.
    """
    forecast, observed = _images(forecast, observed)
    if not isinstance(pixels, int | float | np.number) or not 0 <= pixels <= FARTHEST_PIXELS:
        raise UsageError(f"pixels must be a distance from 0 to {FARTHEST_PIXELS}.")
    km = np.array([pixels * SMALLEST_PIXEL_KM], np.float64)

    def sums(said: Array, seen: Array) -> Array:
        tables = neighbourhood.summed_events(said, seen)
        return np.asarray(neighbourhood.near_misses(said, seen, *tables, NO_PLACE, km)[0])

    counts = within_tolerance(contingency(forecast, observed), *_summed(sums, forecast, observed))
    return pd.Series([int(counts[name]) for name in COUNTS], COUNTS)


def _images(forecast: Any, observed: Any) -> tuple[Any, Any]:
    forecast, observed = paired(forecast, observed)
    if forecast.ndim < 2 or not forecast.size or on_gpu(forecast) or on_gpu(observed):
        raise UsageError("forecast and observed must be images on the host, with y and x last.")
    return forecast, observed


def _summed(sums: Callable[[Array, Array], Array], forecast: Any, observed: Any) -> Array:
    """Two numbers of each image, added up in floats."""
    if isinstance(forecast, dask.array.Array) or isinstance(observed, dask.array.Array):
        first = dask.array.asanyarray(forecast).rechunk({-2: -1, -1: -1})
        sides = first, dask.array.asanyarray(observed).rechunk(first.chunks)
        blocks = zip(*(side.to_delayed().ravel() for side in sides), strict=True)
        parts = delayed([delayed(_summed)(sums, *pair) for pair in blocks]).compute()
        return np.asarray(np.sum(parts, axis=0))
    images = np.ndindex(forecast.shape[:-2])
    found = [sums(_marks(forecast[image]), _marks(observed[image])) for image in images]
    return np.asarray(np.sum(found, axis=0, dtype=float))


def _marks(image: Array) -> Array:
    marks, strays = neighbourhood.as_marks(flat(image))
    require_yes_or_no(strays)
    return marks.reshape(image.shape)
