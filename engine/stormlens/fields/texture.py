"""`stormlens.texture`: co-occurrence features for every window of any array."""

import json
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import xarray

from stormlens.errors import UsageError
from stormlens.fields.arrays import blank_beside, images_in, is_labelled, is_lazy
from stormlens.fields.windows import Windows
from stormlens.kernels.jit import Array
from stormlens.settings import Cooccurrence, parse


def texture(image: Any, **settings: Any) -> xarray.Dataset:
    """Grey-level co-occurrence features of each window, as float32. Settings: `Cooccurrence`.

    `image` is a NumPy, CuPy, Dask or xarray array whose last two dimensions are y and x, and the
    result is backed like it. `value_range=(lowest, highest)` is needed. The others are `window`,
    `levels`, `features`, `stride`, `distances`, `angles` (degrees), `symmetric` and `combine`.
    """
    data, windows = images_in("image", image), _windows(settings)
    if 0 in data.shape:
        raise UsageError(f"image has shape {data.shape}, and so no pixel.")
    if is_lazy(data):
        stacked = _lazily(data, windows)
    else:
        stacked = _of_block(data, windows, [(0, 0, size) for size in data.shape[-2:]])
    numbered = (f"dim_{axis}" for axis in range(data.ndim - 2))
    dimensions = image.dims if is_labelled(image) else (*numbered, "y", "x")
    names, axes = windows.settings.features, windows.axes
    if clash := {*names, *axes} & {*dimensions, *getattr(image, "coords", ())}:
        raise UsageError(f"image has a coordinate {clash.pop()!r}, as the result must. Rename it.")
    shape = (*map(len, axes.values()), *stacked.shape[2:])
    variables = {
        name: xarray.Variable((*axes, *dimensions), stacked[:, place].reshape(shape), fastpath=True)
        for place, name in enumerate(names)
    }
    coordinates = {name: list(values) for name, values in axes.items()}
    strided = windows.settings.stride != (1, 1)
    if strided or is_labelled(image):
        coordinates |= _at_centres(image, dimensions[-2:], shape[-2:], windows)
    return xarray.Dataset(variables, coordinates or None, _attributes(windows))


def _windows(settings: dict[str, Any]) -> Windows:
    """Checking settings takes longer than a small image does, so plain ones are remembered."""
    lists = [value if type(value) in (tuple, list) else [value] for value in settings.values()]
    if all(type(item) in (int, float, str, bool) for items in lists for item in items):
        return _remembered(json.dumps(settings))
    return _checked(settings)


@lru_cache(maxsize=64)
def _remembered(text: str) -> Windows:
    return _checked(json.loads(text))


def _checked(settings: dict[str, Any]) -> Windows:
    chosen = parse(Cooccurrence, settings)
    if chosen.value_range is None:
        raise UsageError("value_range is missing. Give the (lowest, highest) values to tell apart.")
    return Windows.of(chosen, chosen.value_range)


def _attributes(windows: Windows) -> dict[str, Any]:
    """Of types that netCDF takes."""
    given = vars(windows.settings)
    kept = {name: value for name, value in given.items() if name != "features"}
    return kept | {"symmetric": int(windows.settings.symmetric)}


def _of_block(block: Array, windows: Windows, spans: list[tuple[int, int, int]]) -> Array:
    """`spans` give, along y and x, where the block starts and where its own chunk lies."""
    corner, shape = [], []
    for axis, (origin, start, stop) in enumerate(spans):
        first = windows.count(axis, start)
        corner.append(windows.start(axis, first) - origin)
        shape.append(windows.count(axis, stop) - first)
    return windows.features(block, (corner[0], corner[1]), (shape[0], shape[1]))


def _lazily(data: Any, windows: Windows) -> Any:
    from dask.array.overlap import overlap_internal

    depths, edges = {}, []
    for axis in (0, 1):
        place, start = data.ndim - 2 + axis, windows.start(axis, 0)
        size, stride = windows.settings.window[axis], windows.settings.stride[axis]
        depth = max(-start, start + size - 1)
        *inner, last = data.chunks[place]
        if not last or any(side % stride or side < max(depth, 1) for side in inner):
            # Equal chunks of whole strides give equal chunks of windows, as Zarr wants them.
            data = data.rechunk({place: windows.count(axis, max(*inner, last, depth)) * stride})
        depths[place] = depth * (data.numblocks[place] > 1)
        edges.append([0, *accumulate(data.chunks[place])])
    counts = [
        tuple(
            windows.count(axis, stop) - windows.count(axis, start) for start, stop in pairwise(at)
        )
        for axis, at in enumerate(edges)
    ]

    def of_block(block: Array, block_id: tuple[int, ...]) -> Array:
        along = zip(edges, block_id[-2:], depths.values(), strict=True)
        spans = [(max(at[n] - depth, 0), at[n], at[n + 1]) for at, n, depth in along]
        return _of_block(block, windows, spans)

    leading = (len(windows.plans),), (len(windows.settings.features),)
    return (overlap_internal(data, depths) if any(depths.values()) else data).map_blocks(
        of_block,
        chunks=(*leading, *data.chunks[:-2], *counts),
        new_axis=(0, 1),
        meta=blank_beside(data._meta, (0,) * (data.ndim + 2), np.float32),
    )


def _at_centres(
    image: Any, dimensions: tuple[Any, ...], shape: tuple[int, ...], windows: Windows
) -> Any:
    """The image's coordinates at the windows' centres; for a plain array, those in pixels."""
    strides = windows.settings.stride
    centres = {
        name: windows.centre(axis) + strides[axis] * np.arange(shape[axis])
        for axis, name in enumerate(dimensions)
        if strides[axis] > 1
    }
    if not is_labelled(image):
        return centres
    nearest = {
        name: np.minimum(at, image.sizes[name] - 1).astype(int) for name, at in centres.items()
    }
    coordinates = {
        k: v.variable
        for k, v in image.coords.to_dataset().isel(nearest, missing_dims="ignore").coords.items()
    }
    for name, at in centres.items():
        own = image[name]
        if own.dtype.kind in "iuf" and own.size > 1:  # the last centre may lie beyond the edge
            before = np.minimum(at.astype(int), own.size - 2)
            lower, upper = (own.values[before + step].astype(float) for step in (0, 1))
            coordinates[name] = xarray.Variable(
                name, lower + (at - before) * (upper - lower), own.attrs
            )
    return coordinates
