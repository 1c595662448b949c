"""With this folder on PYTHONPATH, every process simulates two cards, Dask's workers too."""

import inspect
import os
import sys
import warnings

os.environ.update(NUMBA_ENABLE_CUDASIM="1", DASK_CUDA_TEST_DISABLE_DEVICE_SPECIFIC="1")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0,1")

import cupy
from numba import cuda
from numba.cuda.simulator.kernel import FakeCUDAKernel

from stormlens.kernels.jit import map_arrays

simulated_jit, configure = cuda.jit, FakeCUDAKernel.__getitem__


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


cuda.jit, cuda.external_stream = jit, cupy.cuda._streams.__getitem__
FakeCUDAKernel.__getitem__ = queue_launch
sys.setswitchinterval(1e-4)  # the simulator spins while its threads wait for the GIL
