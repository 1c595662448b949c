"""`stormlens.watershed`: marker-based watershed of any array."""

import uuid
from functools import partial
from itertools import accumulate, product
from operator import getitem
from typing import Any

import numpy as np

from stormlens.errors import UsageError
from stormlens.fields.arrays import (
    as_reals,
    as_stack,
    blank_beside,
    images_in,
    is_labelled,
    is_lazy,
    on_its_device,
)
from stormlens.kernels import seams
from stormlens.kernels.flood import MOST_PIXELS, flood
from stormlens.kernels.jit import Array, on_gpu

LARGEST_LABEL = 2**31 - 1


def watershed(image: Any, markers: Any, *, mask: Any = None, connectivity: int = 1) -> Any:
    """Flood `image` from its lowest values up, out of the `markers` that are not 0.

    Arrays are NumPy, CuPy, Dask or xarray. Their last two dimensions are y and x, and any before
    them count separate images. The int32 labels are backed like the input, and are 0 at NaN, where
    `mask` is false, and where no marker reaches. `connectivity` is 1 (edges) or 2 (corners too).
    """
    if not isinstance(connectivity, int | np.integer) or connectivity not in (1, 2):
        raise UsageError(f"connectivity cannot be {connectivity!r}: give 1 or 2.")
    if markers is None or np.isscalar(markers):
        raise UsageError(f"markers cannot be {markers!r}: give an array of labels, 0 for none.")
    data = images_in("image", image)
    given = {"markers": markers} | ({} if mask is None else {"mask": mask})
    arrays = [data, *(_like(image, data, name, values) for name, values in given.items())]
    if len({on_gpu(getattr(array, "_meta", array)) for array in arrays}) > 1:
        raise UsageError("Some of image, markers and mask are on a GPU. Move them all there.")
    if any(map(is_lazy, arrays)):
        labels = _lazily(arrays, int(connectivity))
    else:
        labels = _of_block(*arrays, connectivity=int(connectivity))
    if not is_labelled(image):
        return labels
    return type(image)(labels, image.coords, image.dims, name="labels")


def _like(image: Any, data: Any, name: str, values: Any) -> Any:
    """With the image's shape. One for a single image serves all of a batch."""
    if is_labelled(image) and is_labelled(values) and not hasattr(values, "data_vars"):
        if set(values.dims) not in (set(image.dims), set(image.dims[-2:])):
            raise UsageError(f"{name} has dimensions {values.dims}, but image {image.dims}.")
        for axis in set(image.xindexes) & set(values.xindexes):
            if not image[axis].variable.equals(values[axis].variable):
                raise UsageError(f"{name} and image differ in {axis}. Align them first.")
        values = values.transpose(*image.dims[-values.ndim :])
    own = images_in(name, values)
    if own.shape not in (data.shape, data.shape[-2:]):
        raise UsageError(f"{name} has shape {own.shape}, but image {data.shape}.")
    if own.shape == data.shape:
        return own
    # Broadcasting would drop a masked array's mask.
    return np.broadcast_to(own.map_blocks(_known) if is_lazy(own) else _known(own), data.shape)


def _for_kernels(image: Array, markers: Array, mask: Array | None) -> tuple[Array, Array, Array]:
    if (pixels := image.shape[-2] * image.shape[-1]) > MOST_PIXELS:
        raise UsageError(
            f"image has {pixels:,} pixels in one piece, and the limit is {MOST_PIXELS:,}. Give it "
            "as a Dask array in chunks."
        )
    markers = _known(markers)
    if markers.size and markers.dtype.kind != "b":
        fractions = markers.dtype.kind == "f" and bool((markers != np.floor(markers)).any())
        too_large = not np.can_cast(markers.dtype, np.int32) and int(markers.max()) > LARGEST_LABEL
        if fractions or too_large or markers.min() < 0:
            raise UsageError(f"markers may hold only whole numbers from 0 to {LARGEST_LABEL:,}.")
    images = as_reals(image)
    wanted = blank_beside(images, (0, 0, 0), np.bool_) if mask is None else _known(mask)
    return images, as_stack(markers, np.int32), as_stack(wanted, np.bool_)


