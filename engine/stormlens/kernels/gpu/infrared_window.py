"""Infrared-window texture with a thread a pixel. Nearly all threads leave after one read."""

import math

import cupy
import numpy as np

from stormlens.kernels.geometry import Sines, sight_of
from stormlens.kernels.gpu.jit import gpu_kernel, launch_over, own_pixel, round_like_the_cpu
from stormlens.kernels.infrared_window import (
    NOTHING,
    PASSES,
    TOP,
    UNDECIDED,
    Limits,
    anvil_test,
    is_beside_gap,
    limit_at,
    local_frame,
    mark_top,
    next_state,
    warmest_in_top,
)
from stormlens.kernels.jit import Array


def detect_tops(kelvin: Array, centres: Sines, limits: Limits) -> Array:
    detected: Array = cupy.empty(kelvin.shape, np.int8)
    state = cupy.empty(kelvin.shape, np.uint8)
    launch_over(_find_candidates, kelvin, centres, limits, state, detected)
    for rival in PASSES:
        launch_over(_compete, kelvin, centres, state, rival)
    launch_over(_mark_tops, kelvin, centres, limits, state, detected)
    return detected


@gpu_kernel
def _find_candidates(
    kelvin: Array, centres: Sines, limits: Limits, state: Array, detected: Array
) -> None:
    round_like_the_cpu()
    here = scene, row, column = own_pixel()
    if column >= kelvin.shape[2]:
        return
    limit = limit_at(limits, scene, row, column)
    first, mark = NOTHING, -1 if math.isnan(kelvin[here] + limit) else 0
    if kelvin[here] < warmest_in_top(limit):
        frame = local_frame(sight_of(centres, scene, row, column))
        if kelvin[here] <= limit:
            first, mark = anvil_test(kelvin[scene], row, column, frame, limit)
        if is_beside_gap(kelvin[scene], row, column, frame):
            mark = -1
    state[here], detected[here] = first, mark


@gpu_kernel
def _compete(kelvin: Array, centres: Sines, state: Array, rival: int) -> None:
    round_like_the_cpu()
    here = scene, row, column = own_pixel()
    if column < kelvin.shape[2] and state[here] == UNDECIDED:
        frame = local_frame(sight_of(centres, scene, row, column))
        state[here] = next_state(kelvin[scene], state[scene], row, column, frame, rival)


@gpu_kernel
def _mark_tops(
    kelvin: Array, centres: Sines, limits: Limits, state: Array, detected: Array
) -> None:
    round_like_the_cpu()
    here = scene, row, column = own_pixel()
    if column < kelvin.shape[2] and state[here] == TOP:
        frame = local_frame(sight_of(centres, scene, row, column))
        limit = limit_at(limits, scene, row, column)
        mark_top(kelvin[scene], detected[scene], row, column, frame, limit)
