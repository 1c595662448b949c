"""How kernels are compiled.

No fast-math: a pixel must get the same bits in a vector loop as in its scalar remainder, or
results would depend on where a tile is cut, and NaN must keep meaning "missing".
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Real = Any  # float32 or float64, as the caller chooses
Function = TypeVar("Function", bound=Callable[..., Any])

# A bare Python literal would promote float32 arithmetic to float64.
ZERO = np.float32(0)
QUARTER = np.float32(0.25)
HALF = np.float32(0.5)
ONE = np.float32(1)
NAN = np.float32(np.nan)


def kernel(function: Function) -> Function:
    """A loop over arrays: compiled once per machine, and run without the GIL."""
    return numba.njit(nogil=True, cache=True, error_model="numpy")(function)


def scalar(function: Function) -> Function:
    """The arithmetic of one pixel, for any loop to call."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))
