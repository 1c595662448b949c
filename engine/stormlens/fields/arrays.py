"""A user's array, checked and put in the form that kernels take. It imports no array library."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from stormlens.errors import UsageError
from stormlens.kernels.jit import Array, on_gpu


def is_labelled(values: Any) -> bool:
    return hasattr(values, "dims") and hasattr(values, "coords")


def is_lazy(values: Any) -> bool:
    return hasattr(values, "dask") and hasattr(values, "numblocks")


def images_in(name: str, values: Any) -> Any:
    """The NumPy, CuPy or Dask array behind an argument, whose last two axes are y and x."""
    if hasattr(values, "data_vars"):
        raise UsageError(f"{name} is a Dataset. Give one of its variables: {list(values)}.")
    axes = set(values.dims) if is_labelled(values) else set()
    if {"y", "x"} <= axes and {"y", "x"} != set(values.dims[-2:]):
        raise UsageError(
            f"{name} has dimensions {values.dims}, but they must end in y and x. Give "
            f'{name}.transpose(..., "y", "x").'
        )
    data = values.data if is_labelled(values) else values
    if not is_lazy(data) and not on_gpu(data) and not np.ma.isMaskedArray(data):
        try:
            data = np.asarray(data)
        except (TypeError, ValueError, RuntimeError) as error:  # ragged, or a tensor's refusal
            raise UsageError(f"{name} cannot be taken as an array: {error}") from None
    if data.dtype.kind not in "biuf":
        raise UsageError(f"{name} holds {data.dtype}, where an array of real numbers is needed.")
    if data.ndim < 2:
        dimensions = f"dimensions {values.dims}" if is_labelled(values) else f"shape {data.shape}"
        raise UsageError(f"{name} has {dimensions}, but needs two or more, ending in y and x.")
    if is_lazy(data) and np.isnan(data.shape).any():
        raise UsageError(f"{name} has chunks of unknown size. Call compute_chunk_sizes() first.")
    return data


def as_reals(block: Array) -> Array:
    """Over (image, y, x), in the narrowest float that holds the values; NaN where masked."""
    dtype = np.float32 if np.can_cast(block.dtype, np.float32) else np.float64
    if isinstance(block, np.ma.MaskedArray):
        block = np.ma.filled(block.astype(dtype), np.nan)
    return as_stack(block, dtype)


def as_stack(block: Array, dtype: type) -> Array:
    count = math.prod(block.shape[:-2])
    return block.astype(dtype, order="C", copy=False).reshape(count, *block.shape[-2:])


def blank_beside(array: Array, shape: tuple[int, ...], dtype: type) -> Array:
    """On the array's device, and never masked."""
    return np.zeros_like(array, dtype, shape=shape) if on_gpu(array) else np.zeros(shape, dtype)


def on_its_device(block: Any) -> AbstractContextManager[Any]:
    """A user's array may be on any card."""
    if not on_gpu(block):
        return nullcontext()
    import cupy

    return cupy.cuda.Device(block.device)  # type: ignore[no-any-return]
