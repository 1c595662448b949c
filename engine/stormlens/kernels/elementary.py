"""Elementary functions that vectorise, and give the same bits on a CPU and a GPU."""

import math
from typing import Any

import numpy as np
from numba.extending import overload

from stormlens.kernels.jit import ONE, QUARTER, Real, scalar

MANTISSA_BITS = 23
ROOT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
LN_2 = np.float32(math.log(2))
ATANH = tuple(np.float32(2 / power) for power in (1, 3, 5, 7, 9))
PADE = tuple(np.float32(1 / divisor) for divisor in (2, 28 / 3, 84, 1680))
SATURATED_LOGIT = np.float32(14)


def root(value: Real) -> Real:
    """Keeps the type, and is NaN below zero. numba-cuda lacks NumPy's, and Python's raises."""
    return np.sqrt(value)


def floor(value: Real) -> Real:
    """Keeps the type, and NaN. Numba's targets spell it differently."""
    return np.floor(value)


def add_square(total: Real, value: Real) -> Real:
    """For whole numbers that float32 holds exactly, so that a GPU may fuse the two steps."""
    return total + value * value


@overload(add_square, target="cpu", strict=False)
def _add_square_on_cpu(total: Any, value: Any) -> Any:
    return add_square


@overload(root, target="generic", strict=False)
def _compiled_root(value: Any) -> Any:
    return lambda value: math.sqrt(value)


@overload(floor, target="cpu", strict=False)
def _floor_on_cpu(value: Any) -> Any:
    return floor


@scalar
def log(value: Real) -> Real:
    """Of a positive, finite, normal number; within 3e-7, relative."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - ROOT_HALF_BITS) >> MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << MANTISSA_BITS)).view(np.float32)
    z = (mantissa - ONE) / (mantissa + ONE)
    z2 = z * z
    series = ATANH[0] + z2 * (ATANH[1] + z2 * (ATANH[2] + z2 * (ATANH[3] + z2 * ATANH[4])))
    return np.float32(exponent) * LN_2 + z * series


@scalar
def logistic(logit: Real) -> Real:
    """Within 1e-6, absolute. exp(x / 4) is the ratio of two polynomials (Pade, order 4)."""
    logit = -SATURATED_LOGIT if logit < -SATURATED_LOGIT else logit
    x = (SATURATED_LOGIT if logit > SATURATED_LOGIT else logit) * QUARTER
    x2 = x * x
    even, odd = ONE + x2 * (PADE[1] + x2 * PADE[3]), x * (PADE[0] + x2 * PADE[2])
    up, down = (even + odd) * (even + odd), (even - odd) * (even - odd)
    return up * up / (up * up + down * down)
