"""Objects on a GPU: markers, labelling and measures by cuCIM.

Smoothing is ours, as cuCIM's rounds otherwise than the CPU's, and one bit can move a marker.
"""

import cupy
import numpy as np

from stormlens.kernels.cells import MEASURES, Rule, depth_value, weighted
from stormlens.kernels.gpu.jit import (
    blocks_for,
    gpu_kernel,
    launch,
    own_pixel_of,
    round_like_the_cpu,
)
from stormlens.kernels.jit import ZERO, Array, Real

WALL = np.finfo(np.float32).max


def depth_of(field: Array, rule: Rule) -> Array:
    sums, depth = cupy.empty((2, *field.shape), np.float64), cupy.empty(field.shape, np.float32)
    for kernel, arguments in ((_smooth_down, (sums,)), (_smooth_across, (sums, depth))):
        launch(kernel, (blocks_for(field.size),), field[None], rule, *arguments)
    return depth  # type: ignore[no-any-return]


@gpu_kernel
def _smooth_down(field: Array, rule: Rule, sums: Array) -> None:
    round_like_the_cpu()
    (image, row, x), reach, total, weight = own_pixel_of(field), len(rule.weights) // 2, 0.0, 0.0
    if not image:
        for other in range(max(row - reach, 0), min(row + reach + 1, field.shape[1])):
            value, share = weighted(field[0, other, x], rule.weights[other - row + reach])
            total, weight = total + value, weight + share
        sums[0, row, x], sums[1, row, x] = total, weight


@gpu_kernel
def _smooth_across(field: Array, rule: Rule, sums: Array, depth: Array) -> None:
    round_like_the_cpu()
    (image, row, x), reach, total, weight = own_pixel_of(field), len(rule.weights) // 2, 0.0, 0.0
    if not image:
        for other in range(max(x - reach, 0), min(x + reach + 1, field.shape[2])):
            share = rule.weights[other - x + reach]
            total, weight = (
                total + sums[0, row, other] * share,
                weight + sums[1, row, other] * share,
            )
        depth[row, x] = depth_value(field[0, row, x], total, weight, rule.sign, rule.limit)


def lowest_apart(depth: Array, distance: int) -> tuple[Array, int]:
    """cuCIM is given ranks, which have no ties for it to break in its own way."""
    from cucim.skimage.feature import peak_local_max

    ranks, peaks = cupy.empty(depth.size, np.int32), cupy.zeros(depth.shape, np.bool_)
    order = np.argsort((depth + ZERO).ravel(), kind="stable")
    ranks[order] = cupy.arange(depth.size, 0, -1, dtype=np.int32)
    heights = np.where(depth == depth, ranks.reshape(depth.shape), np.int32(0))
    square = cupy.full((2 * distance + 1,) * 2, True, np.bool_)
    found = peak_local_max(heights, threshold_abs=0, exclude_border=False, footprint=square)
    peaks[found[:, 0], found[:, 1]] = True
    return components(peaks, 1)


def deep_minima(depth: Array, rule: Rule) -> Array:
    from cucim.skimage.morphology import reconstruction

    known = depth == depth
    floor, raised = np.where(known, depth, WALL), np.where(known, depth + rule.prominence, WALL)
    around = cupy.asarray(np.add.outer([1, 0, 1], [1, 0, 1]) <= rule.connectivity)
    drained = reconstruction(raised, floor, method="erosion", footprint=around)
    return known & (drained == raised)  # type: ignore[no-any-return]


def components(mask: Array, connectivity: int) -> tuple[Array, int]:
    from cucim.skimage.measure import label

    labels, count = label(mask, return_num=True, connectivity=connectivity)
    return labels.astype(np.int32), int(count)


def label_the_rest(labels: Array, depth: Array, count: int, connectivity: int) -> int:
    rest, more = components((labels == 0) & (depth == depth), connectivity)
    labels += np.where(rest > 0, rest + np.int32(count), np.int32(0))
    return count + more


def measure(labels: Array, field: Array, count: int, sign: Real) -> Array:
    from cucim.skimage.measure import regionprops_table

    if not count:
        return cupy.zeros((0, len(MEASURES)))  # type: ignore[no-any-return]
    peak = "intensity_min" if sign > 0 else "intensity_max"
    values = np.where(labels > 0, field, ZERO).astype(np.float64)
    found = regionprops_table(
        labels, values, ("num_pixels", "centroid", "bbox", peak, "intensity_mean")
    )
    columns = ("num_pixels", "centroid-0", "centroid-1", *(f"bbox-{n}" for n in range(4)), peak)
    return np.stack([found[name].astype(np.float64) for name in (*columns, "intensity_mean")], 1)
