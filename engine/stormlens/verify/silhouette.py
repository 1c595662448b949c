"""The soft silhouette (Vardakas et al. 2024)."""

from functools import reduce
from typing import Any

import dask.system
import dask.threaded
import numpy as np
from threadpoolctl import ThreadpoolController

from stormlens.errors import UsageError
from stormlens.kernels.jit import Array, on_gpu
from stormlens.kernels.silhouette import distance_sums, lifted, mean_silhouette

SIDE_ON_CPU, SIDE_ON_GPU = 256, 8192  # a block stays in a core's cache, or fills a card
FEWEST_SHARED, WIDE = 2000, 128
MOST_MEMBERSHIPS = 1 << 28
_THREAD_POOLS = ThreadpoolController()


def soft_silhouette(vectors: Any, memberships: Any) -> float:
    """How much nearer vectors lie to their own clusters than to the next, from -1 to 1.

    `vectors` are over (item, feature), in NumPy or CuPy. `memberships` are weights over
    (item, cluster), whose rows are normalised, or one label for each item. With shares P and
    Euclidean distances d:

        a[i, k] = sum_{j != i} P[j, k] d[i, j] / sum_{j != i} P[j, k]
        b[i, k] = min_{l != k} a[i, l]
        S = mean_i sum_k P[i, k] (b[i, k] - a[i, k]) / max(a[i, k], b[i, k])

    A cluster of one scores 0. With labels, this is scikit-learn's `silhouette_score`.
    """
    if on_gpu(vectors) != on_gpu(memberships):
        raise UsageError("Only one of vectors and memberships is on a GPU. Move one.")
    points = _numbers(vectors, "vectors")
    if points.ndim != 2 or not points.size:
        raise UsageError(f"vectors must be over (item, feature), not of shape {points.shape}.")
    shares = _shares(memberships if on_gpu(memberships) else np.asarray(memberships), len(points))
    if not on_gpu(points):
        order = np.argsort(shares.argmax(axis=1), kind="stable")
        points, shares = points[order], shares[order]
    left, right = lifted(points / (abs(points).max() + np.finfo(float).tiny))
    side = SIDE_ON_GPU if on_gpu(points) else SIDE_ON_CPU * (1 + (points.shape[1] > WIDE))
    tops = range(0, len(points), side)
    if on_gpu(points) or len(points) < FEWEST_SHARED:
        return mean_silhouette(distance_sums(left, right, shares, tops, side), shares)
    lanes = min(dask.system.CPU_COUNT, max(MOST_MEMBERSHIPS // shares.size, 1))
    graph = {
        f"lane-{n}": (lambda n=n: distance_sums(left, right, shares, tops[n::lanes], side),)
        for n in range(lanes)
    }
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):  # roots need their share of cores too
        return mean_silhouette(reduce(np.add, dask.threaded.get(graph, list(graph))), shares)


def _numbers(values: Any, name: str) -> Array:
    try:
        masked = np.ma.isMaskedArray(values) and np.ma.is_masked(values)
        numbers: Array = values.astype(np.float64) if on_gpu(values) else np.asarray(values, float)
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be a table of numbers.") from None
    if masked or (~np.isfinite(numbers)).any():
        raise UsageError(f"{name} hold NaN, infinity or masked values. Leave those items out.")
    return numbers


def _shares(memberships: Array, count: int) -> Array:
    if memberships.ndim not in (1, 2) or len(memberships) != count:
        raise UsageError(f"There are {count:,} vectors, but memberships of {memberships.shape}.")
    if memberships.ndim == 1:
        if (memberships != memberships).any():
            raise UsageError("Some labels are NaN. Leave those items out.")
        labels = np.unique(memberships)
        if len(labels) * count > MOST_MEMBERSHIPS:
            raise UsageError(f"Items times clusters may be at most {MOST_MEMBERSHIPS:,}.")
        memberships = memberships[:, None] == labels
    weights = _numbers(memberships, "memberships")
    totals = weights.sum(axis=1, keepdims=True)
    if (weights < 0).any() or (totals == 0).any():
        raise UsageError("memberships must not be negative, and each item needs one above 0.")
    if (weights.sum(axis=0) > 0).sum() < 2:
        raise UsageError("A silhouette needs two clusters with members.")
    shares: Array = weights / totals
    return shares
