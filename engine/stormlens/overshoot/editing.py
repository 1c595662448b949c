"""What an edit does to a term. A range's ends become cuts, so that nothing beyond them changes."""

import numpy as np

from stormlens.kernels.jit import Array
from stormlens.overshoot.edit_file import Change
from stormlens.overshoot.model import LARGEST_SCORE, MOST_CUTS, MOST_CUTS_OF_A_PAIR, Model, Term
from stormlens.settings import nearest


class EditError(Exception):
    def __init__(self, key: str, message: str) -> None:
        self.key, self.message = key, message


def changed(model: Model, change: Change) -> Model:
    if change.part not in model.parts:
        raise EditError("part", "This model has no night part.")
    part, wanted = model.parts[change.part], change.features
    terms = list(part.terms)
    found = [n for n, term in enumerate(terms) if sorted(term.features) == wanted]
    if len(found) > 1:
        raise EditError("term", f"The model has {change.term} twice. Add the two up first.")
    if not found:
        names = [term.name for term in terms]
        raise EditError(
            "term",
            f"The {change.part} part has no term {change.term[:80]!r}. Did you mean "
            f"{nearest(change.term, names)}? It has {', '.join(names)}.",
        )
    terms[found[0]] = _changed_term(terms[found[0]], change)
    return model.with_parts({change.part: part.model_copy(update={"terms": terms})})


def _changed_term(term: Term, change: Change) -> Term:
    whole, (term, region) = term, _with_region(term, change)
    scores = np.array(term.scores)
    weights = np.ones(term.shape) if term.pixels is None else np.maximum(term.pixels, 1.0)
    if change.action == "flatten":
        scores[region] = _level(term, change, region, weights)
    elif change.action == "monotone":
        scores[region] = _monotone(scores[region], weights[region], _axis(term, change), change)
    elif change.action == "set":
        scores[region] = change.to
    else:
        operation = np.multiply if change.action == "scale" else np.add
        scores[region] = operation(scores[region], change.by or 0.0)
    if not (largest := abs(scores).max()) <= LARGEST_SCORE:
        raise EditError(
            "by",
            f"This leaves a score of {largest:g}. The limit is {LARGEST_SCORE:,.0f}.",
        )
    is_same = np.array_equal(scores, term.scores)
    return whole if is_same else term.model_copy(update={"scores": scores.tolist()})


def _with_region(term: Term, change: Change) -> tuple[Term, tuple[slice, ...]]:
    if change.bins:
        first, last = change.bins
        if len(term.shape) > 1 or not first <= last <= term.shape[0]:
            size = " x ".join(map(str, term.shape))
            raise EditError(
                "bins", f"bins are the first and last of a curve, and this term has {size}."
            )
        return term, (slice(first - 1, last),)
    lows, highs = (_ends(term, change, key) for key in ("above", "below"))
    region = []
    for axis, feature in enumerate(term.features):
        low, high = lows.get(feature, -np.inf), highs.get(feature, np.inf)
        if low >= high and not isinstance(change.below, str):
            raise EditError("above", f"No {feature} is above {low:g} and below {high:g}.")
        for key, end in (("above", low), ("below", high)):
            term = _cut_at(term, axis, end, key) if np.isfinite(end) else term
        starts = np.append(-np.inf, term.cuts[axis])
        region.append(slice(*np.searchsorted(starts, [low, high]).tolist()))
    return term, tuple(region)


def _ends(term: Term, change: Change, key: str) -> dict[str, float]:
    end = getattr(change, key)
    if end is None or (isinstance(end, dict) and end.keys() <= set(term.features)):
        return end or {}
    if isinstance(end, dict) or len(term.features) > 1:
        example = f"{key} = {{ {term.features[0]} = 50 }}"
        raise EditError(key, f"Give values of {term.name}, as in {example}.")
    if isinstance(end, str):  # the extreme's own bin stays outside
        place = int(np.argmin(term.scores) if end == "minimum" else np.argmax(term.scores))
        end = [-np.inf, *term.cuts[0], np.inf][place + (key == "above")]
    return {term.features[0]: end}


def _cut_at(term: Term, axis: int, value: float, key: str) -> Term:
    """The same function. The two halves of the bin share its pixels."""
    cuts = [list(own) for own in term.cuts]
    if value in cuts[axis]:
        return term
    if len(cuts[axis]) >= (MOST_CUTS if len(cuts) == 1 else MOST_CUTS_OF_A_PAIR):
        raise EditError(key, f"{term.name} has no room for another cut. Use one that it has.")
    place = int(np.searchsorted(cuts[axis], value))
    cuts[axis].insert(place, value)
    bins = np.insert(np.arange(term.shape[axis]), place, place)
    update = {"cuts": cuts, "scores": np.take(term.scores, bins, axis).tolist()}
    if term.pixels is not None:
        pixels = np.moveaxis(np.take(term.pixels, bins, axis), axis, 0)
        # An open bin's pixels are taken to lie beside its cut.
        ends = term.cuts[axis][max(place - 1, 0) : place + 1]
        lower = (value - ends[0]) / (ends[1] - ends[0]) if ends[1:] else float(place > 0)
        pixels[place] = np.rint(pixels[place] * lower)
        pixels[place + 1] -= pixels[place]
        update["pixels"] = np.moveaxis(pixels, 0, axis).tolist()
    return term.model_copy(update=update)


def _axis(term: Term, change: Change) -> int:
    if change.along in term.features or (change.along is None and len(term.features) == 1):
        return term.features.index(change.along or term.features[0])
    raise EditError("along", f"along must be {' or '.join(term.features)}.")


def _level(term: Term, change: Change, region: tuple[slice, ...], weights: Array) -> Array:
    """By default, a range that is open on one side goes on as the curve is on its other."""
    scores = np.array(term.scores)
    if not scores[region].size:
        return scores[region]
    if len(region) > 1 and not change.along and change.to in (None, "mean"):
        return np.asarray(np.average(scores[region], weights=weights[region]))
    axis = _axis(term, change)
    beside = {"left": region[axis].start - 1, "right": region[axis].stop}
    beside = {side: place for side, place in beside.items() if 0 <= place < term.shape[axis]}
    to = str(change.to or (min(beside) if len(beside) == 1 else "mean"))
    if to == "mean":
        return np.asarray(np.average(scores[region], axis, weights[region], keepdims=True))
    if to not in beside:
        raise EditError("to", f"There is no bin to the {to} of this range.")
    return scores[(*region[:axis], slice(beside[to], beside[to] + 1), *region[axis + 1 :])]


def _monotone(scores: Array, weights: Array, axis: int, change: Change) -> Array:
    """The nearest such scores by least squares, over the training pixels."""
    from scipy.optimize import isotonic_regression

    lines, counts = np.moveaxis(scores, axis, -1), np.moveaxis(weights, axis, -1)
    for line in np.ndindex(lines.shape[:-1]):
        rising = change.direction == "rising"
        lines[line] = isotonic_regression(lines[line], weights=counts[line], increasing=rising).x
    return scores
