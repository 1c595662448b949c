"""k-means: cuML's across a cluster's GPUs, or scikit-learn's."""

import warnings

import numpy as np

from stormlens.kernels.jit import Array
from stormlens.runtime import gpus
from stormlens.runtime.device import Gpu
from stormlens.runtime.engine import Engine


def kmeans(engine: Engine, points: Array, count: int, seeds: list[int]) -> list[Array]:
    """For each seed, centres over (cluster, feature)."""
    count = min(count, len(points))
    if isinstance(engine.device, Gpu):
        return _on_gpus(engine, points, count, seeds)
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    # Its threads add up in any order, and the same seed would give other bits.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return [KMeans(count, n_init=1, random_state=s).fit(points).cluster_centers_ for s in seeds]


def _on_gpus(engine: Engine, points: Array, count: int, seeds: list[int]) -> list[Array]:
    gpus.require_libraries(gpus.KMEANS_LIBRARIES)
    import cupy
    import dask.array
    from cuml.dask.cluster import KMeans

    rows = max(-(-len(points) // len(engine.threads())), count)
    blocks = dask.array.from_array(points, chunks=(rows, -1))
    with engine.client.as_current():
        spread = engine.client.persist(
            blocks.map_blocks(cupy.asarray, meta=cupy.empty((0, 0), points.dtype))
        )
        models = (KMeans(client=engine.client, n_clusters=count, random_state=s) for s in seeds)
        return [cupy.asnumpy(model.fit(spread).cluster_centers_) for model in models]


def nearest_centres(points: Array, centres: Array) -> tuple[Array, Array]:
    """Each point's nearest, and its squared distance from it."""
    scores = (centres**2).sum(axis=1) - 2 * points @ centres.T
    return scores.argmin(axis=1), scores.min(axis=1) + np.einsum("ij,ij->i", points, points)
