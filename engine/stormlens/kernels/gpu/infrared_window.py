"""Infrared-window texture with a thread a pixel. Nearly all threads leave after one read."""

import math

import cupy
import numpy as np

from stormlens.kernels.geometry import Sines, sight_of
from stormlens.kernels.gpu.jit import gpu_kernel, launch_over, own_pixel, round_like_the_cpu
from stormlens.kernels.infrared_window import (
    CANDIDATE_K,
    NOTHING,
    PASSES,
    TOP,
    UNDECIDED,
    WARMEST_IN_TOP_K,
    anvil_test,
    is_beside_gap,
    local_frame,
    mark_top,
    next_state,
)
from stormlens.kernels.jit import Array


def detect_tops(kelvin: Array, centres: Sines) -> Array:
    detected: Array = cupy.empty(kelvin.shape, np.int8)
    state = cupy.empty(kelvin.shape, np.uint8)
    launch_over(_find_candidates, kelvin, centres, state, detected)
    for rival in PASSES:
        launch_over(_compete, kelvin, centres, state, rival)
    launch_over(_mark_tops, kelvin, centres, state, detected)
    return detected


@gpu_kernel
def _find_candidates(kelvin: Array, centres: Sines, state: Array, detected: Array) -> None:
    round_like_the_cpu()
    here = scene, row, column = own_pixel()
    if column >= kelvin.shape[2]:
        return
    first, mark = NOTHING, -1 if math.isnan(kelvin[here]) else 0
    if kelvin[here] < WARMEST_IN_TOP_K:
        frame = local_frame(sight_of(centres, scene, row, column))
        if kelvin[here] <= CANDIDATE_K:
            first, mark = anvil_test(kelvin[scene], row, column, frame)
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
def _mark_tops(kelvin: Array, centres: Sines, state: Array, detected: Array) -> None:
    round_like_the_cpu()
    here = scene, row, column = own_pixel()
    if column < kelvin.shape[2] and state[here] == TOP:
        frame = local_frame(sight_of(centres, scene, row, column))
        mark_top(kelvin[scene], detected[scene], row, column, frame)
