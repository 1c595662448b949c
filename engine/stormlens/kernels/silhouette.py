"""The sums behind a silhouette, in array operations that NumPy and CuPy both have."""

from collections.abc import Iterable

import numpy as np

from stormlens.kernels.jit import Array


def lifted(vectors: Array) -> tuple[Array, Array]:
    """Two matrices whose rows' products are squared distances. Centring keeps those precise."""
    centred = vectors - vectors.mean(axis=0)
    squares = (centred * centred).sum(axis=1, keepdims=True)
    ones = squares * 0 + 1
    return np.hstack([centred, squares, ones]), np.hstack([-2 * centred, ones, squares])


def distance_sums(
    left: Array, right: Array, shares: Array, tops: Iterable[int], side: int
) -> Array:
    """What the blocks from these rows to the right, and their mirror images, add to D @ shares."""
    sums, spans = np.zeros_like(shares), []
    for start in range(0, len(shares), side):  # rows in the order of their labels use few columns
        used = np.flatnonzero((shares[start : start + side].sum(axis=0) > 0).tolist())
        spans.append(slice(used[0], used[-1] + 1))
    for top in tops:
        rows = slice(top, top + side)
        for start in range(top, len(shares), side):
            columns = slice(start, start + side)
            block = left[rows] @ right[columns].T
            np.sqrt(np.abs(block, out=block), out=block)
            down, across = spans[top // side], spans[start // side]
            if start == top:
                block.ravel()[:: len(block) + 1] = 0
            else:
                sums[columns, down] += block.T @ shares[rows, down]
            sums[rows, across] += block @ shares[columns, across]
    return sums


def mean_silhouette(sums: Array, shares: Array) -> float:
    others = shares.sum(axis=0) - shares
    alone = others <= 0
    mean = np.where(alone, np.inf, sums / np.where(alone, 1, others))
    nearest = mean.min(axis=1, keepdims=True)
    is_nearest = mean == nearest
    second = np.where(is_nearest, np.inf, mean).min(axis=1, keepdims=True)
    rival = np.where(is_nearest & (is_nearest.sum(axis=1, keepdims=True) == 1), second, nearest)
    larger = np.maximum(mean, rival)
    scored = (larger > 0) & (larger < np.inf)
    gain = np.where(scored, rival, 0) - np.where(scored, mean, 0)
    return float((shares * gain / np.where(scored, larger, 1)).sum()) / len(shares)
