"""Calibration, sun angle, features, the model and the tally, fused into one kernel."""

import math
from typing import NamedTuple

import numpy as np
from numba import cuda

from stormlens.kernels import ebm
from stormlens.kernels.calibration import MISSING_COUNT
from stormlens.kernels.features import cool_contrast, masked, squared_differences
from stormlens.kernels.geometry import FINE, sight_of
from stormlens.kernels.gpu.ebm import probability_step_of
from stormlens.kernels.gpu.features import (
    shared_edge,
    sum_columns,
    to_grey,
    view_between,
    window_mean,
)
from stormlens.kernels.gpu.jit import (
    THREADS,
    blocks_for,
    gpu_function,
    gpu_kernel,
    launch,
    round_like_the_cpu,
)
from stormlens.kernels.gpu.tally import close_tally, open_tally
from stormlens.kernels.illumination import LIMB, OUTSIDE_BOX, sun_of
from stormlens.kernels.jit import NAN, Array, Index, Real
from stormlens.kernels.overshoot import Scan
from stormlens.kernels.tally import NOT_KNOWN, PLACES, tally_place

# Three threads of a block only serve their neighbours: one on the left, and two on the right.
COLUMNS, ROWS = THREADS - 3, 32


class Results(NamedTuple):
    """Pixels are flat. With room for the features, the model is not asked."""

    tally: Array
    features: Array
    detected: Array
    probability_steps: Array


def sweep(scan: Scan, model: ebm.Tables, highest_no: int, results: Results) -> None:
    scenes, height, width = scan.tile_shape
    blocks = blocks_for(width, COLUMNS), blocks_for(height, ROWS), scenes
    flat = scan._replace(
        infrared=scan.infrared.ravel(),
        visible=scan.visible.ravel().view(np.uint64),  # one load for a pixel's four counts of a row
        outside=scan.outside.ravel(),
        labels=scan.labels.ravel(),
    )
    launch(_sweep, blocks, flat, scan.infrared.shape[1:], model, highest_no, results)


@gpu_kernel
def _sweep(
    scan: Scan, shape: tuple[int, int], model: ebm.Tables, highest_no: int, results: Results
) -> None:
    """A thread walks down one column of 2 km pixels, so a warp's loads are contiguous.

    Each count is read once, and becomes a grey value in registers. What the 9x9 mean needs from
    above is carried along, and only sums and sun angles pass sideways, through shared memory.
    A step takes in the band of 0.5 km rows `ahead`, and finishes the pixel before it.
    """
    round_like_the_cpu()
    of_block = cuda.shared.array(PLACES, np.int32)
    corners = cuda.shared.array((3, THREADS), np.float32)
    sums = cuda.shared.array((FINE, THREADS), np.float32)
    first_bands = cuda.shared.array((FINE, FINE, THREADS), np.float32)
    words = cuda.local.array(FINE, np.uint64)
    band = cuda.local.array((FINE, FINE), np.float32)
    carried = cuda.local.array((2, FINE), np.float32)
    # Numba computes in 64 bits and allows for negative indexes; the casts spare both.
    height, width = np.int32(shape[0]), shape[1]
    top, bottom, left, right = scan.tile
    scene, lane = np.uint32(cuda.blockIdx.z), cuda.threadIdx.x
    leftmost, first = left + cuda.blockIdx.x * COLUMNS - 1, top + cuda.blockIdx.y * ROWS
    corner = np.uint32(min(max(leftmost + lane, 0), width))
    column = min(np.int64(corner), width - 1)
    has_pixels = 1 <= lane <= COLUMNS and leftmost + lane < right
    sun, kelvins = sun_of(scan.light, scene), scan.tables.kelvin[scan.tables.of_scene[scene]]
    gain, bias = scan.visible_calibration[scene, 0], scan.visible_calibration[scene, 1]
    band[:], carried[:] = NAN, NAN
    upper, code, differences = ((NAN, NAN, NAN), (NAN, NAN, NAN)), LIMB, NAN
    open_tally(of_block)

    start, stop = np.int32(max(first - 2, -1)), np.int32(min(first + ROWS, bottom) + 1)
    ahead, line = start, np.int64(scene) * height + start
    word, in_window = FINE * line * width + column, (line - 1) * width + column
    in_tile = (np.int64(scene) * (bottom - top) + start - 1 - top) * (right - left) + column - left
    while ahead < stop:
        # All loads come first, and travel while the sun is worked out.
        is_band = start < ahead < height and scan.visible.size > 0
        if is_band:
            for row in range(FINE):
                words[row] = scan.visible[np.uint64(word + row * width)]
        count, label, is_pixel = MISSING_COUNT, NOT_KNOWN, has_pixels and ahead > np.int32(first)
        if is_pixel:
            count = scan.infrared[np.uint64(in_window)]
            label = scan.labels[np.uint64(in_tile)] if scan.labels.size else NOT_KNOWN
            code = OUTSIDE_BOX if scan.outside.size and scan.outside[np.uint64(in_tile)] else code
        edge = np.uint32(min(np.int32(ahead + 1), height))
        lower = shared_edge(sight_of(scan.light.edges, scene, edge, corner), sun, corners)
        if is_band:
            to_grey(words, gain, bias, upper, lower, band)
        sum_columns(band, ahead, height, carried, first_bands, sums)
        cuda.syncthreads()
        if is_pixel:
            kelvin, brightness = kelvins[count], window_mean(sums, column, leftmost, width)
            features = masked(code, brightness, cool_contrast(differences, kelvin), kelvin)
            said = _put_out(features, model, highest_no, results, np.uint64(in_tile))
            cuda.atomic.add(of_block, tally_place(said, code, label), 1)
        upper, code = lower, view_between(upper, lower, scan.light.min_sun_cosine)
        differences = squared_differences(band, 0)
        ahead, in_tile = np.int32(ahead + 1), in_tile + right - left
        word, in_window = word + FINE * width, in_window + width
    close_tally(of_block, results.tally[scene])


@gpu_function
def _put_out(
    features: tuple[Real, Real, Real],
    model: ebm.Tables,
    highest_no: int,
    results: Results,
    pixel: Index,
) -> Real:
    if results.features.size:
        for feature in range(len(features)):
            results.features[feature, pixel] = features[feature]
        return NOT_KNOWN if math.isnan(features[0] + features[1]) else np.int8(0)
    step = results.probability_steps[pixel] = probability_step_of(features, model)
    said = results.detected[pixel] = ebm.decision(step, highest_no)
    return said
