"""With this folder on PYTHONPATH, every process simulates two cards, Dask's workers too."""

import inspect
import os
import sys
import threading
import warnings

os.environ.update(NUMBA_ENABLE_CUDASIM="1", DASK_CUDA_TEST_DISABLE_DEVICE_SPECIFIC="1")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0,1")

import cupy
import numpy as np
from numba import cuda
from numba.cuda.simulator import kernel as simulator
from numba.cuda.simulator.kernelapi import FakeCUDAShared

from stormlens.kernels.jit import map_arrays

simulated_jit, configure = cuda.jit, simulator.FakeCUDAKernel.__getitem__


def jit(**options):
    """The simulator lacks the options that only concern a compiler."""
    known = inspect.signature(simulated_jit).parameters
    return simulated_jit(**{name: value for name, value in options.items() if name in known})


def on_card(array):
    assert isinstance(array, cupy.ndarray), "a kernel was given a host array"
    return array._values


def queue_launch(kernel, configuration):
    *size, stream = configuration

    def launch(*arguments):
        values = map_arrays(on_card, arguments)

        def run():
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of NaN
                configure(kernel, size)(*values)

        stream._queue.append(run)

    return launch


class Block:
    """A block's threads take turns, each up to its next barrier.

    The simulator's own manager spins, and lets two threads allocate one shared array twice.
    """

    def __init__(self, function, grid, size, debug):
        self._function, self._block_dim = function, size
        self.block_state = np.zeros(size, bool)

    def run(self, place, *arguments):
        done, waiting = threading.Lock(), []
        done.acquire()

        def work():
            try:
                self._function(*arguments)
            finally:
                pass_on()

        def pass_on():
            (waiting.pop() if waiting else done).release()

        def barrier():
            (turn := threading.Lock()).acquire()
            arrived.append(turn)
            pass_on()
            turn.acquire()

        arrived, threads = [], []
        for lane in np.ndindex(*self._block_dim):
            threads.append(simulator.BlockThread(work, self, place, lane, False))
            threads[-1].syncthreads = barrier
            threads[-1].start()
            done.acquire()
        while arrived:  # each round in the other direction, so that a missing barrier shows
            waiting, arrived = arrived, []
            pass_on()
            done.acquire()
        for thread in threads:
            thread.join()
            if thread.exception:
                raise thread.exception[0].with_traceback(thread.exception[1])


def shared_array(memory, shape, dtype):
    caller = sys._getframe(1)
    return memory._allocations.setdefault((caller.f_code, caller.f_lineno), np.empty(shape, dtype))


cuda.jit, cuda.external_stream = jit, cupy.cuda._streams.__getitem__
simulator.FakeCUDAKernel.__getitem__, simulator.BlockManager = queue_launch, Block
FakeCUDAShared.array = shared_array
