"""The tally on a GPU. A block counts in shared memory, and adds to its scene's row once."""

import cupy
import numpy as np
from numba import cuda

from stormlens.kernels.gpu.jit import THREADS, blocks_for, gpu_function, gpu_kernel, launch
from stormlens.kernels.illumination import IN_VIEW
from stormlens.kernels.jit import Array
from stormlens.kernels.tally import LABELS, NOT_KNOWN, OUTCOMES, PLACES, tally_place

BLOCK = 32 * THREADS


def blank_tally(scenes: int) -> Array:
    totals: Array = cupy.zeros((scenes, OUTCOMES, LABELS), np.int64)
    return totals


@gpu_function
def open_tally(of_block: Array) -> None:
    if cuda.threadIdx.x < len(of_block):
        of_block[cuda.threadIdx.x] = 0
    cuda.syncthreads()


@gpu_function
def close_tally(of_block: Array, totals: Array) -> None:
    """Adds the block's flat counts to a table of them."""
    cuda.syncthreads()
    place, columns = cuda.threadIdx.x, totals.shape[1]
    if place < len(of_block) and of_block[place]:
        cuda.atomic.add(totals, (place // columns, place % columns), of_block[place])


def tally(detected: Array, codes: Array, labels: Array) -> Array:
    totals, size = blank_tally(len(detected)), detected.size // len(detected)
    flat = (pixels.ravel() for pixels in (detected, codes, labels))
    launch(_tally, (blocks_for(size, BLOCK), len(detected)), size, *flat, totals)
    return totals


@gpu_kernel
def _tally(size: int, detected: Array, codes: Array, labels: Array, totals: Array) -> None:
    of_block = cuda.shared.array(PLACES, np.int32)
    open_tally(of_block)
    scene = cuda.blockIdx.y
    start = scene * size + cuda.blockIdx.x * BLOCK
    for pixel in range(start + cuda.threadIdx.x, min(start + BLOCK, (scene + 1) * size), THREADS):
        code = codes[pixel] if codes.size else IN_VIEW
        label = labels[pixel] if labels.size else NOT_KNOWN
        cuda.atomic.add(of_block, tally_place(detected[pixel], code, label), 1)
    close_tally(of_block, totals[scene])
