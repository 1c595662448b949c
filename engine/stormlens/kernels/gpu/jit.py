"""How GPU kernels are compiled and launched."""

import math
import threading
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cupy
import numpy as np
from numba import cuda
from numba.cuda import extending, types

from stormlens.kernels.elementary import add_square, floor
from stormlens.kernels.jit import Array, cached

THREADS = 128  # of every block
MOST_REGISTERS = 96  # of a thread, so that five blocks fit a multiprocessor
Kernel = Any
_LAUNCHING = threading.Lock()  # numba-cuda fails when two threads load one kernel

vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 looks it up, and NumPy 2.5 has none
# A small job has few blocks, and there is nothing that its user could do about that.
warnings.filterwarnings("ignore", r".*Grid size \d+ will likely result in GPU under-utilization")


def gpu_kernel(function: Callable[..., None]) -> Kernel:
    """Link-time optimisation would undo `round_like_the_cpu`."""
    return cached(cuda.jit, function, lto=False, max_registers=MOST_REGISTERS)


def gpu_function[Function: Callable[..., Any]](function: Function) -> Function:
    """A part of a kernel that speaks of its thread or block."""
    compiled: Function = cuda.jit(device=True, forceinline=True)(function)
    return compiled


def launch(kernel: Kernel, blocks: tuple[int, ...], *arguments: Any) -> None:
    """Queue a kernel on CuPy's current stream, which owns the arrays, and return at once."""
    if all(blocks):
        pointer = cupy.cuda.get_current_stream().ptr or cupy.cuda.runtime.streamLegacy
        with _LAUNCHING:
            kernel[blocks, THREADS, _stream(cupy.cuda.get_device_id(), pointer)](*arguments)


def launch_over(kernel: Kernel, pixels: Array, *arguments: Any) -> None:
    """A thread for each of the (scene, y, x) pixels, and some beyond the end of each row."""
    scenes, height, width = pixels.shape
    launch(kernel, (blocks_for(width), height, scenes), pixels, *arguments)


@gpu_function
def own_pixel() -> tuple[int, int, int]:
    column, row, scene = cuda.grid(3)
    return scene, row, column


@gpu_function
def own_pixel_of(images: Array) -> tuple[int, int, int]:
    """In a launch of one dimension, which no shape can overflow. The image may be past the last."""
    line, column = cuda.grid(1) // images.shape[2], cuda.grid(1) % images.shape[2]
    return line // images.shape[1], line % images.shape[1], column


@lru_cache(maxsize=64)
def _stream(device: int, pointer: int) -> Any:
    """Numba remembers a launch's configuration by its stream object."""
    return cuda.external_stream(pointer)


def blocks_for(size: int, each: int = THREADS) -> int:
    return -(-size // each)


def round_like_the_cpu() -> None:
    """Called in a kernel, this keeps a product and a sum from being fused into one rounding.

    One bit can change a grey level or a model's bin, and then a store would depend on its device.
    """


@extending.type_callable(round_like_the_cpu)  # type: ignore[untyped-decorator]
def _type_rounding(context: Any) -> Any:
    return lambda: types.none


@extending.lower_builtin(round_like_the_cpu)  # type: ignore[untyped-decorator]
def _lower_rounding(context: Any, *_: Any) -> Any:
    context.active_code_library._nvvm_options["fma"] = False  # cuda.jit has no such keyword
    return context.get_dummy_value()


@extending.overload(floor, target="cuda", strict=False)  # type: ignore[untyped-decorator]
def _floor_on_gpu(value: Any) -> Any:
    return lambda value: math.floor(value)


@extending.overload(add_square, target="cuda", strict=False)  # type: ignore[untyped-decorator]
def _add_square_on_gpu(total: Any, value: Any) -> Any:
    return lambda total, value: cuda.fma(value, value, total)
