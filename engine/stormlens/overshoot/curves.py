"""A model's terms, as a page shows them."""

import numpy as np

from stormlens.overshoot.model import Model
from stormlens.report.subjects import Curve


def curves_of(model: Model) -> list[Curve]:
    return [
        Curve(term.features, term.cuts, np.array(term.scores), name, np.array(term.pixels or []))
        for name, part in model.parts.items()
        for term in part.terms
    ]
