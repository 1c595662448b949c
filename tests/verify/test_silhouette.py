import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_score

from stormlens import UsageError, soft_silhouette


def by_the_formula(vectors, memberships):
    shares, total = memberships / memberships.sum(axis=1, keepdims=True), 0.0
    for i, distances in enumerate(cdist(vectors, vectors)):
        others = np.delete(shares, i, axis=0)
        a = np.delete(distances, i) @ others / others.sum(axis=0)
        b = np.array([np.delete(a, k).min() for k in range(len(a))])
        total += shares[i] @ ((b - a) / np.maximum(a, b))
    return total / len(vectors)


@given(st.integers(0, 1000), st.integers(8, 600), st.integers(1, 9), st.integers(2, 7))
def test_hard_labels_give_scikit_learns(seed, count, width, clusters):
    random = np.random.default_rng(seed)
    labels = np.append(random.integers(clusters - 1, size=count - 1), clusters)  # and one alone
    vectors = random.normal(size=(count, width)) + labels[:, None]
    expected = pytest.approx(silhouette_score(vectors, labels), abs=1e-9)
    assert soft_silhouette(vectors, labels) == expected
    assert soft_silhouette(vectors, np.eye(clusters + 1)[labels]) == expected


@pytest.mark.parametrize("count", [5, 300, 2100])
def test_soft_memberships_follow_the_formula(count):
    random = np.random.default_rng(count)
    vectors, memberships = random.normal(size=(count, 6)), random.random((count, 4)) ** 4
    expected = pytest.approx(by_the_formula(vectors, memberships), abs=1e-9)
    assert soft_silhouette(vectors, memberships) == expected
    assert soft_silhouette((vectors + 1e5) * 1e200, 7 * memberships) == expected


def test_equal_vectors_and_named_labels():
    assert soft_silhouette(np.ones((4, 2)), ["a", "a", "b", "b"]) == 0
    assert soft_silhouette([[0], [0], [3], [3]], ["a", "a", "b", "b"]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("vectors", "memberships", "message"),
    [
        ([[0], [np.nan], [1]], [0, 1, 1], "NaN"),
        ([[0], [2], [1]], [0, 0, 0], "two clusters"),
        ([[0], [2], [1]], [0, 1], "3 vectors"),
        ([[0], [2], [1]], [0, 1, np.nan], "labels are NaN"),
        ([[0], [2]], [[1, 0], [0, 0]], "each item needs"),
        ([[0], [2]], [[1, -1], [0, 1]], "negative"),
        ([0, 2], [0, 1], "over .item, feature."),
    ],
)
def test_bad_input_is_named(vectors, memberships, message):
    with pytest.raises(UsageError, match=message):
        soft_silhouette(vectors, memberships)
