"""The stand-in's pinned memory."""

import numpy as np


def empty_pinned(shape, dtype=float):
    return np.full(shape, 123).astype(dtype)
