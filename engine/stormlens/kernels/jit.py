"""How kernels are compiled.

No fast-math: a pixel must get the same bits in a vector loop as in its scalar remainder, or
results would depend on where a tile is cut, and NaN must keep meaning "missing".
"""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Real = Any  # float32 or float64, as the caller chooses
Function = TypeVar("Function", bound=Callable[..., Any])

SOURCE_DIGEST = zlib.crc32(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
)

# A bare Python literal would promote float32 arithmetic to float64.
ZERO = np.float32(0)
QUARTER = np.float32(0.25)
HALF = np.float32(0.5)
ONE = np.float32(1)
NAN = np.float32(np.nan)


def kernel(function: Function) -> Function:
    """A loop over arrays: compiled once per machine, and run without the GIL."""
    # Numba's cache watches only the kernel's own file, and would miss a change in what it calls.
    function.__qualname__ += f"_{SOURCE_DIGEST:08x}"
    compiled: Any = numba.njit(nogil=True, cache=True, error_model="numpy")(function)
    return cast(Function, compiled)


def inner_loop(function: Function) -> Function:
    """A kernel's loop along one row. It may not allocate, which spares its views their counting."""
    registered: Function = register_jitable(error_model="numpy", _nrt=False)(function)
    return registered


def scalar(function: Function) -> Function:
    """The arithmetic of one pixel, for any loop to call."""
    registered: Function = register_jitable(error_model="numpy", forceinline=True)(function)
    return registered
