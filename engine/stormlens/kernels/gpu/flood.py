"""The watershed on a GPU, by relaxation: first when each pixel is reached, and then by which label.

A pixel's cost has the water's level in its high half, and the steps since it rose in the low. Costs
only fall and codes only rise, towards the one result that the rule allows, in any order of work.
A block works on its tile until nothing changes, and then wakes the tiles around it.
"""

import cupy
import numpy as np
from numba import cuda

from stormlens.kernels.flood import Layout, order_of, place_of, recoded
from stormlens.kernels.gpu.jit import (
    THREADS,
    blocks_for,
    gpu_function,
    gpu_kernel,
    launch,
    own_pixel_of,
    round_like_the_cpu,
)
from stormlens.kernels.jit import Array

TILE = 32
LINE = TILE * TILE // THREADS  # pixels that a thread walks in a row, and in a column
NEVER = 2**63 - 2**32
LAUNCHES_A_LOOK = 4  # the host must wait for the card to see whether it is done
SMALLEST_NORMAL_BITS = 1 << 23

State = tuple[Array, Array, Array]  # each place's least cost (NEVER if it is fixed), cost and code


def flood(images: Array, markers: Array, mask: Array, connectivity: int) -> Array:
    if images.dtype == np.float64:
        images = _ranked(images)
    layout, blocks = Layout.padding(images.shape), (blocks_for(images.size),)
    size = layout.size(len(images))
    state = (
        cupy.full(size, NEVER, np.int64),
        cupy.full(size, NEVER, np.int64),
        cupy.zeros(size, "i4"),
    )
    launch(_prepare, blocks, images, markers, mask, layout, state)
    tiles = len(images), blocks_for(images.shape[1], TILE), blocks_for(images.shape[2], TILE)
    for labelling in (False, True):
        due, latest, turn = cupy.zeros(tiles, np.int32), cupy.zeros(1, np.int32), 0
        while latest.tolist()[0] >= turn:
            for _ in range(LAUNCHES_A_LOOK):
                place = layout, layout.steps(connectivity), images.shape[1:]
                launch(_relax, (due.size,), state, *place, labelling, turn, due, latest)
                turn += 1
    labels: Array = cupy.empty(images.shape, np.int32)
    launch(_read_labels, blocks, state[2], layout, labels)
    return labels


def _ranked(images: Array) -> Array:
    """float32 in the same order."""
    known = images == images
    ranks = np.unique(np.where(known, images + 0.0, 0.0), return_inverse=True)[1]
    bits = (ranks.reshape(images.shape) + SMALLEST_NORMAL_BITS).astype(np.int32)
    return np.where(known, bits.view(np.float32), np.float32(np.nan))


@gpu_kernel
def _prepare(images: Array, markers: Array, mask: Array, layout: Layout, state: State) -> None:
    round_like_the_cpu()
    (floors, costs, codes), (image, row, column) = state, own_pixel_of(images)
    if image < len(images):
        value, marker = images[image, row, column], markers[image, row, column]
        if value == value and (not mask.size or mask[image, row, column]):
            place, floor = place_of(layout, image, row, column), np.int64(order_of(value)) << 32
            if marker:
                costs[place], codes[place] = floor, recoded(marker)
            else:
                floors[place] = floor


@gpu_kernel
def _relax(
    state: State,
    layout: Layout,
    steps: tuple[int, ...],
    shape: tuple[int, int],
    labelling: bool,
    turn: int,
    due: Array,
    latest: Array,
) -> None:
    tile, (_, down, across), lane = cuda.blockIdx.x, due.shape, cuda.threadIdx.x
    image, y, x = tile // across // down, tile // across % down, tile % across
    if not cuda.syncthreads_or(np.int32(due[image, y, x] >= turn)):  # others may be setting it
        return
    line, start, stirred = lane % TILE, lane // TILE * LINE, False
    while True:
        changed = False
        for move in range(4 * LINE):  # down, up, right and left
            along = start + (LINE - 1 - move % LINE if move // LINE % 2 else move % LINE)
            row = y * TILE + (along if move < 2 * LINE else line)
            column = x * TILE + (line if move < 2 * LINE else along)
            if row < shape[0] and column < shape[1]:
                changed |= _improve(state, steps, place_of(layout, image, row, column), labelling)
        if not cuda.syncthreads_or(np.int32(changed)):
            break
        stirred = True
    y, x = y + lane // 3 - 1, x + lane % 3 - 1
    if stirred and lane < 9 and lane != 4 and 0 <= y < down and 0 <= x < across:
        due[image, y, x] = latest[0] = turn + 1


@gpu_function
def _improve(state: State, steps: tuple[int, ...], place: int, labelling: bool) -> bool:
    """Two threads may meet at a pixel, and the worse value win. Another round then mends that."""
    floors, costs, codes = state
    if floors[place] == NEVER:
        return False
    best = NEVER
    for step in steps:
        best = min(best, costs[place + step])
    if not labelling:
        cost = max(floors[place], best + 1)
        if cost < costs[place]:
            costs[place] = cost
            return True
        return False
    code = before = codes[place]
    for step in steps:
        if costs[place + step] == best:
            code = max(code, codes[place + step])
    if code > before:
        codes[place] = code
    return code > before  # type: ignore[no-any-return]


@gpu_kernel
def _read_labels(codes: Array, layout: Layout, labels: Array) -> None:
    image, row, column = own_pixel_of(labels)
    if image < len(labels):
        labels[image, row, column] = recoded(codes[place_of(layout, image, row, column)])
