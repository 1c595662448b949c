"""From boxes to the concepts of each image, by the votes of those who annotated it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stormlens.kernels.jit import Array
from stormlens.readers.boxes.marks import is_box
from stormlens.seca.ids import NOT_FOUND
from stormlens.seca.tabulate import Concept
from stormlens.seca.terms import attributes_in, canonical


def mentions_in(
    boxes: pd.DataFrame, synonyms: Mapping[str, str]
) -> tuple[list[Concept], pd.DataFrame]:
    """The concepts, and a box and a column for each time that one is named.

    An attribute that is also some box's element is told apart as `*:name`.
    """
    labels = boxes.groupby(["element", "attributes"], observed=True, sort=False)
    described = [
        (element, {canonical(term, synonyms) for term in attributes_in(text)} - {""})
        for element, text in labels.size().index.tolist()
    ]
    elements, named = {element for element, _ in described}, []
    for label, (element, attributes) in enumerate(described):
        named.append((label, Concept(element)))
        for term in attributes:
            alone = f"*:{term}" if term in elements else term
            named.append((label, Concept(alone, "attribute")))
            named.append((label, Concept(f"{element}:{term}", "pair", (element, alone))))
    kinds = ["element", "attribute", "pair"]
    concepts = sorted({own for _, own in named}, key=lambda own: (kinds.index(own.kind), own.name))
    places = {concept: place for place, concept in enumerate(concepts)}
    columns = pd.DataFrame([(n, places[own]) for n, own in named], columns=["label", "column"])
    numbered = pd.DataFrame({"label": labels.ngroup().to_numpy(), "box": np.arange(len(boxes))})
    return concepts, numbered.merge(columns, on="label")[["box", "column"]]


def count_annotators(marks: pd.DataFrame, rows: int) -> Array:
    """Of each row. A nameless look counts only where there is no other."""
    seen = marks[marks["row"] != NOT_FOUND]
    voters = seen.loc[
        (seen["annotator"] != "") | is_box(seen), ["row", "annotator"]
    ].drop_duplicates()
    return np.maximum(
        np.bincount(voters["row"], minlength=rows), np.bincount(seen["row"], minlength=rows) > 0
    )


def vote(
    boxes: pd.DataFrame, mentions: pd.DataFrame, annotators: Array, agreement: float
) -> pd.DataFrame:
    """A row and a column for each concept that was marked, and whether enough `annotators` agree.

    Where boxes have a value, the concept's is the mean over its boxes.
    """
    own = boxes.filter(["row", "annotator", "value"]).iloc[mentions["box"]]
    groups = own.assign(column=mentions["column"].to_numpy()).groupby(["row", "column"], sort=False)
    found = groups["annotator"].nunique().to_frame("votes")
    if "value" in own:
        found["value"] = groups["value"].mean()
    found = found.reset_index()
    return found.assign(agreed=found["votes"] / annotators[found["row"]] >= agreement)
