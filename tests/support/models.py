"""A full-size model with random scores, which needs no fit."""

from stormlens.kernels.features import FEATURES
from stormlens.overshoot.model import FORMAT, KIND, Model, Term
from tests.support import scans


def synthetic_model():
    terms = [
        Term(
            features=[FEATURES[number] for number in numbers],
            cuts=[one.tolist() for one in cuts],
            scores=scores.tolist(),
        )
        for numbers, cuts, scores in scans.synthetic_terms()
    ]
    return Model(kind=KIND, format=FORMAT, threshold=0.5, intercept=0, terms=terms)
