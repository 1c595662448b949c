"""The infrared features, both parts of a model and the tally, fused into one kernel."""

import math
from typing import NamedTuple

import cupy
import numpy as np
from numba import cuda

from stormlens.kernels import ebm
from stormlens.kernels import infrared_features as infrared
from stormlens.kernels.gpu.ebm import probability_step_of
from stormlens.kernels.gpu.jit import (
    THREADS,
    blocks_for,
    gpu_function,
    gpu_kernel,
    launch,
    round_like_the_cpu,
)
from stormlens.kernels.gpu.overshoot import find_features, no_model, viewed_temperature
from stormlens.kernels.gpu.tally import blank_tally, close_tally, open_tally
from stormlens.kernels.illumination import IN_VIEW, LIMB, LOW_SUN, OUTSIDE_BOX
from stormlens.kernels.infrared_features import (
    ACROSS,
    DOWN,
    INFRARED_FEATURES,
    MEAN,
    REACH,
    SIDE,
    VARIANCE,
    clamped,
)
from stormlens.kernels.jit import NAN, ZERO, Array, Real
from stormlens.kernels.overshoot import Detections, Features, Scan
from stormlens.kernels.parts import BY_DAY, BY_NIGHT, OF_CHANNEL_2, Part
from stormlens.kernels.tally import NOT_KNOWN, PLACES, tally_place

COLUMNS = THREADS - 2 * REACH  # the other threads of a block only sum up columns
SUMS = len(infrared.SUMS)


class Seen(NamedTuple):
    """The first two are of the window, and the others of the tile."""

    kelvin: Array
    codes: Array
    paper: tuple[Array, ...]
    outside: Array
    labels: Array


class Results(NamedTuple):
    """With room for the features, the model is not asked."""

    tally: Array
    detected: Array
    probability_steps: Array
    decided_by: Array
    features: Array


def find_extended_features(scan: Scan) -> Features:
    results, unasked = _results(scan, features=True), Part(no_model(), 0)
    paper = _run(scan, unasked, unasked, False, results)
    return Features(results.tally, (*paper, *results.features))


def detect_by_parts(scan: Scan, day: Part, night: Part | None) -> Detections:
    results = _results(scan, features=False)
    _run(scan, day, night or Part(no_model(), 0), night is not None, results)
    return Detections(*results[:-1])


def _results(scan: Scan, features: bool) -> Results:
    shapes = scan.tile_shape, (0, 0, 0)
    of_features, of_model = shapes if features else shapes[::-1]
    return Results(
        blank_tally(len(scan.infrared)),
        cupy.empty(of_model, np.int8),
        cupy.empty(of_model, np.uint16),
        cupy.empty(of_model, np.int8),
        cupy.empty((len(INFRARED_FEATURES), *of_features), np.float32),
    )


def _run(
    scan: Scan, day: Part, night: Part, has_night: bool, results: Results
) -> tuple[Array, ...]:
    scenes, height, width = scan.tile_shape
    kelvin, codes = viewed_temperature(scan, hide_limb=False)
    seen = Seen(kelvin, codes, find_features(scan).values, scan.outside, scan.labels)
    blocks = blocks_for(width, COLUMNS), height, scenes
    launch(_judge, blocks, seen, scan.tile, day, night, has_night, results)
    return seen.paper


@gpu_kernel
def _judge(
    seen: Seen, tile: tuple[int, ...], day: Part, night: Part, has_night: bool, results: Results
) -> None:
    """A block has part of a row, and keeps the nine rows around it in shared memory."""
    round_like_the_cpu()
    of_block = cuda.shared.array(PLACES, np.int32)
    rows = cuda.shared.array((SIDE, THREADS), np.float32)
    sums = cuda.shared.array((SUMS, THREADS), np.float32)
    top, _, left, right = tile
    scene, row, lane = cuda.blockIdx.z, cuda.blockIdx.y, cuda.threadIdx.x
    column = cuda.blockIdx.x * COLUMNS + lane
    x = clamped(left + column - REACH, seen.kelvin.shape[2])
    for line in range(SIDE):
        y = clamped(top + row + line - REACH, seen.kelvin.shape[1])
        rows[line, lane] = seen.kelvin[scene, y, x]
    open_tally(of_block)
    mean = sums[MEAN, lane] = infrared.column_mean(rows, lane)
    sums[VARIANCE, lane] = infrared.column_variance(rows, lane, mean)
    sums[DOWN, lane] = infrared.pairs_down(rows, lane)
    sums[ACROSS, lane] = infrared.pairs_across(rows, min(lane, THREADS - 2))
    cuda.syncthreads()
    if lane < COLUMNS and left + column < right:
        here, code = (scene, row, column), seen.codes[scene, top + row, left + column]
        code = OUTSIDE_BOX if seen.outside.size and seen.outside[here] else code
        features = (
            seen.paper[0][here],
            seen.paper[1][here],
            seen.paper[2][here],
            infrared.anvil_minus_pixel(rows, lane),
            infrared.texture_3(rows, lane),
            infrared.texture_9(sums, lane),
            infrared.contrast_3(rows, lane),
            infrared.contrast_9(sums, lane),
        )
        dark = has_night and code == LOW_SUN
        if results.features.size:
            said = _put_out_features(features, code, results.features, here)
        else:
            said = _put_out_decision(features, day, night, dark, results, here)
        label = seen.labels[here] if seen.labels.size else NOT_KNOWN
        cuda.atomic.add(of_block, tally_place(said, IN_VIEW if dark else code, label), 1)
    close_tally(of_block, results.tally[scene])


@gpu_function
def _put_out_features(
    features: tuple[Real, ...], code: Real, planes: Array, here: tuple[int, int, int]
) -> Real:
    total, first = ZERO, len(features) - len(INFRARED_FEATURES)
    for feature in range(len(features)):
        total += features[feature]
    for plane in range(len(INFRARED_FEATURES)):
        planes[plane][here] = NAN if code >= LIMB else features[first + plane]
    return NOT_KNOWN if math.isnan(total) else np.int8(0)


@gpu_function
def _put_out_decision(
    features: tuple[Real, ...],
    day: Part,
    night: Part,
    dark: bool,
    results: Results,
    here: tuple[int, int, int],
) -> Real:
    if dark:
        step = probability_step_of(features[OF_CHANNEL_2:], night.tables)
    else:
        step = probability_step_of(features, day.tables)
    said = ebm.decision(step, night.highest_no if dark else day.highest_no)
    results.detected[here], results.probability_steps[here] = said, step
    results.decided_by[here] = NOT_KNOWN if said < 0 else BY_NIGHT if dark else BY_DAY
    return said
