"""Contingency counts of CuPy arrays."""

import cupy
import numpy as np
from numba import cuda

from stormlens.kernels.counts import VERDICTS, verdicts
from stormlens.kernels.gpu.jit import THREADS, blocks_for, gpu_kernel, launch
from stormlens.kernels.gpu.tally import close_tally, open_tally
from stormlens.kernels.jit import Array

BLOCK = 128 * THREADS


def count_pairs(forecast: Array, observed: Array) -> Array:
    with cupy.cuda.Device(forecast.device):  # these arrays are a user's, on any card
        totals: Array = cupy.zeros((1, VERDICTS), np.int64)
        launch(_count_pairs, (blocks_for(forecast.size, BLOCK),), forecast, observed, totals)
    return totals.ravel()


@gpu_kernel
def _count_pairs(forecast: Array, observed: Array, totals: Array) -> None:
    """Sums gather in registers and then in the block, as all blocks queue for the same totals."""
    of_block = cuda.shared.array(VERDICTS, np.int32)
    own = cuda.local.array(VERDICTS, np.int32)
    lane, start = cuda.threadIdx.x, cuda.blockIdx.x * BLOCK
    own[:] = 0
    open_tally(of_block)
    for pixel in range(start + lane, min(start + BLOCK, forecast.size), THREADS):
        found = verdicts(forecast[pixel], observed[pixel])
        for place in range(VERDICTS):
            own[place] += found[place]
    for place in range(VERDICTS):
        cuda.atomic.add(of_block, place, own[place])
    close_tally(of_block, totals)
