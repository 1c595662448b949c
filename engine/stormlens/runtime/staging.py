"""Arrays to this process's card and back, for many reader threads at once.

A thread decodes into pinned memory, takes a lane, and sleeps until its results are back. Each lane
is a stream, so one thread's copies overlap another's kernels while the rest decode.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from queue import LifoQueue
from typing import Any

import cupy
import cupyx

from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array, map_arrays

LANES = 4  # only a lane holds device memory, so this bounds it
# Plain allocations, kept for reuse. CuPy's default may have been swapped: importing cuDF does so.
MEMORY = cupy.cuda.MemoryPool()

_free_lanes: LifoQueue[int] = LifoQueue()
for _number in range(LANES):
    _free_lanes.put(_number)


def pinned(shape: tuple[int, ...], dtype: Any) -> Array:
    """Memory that the card can copy to and from with no help from the host."""
    try:
        array: Array = cupyx.empty_pinned(shape, dtype)
    except cupy.cuda.runtime.CUDARuntimeError as error:
        raise StormlensError(
            f"The host cannot pin more memory ({error}). Lower --workers or --tile-size."
        ) from None
    return array


def run_on_card(function: Callable[..., Any], *arguments: Any) -> Any:
    with _naming_failure(), _lane():
        on_card = function(*map_arrays(_upload, arguments))
        result = map_arrays(_download, on_card)
        del on_card  # so that the lane's next task finds its memory free
    return result


def _upload(array: Array) -> Any:
    return cupy.asarray(array, order="C")


def _download(array: Any) -> Any:
    return array.get(out=pinned(array.shape, array.dtype), blocking=False)


@contextmanager
def _lane() -> Iterator[None]:
    """All that was queued inside the block has finished when it ends."""
    number = _free_lanes.get()
    try:
        stream, done = _stream_of(number)
        try:
            with stream, cupy.cuda.using_allocator(MEMORY.malloc):
                yield
        finally:
            done.record(stream)
            done.synchronize()
    finally:
        _free_lanes.put(number)


@cache
def _stream_of(lane: int) -> tuple[Any, Any]:
    """Waiting for a stream would spin on a core that could decode; a blocking event sleeps."""
    return cupy.cuda.Stream(non_blocking=True), cupy.cuda.Event(block=True, disable_timing=True)


@contextmanager
def _naming_failure() -> Iterator[None]:
    """The libraries' own errors could not even be unpickled by a client that lacks them."""
    try:
        yield
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise StormlensError(
            f"The GPU has too little free memory: {error} Free some, or lower --tile-size."
        ) from None
    except Exception as error:
        if not type(error).__module__.startswith(("cupy", "cuda.", "numba.cuda")):
            raise
        raise StormlensError(f"The GPU failed: {error}. Check it with nvidia-smi.") from None
