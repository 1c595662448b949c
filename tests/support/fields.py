"""Synthetic inputs for the texture and watershed kernels, which need only NumPy and Numba."""

import numpy as np

from stormlens.kernels.cells import Rule, gaussian
from stormlens.kernels.cooccurrence import Plan

FOUR_ANGLES = ((0, 1), (1, 1), (1, 0), (1, -1))


def texture_plan(window=(7, 7), stride=(1, 1), offsets=FOUR_ANGLES, levels=32, symmetric=True):
    """For all nine features."""
    return Plan(window, stride, np.array(offsets), levels, symmetric, np.arange(9), 2**10 - 1)


def cell_rule(sigma=1.0, sign=1, limit=0.5, distance=2, prominence=0, connectivity=1):
    sign, limit, prominence = np.float32([sign, limit, prominence])
    return Rule(gaussian(sigma), sign, limit, distance, prominence, connectivity)


def hills(shape, seed=0, width=2.0, steps=None, gaps=0.0, dtype=np.float32):
    """Smooth noise of unit variance; with `steps`, rounded to so many a unit."""
    random = np.random.default_rng(seed)
    down, across = np.fft.fftfreq(shape[-2])[:, None], np.fft.fftfreq(shape[-1])
    blur = np.exp(-2 * (np.pi * width) ** 2 * (down**2 + across**2))
    field = np.fft.ifft2(np.fft.fft2(random.standard_normal(shape)) * blur).real
    field /= field.std() or 1
    field = np.rint(field * steps) / steps if steps else field
    return np.where(random.random(shape) < gaps, np.nan, field).astype(dtype)


def scattered_markers(shape, share, seed=0):
    """Their labels repeat, and are in no order."""
    random = np.random.default_rng([seed, 1])
    return (random.integers(1, 50, shape) * (random.random(shape) < share)).astype(np.int32)
