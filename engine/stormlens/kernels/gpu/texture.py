"""Co-occurrence features on a GPU. A thread slides one window down a run of rows.

Neighbouring threads then read neighbouring pixels, and often the same bin of their histograms.
"""

import cupy
import numpy as np
from numba import cuda

from stormlens.kernels.cooccurrence import (
    CELL_LOGS,
    CELL_SQUARES,
    NO_LEVEL,
    PAIRS,
    RUNNING_SUMS,
    Histogram,
    Pair,
    Plan,
    bin_of,
    feature_value,
    histogram_of,
    level_of,
    pair_value,
)
from stormlens.kernels.gpu.jit import (
    THREADS,
    blocks_for,
    gpu_function,
    gpu_kernel,
    launch,
    own_pixel_of,
    round_like_the_cpu,
)
from stormlens.kernels.jit import Array, map_arrays
from stormlens.kernels.texture import reach

SUMS = CELL_LOGS + 1
WINDOWS_A_RUN = 4  # in heights of a window, since a run starts by adding up a whole one
MOST_BLOCKS = 1024  # enough to fill a large card
HISTOGRAM_BYTES = 1 << 29


def texture_of(
    images: Array, value_range: tuple[float, ...], plan: Plan, corner: Pair, shape: Pair
) -> Array:
    band = cupy.empty((len(images), *reach(plan, shape)), np.int16)
    lowest, extent = value_range[0], value_range[1] - value_range[0]
    launch(_quantise, (blocks_for(band.size),), images, lowest, extent, plan.levels, corner, band)
    features: Array = cupy.empty((len(plan.features), len(images), *shape), np.float32)
    histogram, run = histogram_of(plan, 0), max(WINDOWS_A_RUN * plan.window[0] // plan.stride[0], 1)
    jobs = len(images) * blocks_for(shape[0], run) * shape[1]
    affordable = max(HISTOGRAM_BYTES // (histogram.blank.nbytes * THREADS), 1)
    blocks = min(blocks_for(jobs), MOST_BLOCKS, affordable)
    held = cupy.empty((len(histogram.blank), blocks * THREADS), np.uint32)
    launch(
        _slide, (blocks,), band, *map_arrays(cupy.asarray, (plan, histogram)), run, held, features
    )
    return features


@gpu_kernel
def _quantise(
    images: Array, lowest: float, extent: float, count: int, corner: Pair, band: Array
) -> None:
    round_like_the_cpu()
    image, row, column = own_pixel_of(band)
    if image < len(band):
        y, x = row + corner[0], column + corner[1]
        inside = 0 <= y < images.shape[1] and 0 <= x < images.shape[2]
        level = level_of(images[image, y, x], lowest, extent, count) if inside else NO_LEVEL
        band[image, row, column] = level


@gpu_kernel
def _slide(
    band: Array, plan: Plan, histogram: Histogram, run: int, held: Array, out: Array
) -> None:
    round_like_the_cpu()
    thread, (_, images, height, width) = cuda.grid(1), out.shape
    runs, sums, own = (height + run - 1) // run, cuda.local.array(SUMS, np.int64), held[:, thread]
    for cell in range(len(own)):
        own[cell] = histogram.blank[cell]
    for kind in range(SUMS):
        sums[kind] = 0
    for job in range(thread, images * runs * width, cuda.gridsize(1)):
        image, first, column = job // width // runs, job // width % runs * run, job % width
        last = min(first + run, height) - 1
        for row in range(first, last + 1):
            window = band[image, row * plan.stride[0] :, column * plan.stride[1] :]
            coming = histogram.whole if row == first else histogram.entering
            _change(1, window, coming, plan, histogram.changes, own, sums)
            spread = histogram.whole_logs[sums[PAIRS] if len(own) > 1 else 0] - sums[CELL_LOGS]
            for place in range(len(plan.features)):
                out[place, image, row, column] = feature_value(
                    plan.features[place], sums, sums[CELL_SQUARES], spread, plan.symmetric
                )
            going = histogram.whole if row == last else histogram.leaving
            _change(-1, window, going, plan, histogram.changes, own, sums)


@gpu_function
def _change(
    sign: int, window: Array, pairs: Array, plan: Plan, changes: Array, held: Array, sums: Array
) -> None:
    for pair in range(len(pairs)):
        offset, top, left = pairs[pair, 0], pairs[pair, 1], pairs[pair, 2]
        down, right = plan.offsets[offset, 0], plan.offsets[offset, 1]
        first = window[top + max(-down, 0), left + max(-right, 0)]
        second = window[top + max(down, 0), left + max(right, 0)]
        for kind in range(RUNNING_SUMS):
            if plan.sums >> kind & 1:
                sums[kind] += sign * np.int64(pair_value(kind, first, second))
        if len(held) > 1:
            cell = bin_of(first, second, plan.levels, plan.symmetric)
            before = np.int64(held[cell])
            held[cell] = before + sign
            lower = min(before, before + sign)
            sums[CELL_SQUARES] += sign * changes[lower, 0]
            sums[CELL_LOGS] += sign * changes[lower, 1]
