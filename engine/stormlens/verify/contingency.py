"""The contingency table of any two yes-or-no arrays."""

from typing import Any

import dask.array
import numpy as np
import pandas as pd
import xarray

from stormlens.archive.schema import POSITION
from stormlens.errors import UsageError
from stormlens.kernels.counts import count_pairs
from stormlens.kernels.jit import Array, on_gpu
from stormlens.verify.scores import COUNTS


def contingency(forecast: Any, observed: Any) -> "pd.Series[Any]":
    """Count hits, misses, false_alarms, correct_rejections and not_assessed, in int64.

    Both are NumPy, CuPy, Dask or xarray arrays of one shape that hold 1, 0, or NaN for "not known".
    A pixel that is NaN or masked on either side is not assessed.
    """
    forecast, observed = paired(forecast, observed)
    if isinstance(forecast, dask.array.Array) or isinstance(observed, dask.array.Array):
        totals = _count_lazily(forecast, observed)
    else:
        totals = _count(forecast, observed)
    require_yes_or_no(totals[4])
    totals[4] = forecast.size - totals.sum()
    return pd.Series(totals, COUNTS)


def paired(forecast: Any, observed: Any) -> tuple[Any, Any]:
    """As NumPy, CuPy or Dask arrays whose elements belong together."""
    if all(isinstance(side, pd.Series | pd.DataFrame) for side in (forecast, observed)):
        forecast, observed = (_labelled(side) for side in (forecast, observed))
    if isinstance(forecast, xarray.DataArray) and isinstance(observed, xarray.DataArray):
        observed = _lined_up(forecast, observed)
    forecast, observed = _unwrapped(forecast), _unwrapped(observed)
    if forecast.shape != observed.shape:
        raise UsageError(f"forecast has shape {forecast.shape}, but observed {observed.shape}.")
    return forecast, observed


def require_yes_or_no(strays: int) -> None:
    if strays:
        raise UsageError(
            f"forecast and observed may hold only 1, 0 and NaN, but {strays:,} pixels hold "
            "something else. Apply a threshold first, and mark missing pixels as NaN."
        )


def _labelled(table: Any) -> xarray.DataArray:
    return xarray.DataArray(table, dims=("index", "columns")[: table.ndim])


def _lined_up(forecast: xarray.DataArray, observed: xarray.DataArray) -> xarray.DataArray:
    if set(forecast.dims) != set(observed.dims):
        raise UsageError(f"forecast has dimensions {forecast.dims}, but observed {observed.dims}.")
    for name in {*forecast.xindexes, *(column.name for column in POSITION)}:
        if name not in forecast.coords or name not in observed.coords:
            continue
        if not forecast[name].variable.equals(observed[name].variable):
            raise UsageError(f"forecast and observed differ in {name}. Align them first.")
    return observed if observed.dims == forecast.dims else observed.transpose(*forecast.dims)


def _unwrapped(values: Any) -> Any:
    values = values.data if isinstance(values, xarray.DataArray) else values
    return (
        values if isinstance(values, dask.array.Array) or on_gpu(values) else np.asanyarray(values)
    )


def _count(forecast: Array, observed: Array) -> Array:
    if forecast.device != observed.device:
        raise UsageError(
            f"forecast is on {forecast.device}, but observed on {observed.device}. Move one."
        )
    return np.array(count_pairs(flat(forecast), flat(observed)).tolist(), np.int64)


def flat(values: Array) -> Array:
    if values.dtype.kind not in "biuf":
        raise UsageError(f"forecast and observed must hold numbers, not {values.dtype}.")
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    elif values.dtype == bool:
        values = values.view(np.int8)
    elif not values.dtype.isnative or values.dtype in (np.float16, np.longdouble):
        values = values.astype(np.float64)
    return np.ravel(values)


def _count_lazily(forecast: Any, observed: Any) -> Array:
    axes = tuple(range(forecast.ndim))
    counts = dask.array.blockwise(
        _count_block,
        (*axes, len(axes)),
        dask.array.asanyarray(forecast),
        axes,
        dask.array.asanyarray(observed),
        axes,
        new_axes={len(axes): 5},
        adjust_chunks=dict.fromkeys(axes, 1),
        meta=np.empty((0,) * (len(axes) + 1), np.int64),
    )
    totals: Array = counts.sum(axis=axes).compute()
    return totals


def _count_block(forecast: Array, observed: Array) -> Array:
    return _count(forecast, observed).reshape(*[1] * forecast.ndim, 5)