def _known(values: Array) -> Array:
    """Labels that were stored come back as floats, with NaN for missing."""
    if isinstance(values, np.ma.MaskedArray):
        values = values.filled(0)
    return np.where(np.isfinite(values), values, 0) if values.dtype.kind == "f" else values


def _of_block(
    image: Array, markers: Array, mask: Array | None = None, *, connectivity: int
) -> Array:
    with on_its_device(image):
        if not image.size:
            return blank_beside(image, image.shape, np.int32)
        return flood(*_for_kernels(image, markers, mask), connectivity).reshape(image.shape)


def _lazily(arrays: list[Any], connectivity: int) -> Any:
    import dask.array

    leader = next(filter(is_lazy, arrays))
    meta = blank_beside(leader._meta, (0,) * leader.ndim, np.int32)
    chunks = [tuple(filter(None, sizes)) or (0,) for sizes in leader.chunks]
    if on_gpu(meta):  # a card holds any image, and has no use for seams
        chunks[-2:] = [(size,) for size in leader.shape[-2:]]
    # With no name, Dask would hash all of a NumPy array.
    wrapped = (a if is_lazy(a) else dask.array.from_array(a, chunks, name=False) for a in arrays)
    arrays = [array.rechunk(tuple(chunks)) for array in wrapped]
    if len(chunks[-2]) == len(chunks[-1]) == 1 or not leader.size:
        return dask.array.map_blocks(_of_block, *arrays, connectivity=connectivity, meta=meta)
    return _across_seams(arrays, connectivity, meta)


def _across_seams(arrays: list[Any], connectivity: int, meta: Array) -> Any:
    import dask.array
    from dask.highlevelgraph import HighLevelGraph

    image, name, graph = arrays[0], f"watershed-{uuid.uuid4().hex}", dict[Any, Any]()
    tops, lefts = ([0, *accumulate(sizes)] for sizes in image.chunks[-2:])
    tiles, whole = list(product(*map(range, image.numblocks[-2:]))), image.shape[-2:]
    for batch in np.ndindex(image.numblocks[:-2]):
        settled, blocks = (f"settle-{name}", *batch), [(*batch, *tile) for tile in tiles]
        settling = partial(seams.settle, connectivity=connectivity, whole=whole)
        graph[settled] = (settling, [(f"open-{name}", *block) for block in blocks])
        for number, block in enumerate(blocks):
            flooded, late = (f"flood-{name}", *block), (f"settled-{name}", *block)
            place = (tops[block[-2]], lefts[block[-1]]), whole
            inputs = ((array.name, *block) for array in arrays)
            graph[flooded] = (partial(_flood_chunk, connectivity, *place), *inputs)
            graph[f"open-{name}", *block] = (getitem, flooded, 1)
            graph[late] = (getitem, settled, number)
            graph[name, *block] = (_completed, flooded, late)
    layers = HighLevelGraph.from_collections(name, graph, arrays)
    return dask.array.Array(layers, name, image.chunks, meta=meta)


def _flood_chunk(
    connectivity: int,
    corner: seams.Shape,
    whole: seams.Shape,
    image: Array,
    markers: Array,
    mask: Array | None = None,
) -> tuple[tuple[Array, Array], seams.OpenPixels]:
    arrays = _for_kernels(image, markers, mask)
    (labels, flat), open_pixels = seams.flood_chunk(*arrays, connectivity, corner, whole)
    return (labels.reshape(image.shape), flat), open_pixels


def _completed(flooded: tuple[tuple[Array, Array], Any], settled: Array) -> Array:
    labels, flat = flooded[0]
    labels = labels.copy()  # Dask may still hold, or send, the chunk's own
    labels.put(flat, settled)
    return labels
