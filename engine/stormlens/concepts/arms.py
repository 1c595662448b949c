"""The paper's four ways to cluster, and a control, compared on held-out days."""

import numpy as np
from threadpoolctl import threadpool_limits

from stormlens.concepts.autoencoder import encoder_of, shuffled
from stormlens.concepts.clustering import clusterer_of
from stormlens.concepts.initial import DROPPED, Grouping, initial_clusters
from stormlens.concepts.kmeans import kmeans, nearest_centres
from stormlens.concepts.sample import Sample
from stormlens.kernels.jit import Array
from stormlens.nowcast.days import TEST, TRAINING
from stormlens.nowcast.sequences import evenly
from stormlens.nowcast.tensors import Tensors, prefixed
from stormlens.runtime.engine import Engine
from stormlens.settings import Frozen
from stormlens.verify.silhouette import soft_silhouette

ARM_NAMES = {
    "ace": "ACE on z",
    "initial_z": "Initial clustering on z",
    "initial_pre": "Initial clustering on pre",
    "soft": "Multi-label clustering on soft",
    "control": "Control: the same on shuffled vectors",
}
OUTLIER_SHARE, MOST_DRAWN, DRAWN_AXES = 0.1, 900, 32


class Arm(Frozen):
    clusters: int
    systems: int
    silhouette: float | None
    """None with fewer than two clusters."""


def ace(engine: Engine, sample: Sample, count: int, seed: int) -> Array:
    """Labels of held-out systems by k-means on z, without the farthest tenth of each cluster."""
    (centres,) = kmeans(engine, sample.z[sample.rows(TRAINING)], count, [seed])
    labels, distances = nearest_centres(sample.z[sample.rows(TEST)], centres)
    for cluster in np.unique(labels):
        own = labels == cluster
        labels[own & (distances > np.quantile(distances[own], 1 - OUTLIER_SHARE))] = DROPPED
    return labels


def compare_arms(
    engine: Engine,
    sample: Sample,
    settings: Grouping,
    autoencoder: Tensors,
    initial: Tensors,
    clusterer: Tensors,
    control: Tensors,
) -> Tensors:
    """Each arm's score, its labels, and a t-SNE of some of its vectors."""
    test = sample.rows(TEST)
    z = sample.z[test]
    soft = clusterer_of(clusterer).score(z)
    spaces = {
        "ace": (z, ace(engine, sample, soft[1].shape[1], settings.seed)),
        "initial_z": (z, initial_clusters(engine, sample.z, sample, settings).labels[test]),
        "initial_pre": (encoder_of(autoencoder).pre(z), initial.arrays["labels"][test]),
        "soft": soft,
        "control": clusterer_of(control).score(shuffled(sample.z)[test]),
    }
    drawn, scores, arrays = evenly(len(test), MOST_DRAWN), {}, {"rows": test}
    own = [name for name in spaces if name != "initial_z"]
    with threadpool_limits(1):  # tasks that set BLAS's threads side by side would not restore them
        maps = dict(zip(own, engine.all(_tsne, [spaces[n][0][drawn] for n in own]), strict=True))
    for name, (vectors, memberships) in spaces.items():
        labels = memberships.argmax(axis=1) if memberships.ndim > 1 else memberships
        kept, clusters = labels != DROPPED, len(set(labels.tolist()) - {DROPPED})
        score = soft_silhouette(vectors[kept], memberships[kept]) if clusters > 1 else None
        scores[name] = Arm(clusters=clusters, systems=kept.sum(), silhouette=score).model_dump()
        picture = {"labels": labels, "drawn": labels[drawn], "map": maps.get(name, maps["ace"])}
        arrays |= prefixed(f"{name}.", picture)
    return Tensors(arrays, scores)


def _tsne(vectors: Array) -> Array:
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    with threadpool_limits(1, "openmp"):
        if min(vectors.shape) > DRAWN_AXES:
            vectors = PCA(DRAWN_AXES, random_state=0).fit_transform(vectors)
        options = {"perplexity": min(30, len(vectors) / 4), "max_iter": 400, "angle": 0.8}
        return np.asarray(TSNE(init="random", random_state=0, **options).fit_transform(vectors))
