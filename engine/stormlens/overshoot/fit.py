"""A sample's terms, by either fitter: a curve for each feature, and some pairs."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import TYPE_CHECKING

import dask.system
import numpy as np
from threadpoolctl import threadpool_limits

from stormlens.kernels.features import FEATURES
from stormlens.overshoot.model import Term
from stormlens.overshoot.newton import fit_by_newton
from stormlens.overshoot.sample import Sample
from stormlens.settings import Train

if TYPE_CHECKING:
    from interpret.glassbox import ExplainableBoostingClassifier

PAIRS = (
    *combinations(FEATURES, 2),
    ("temperature", "anvil_minus_pixel"),
    ("temperature", "infrared_texture_9"),
    ("anvil_minus_pixel", "infrared_contrast_3"),
)


def terms_of(features: Sequence[str]) -> list[tuple[str, ...]]:
    return [*zip(features), *(pair for pair in PAIRS if set(pair) <= set(features))]


def fit(sample: Sample, settings: Train) -> tuple[float, list[Term]]:
    """The intercept, and the terms with their pixels."""
    if settings.fitter == "interpret":
        intercept, terms = from_interpret(boost(sample, settings))
    else:
        # The bits of a factorisation depend on its threads.
        workers = settings.workers or dask.system.CPU_COUNT
        with ThreadPoolExecutor(workers) as threads, threadpool_limits(1):
            intercept, terms = fit_by_newton(sample, terms_of(list(sample.features)), threads)
    counts = (term.density(sample.features, sample.weights).round().astype(int) for term in terms)
    return intercept, [
        term.model_copy(update={"pixels": own.tolist()})
        for term, own in zip(terms, counts, strict=True)
    ]


def boost(sample: Sample, settings: Train) -> "ExplainableBoostingClassifier":
    import joblib
    from interpret.glassbox import ExplainableBoostingClassifier

    names = list(sample.features)
    classifier = ExplainableBoostingClassifier(
        feature_names=names,
        feature_types=["continuous"] * len(names),
        interactions=[tuple(map(names.index, pair)) for pair in terms_of(names)[len(names) :]],
        smoothing_rounds=500,
        outer_bags=settings.bags,
        random_state=settings.seed,
        n_jobs=settings.workers or -1,
    )
    # Boosting releases the GIL, and processes would each spend seconds on imports.
    with joblib.parallel_config(backend="threading"):
        table = np.stack(list(sample.features.values()), axis=1, dtype=np.float64)
        return classifier.fit(table, sample.labels, sample.weights / sample.weights.mean())


def from_interpret(classifier: "ExplainableBoostingClassifier") -> tuple[float, list[Term]]:
    """interpret's first and last bins, for missing and unseen values, are never used here."""
    terms = []
    for numbers, scores in zip(classifier.term_features_, classifier.term_scores_, strict=True):
        levels = [classifier.bins_[number] for number in numbers]
        terms.append(
            Term(
                features=[classifier.feature_names_in_[number] for number in numbers],
                cuts=[cuts[min(len(numbers), len(cuts)) - 1].tolist() for cuts in levels],
                scores=scores[(slice(1, -1),) * len(numbers)].tolist(),
            )
        )
    return float(classifier.intercept_[0]), terms
