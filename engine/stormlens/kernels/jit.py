"""How kernels are compiled.

No fast-math: a pixel must get the same bits in a vector loop as in its scalar remainder, or
results would depend on where a tile is cut, and NaN must keep meaning "missing".
"""

import logging
import zlib
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Empty = Callable[[tuple[int, ...], Any], Array]  # such as np.empty
Real = Any  # float32 or float64, as the caller chooses
Index = Any  # of any width; an unsigned one spares Numba a test for counting from the end

SOURCE_DIGEST = zlib.crc32(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))
)

# A bare Python literal would promote float32 arithmetic to float64.
ZERO = np.float32(0)
QUARTER = np.float32(0.25)
HALF = np.float32(0.5)
ONE = np.float32(1)
NAN = np.float32(np.nan)


class _SaysOnce(event.Listener):
    """Compiling would otherwise be a silent wait."""

    said = False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            logging.getLogger(__name__).info("compiling kernels for this machine")

    def on_end(self, _: Any) -> None: ...


event.register("numba:compile", _SaysOnce())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A loop over arrays: compiled once per machine, and run without the GIL."""
    return cast(Function, cached(numba.njit, function, nogil=True, error_model="numpy"))


def cached(jit: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    # Numba's cache watches only a kernel's own file, and would miss a change in what it calls.
    function.__qualname__ += f"_{SOURCE_DIGEST:08x}"
    try:
        return jit(cache=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written to
        return jit(**options)(function)


def inner_loop[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel's loop along one row. It may not allocate, which spares its views their counting."""
    registered: Function = register_jitable(error_model="numpy", _nrt=False)(function)
    return registered


def inlined_loop[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inner_loop`, but compiled into each caller, with that caller's constants."""
    options = {"error_model": "numpy", "_nrt": False, "forceinline": True}
    registered: Function = register_jitable(**options)(function)
    return registered


def scalar[Function: Callable[..., Any]](function: Function) -> Function:
    """The arithmetic of one pixel, for any loop to call, on the CPU or the GPU."""
    registered: Function = register_jitable(error_model="numpy", forceinline=True)(function)
    return registered


@intrinsic
def _prefetch(_: Any, array: Any, place: Any) -> Any:
    """Ask the processor for an element that will soon be needed. It may lie outside the array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        for_reading, keep, of_data = (cgutils.int32_t(number) for number in (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, for_reading, keep, of_data])

    return numba.void(array, place), generate


prefetch: Any = _prefetch


def also_on_gpu[Function: Callable[..., Any]](function: Function) -> Function:
    """If the first array is on a card, call this function's namesake under `kernels.gpu`."""
    home = function.__module__.replace(".kernels.", ".kernels.gpu.")

    @wraps(function)
    def by_array_type(*arguments: Any) -> Any:
        path = getattr(import_module(home), function.__name__) if on_gpu(arguments) else function
        return path(*arguments)

    return cast(Function, by_array_type)


def on_gpu(values: Any) -> bool:
    """Whether an array, or the first in a tuple, is CuPy's."""
    if isinstance(values, tuple) and values:
        return on_gpu(values[0])
    return type(values).__module__ == "cupy"


def map_arrays(move: Callable[[Array], Any], values: Any) -> Any:
    """The values with each array moved, also inside tuples."""
    if isinstance(values, tuple):
        return getattr(values, "_make", tuple)(map_arrays(move, value) for value in values)
    return move(values) if isinstance(values, np.ndarray) or on_gpu(values) else values
