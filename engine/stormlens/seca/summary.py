"""summary.json: what a test of concepts found."""

from typing import Literal

from pydantic import Field, JsonValue, ValidationError

from stormlens.archive.storage import Storage
from stormlens.errors import StormlensError, UsageError
from stormlens.settings import Frozen
from stormlens.version import __version__

SUMMARY, FORMAT = "summary.json", 1
Record = dict[str, JsonValue]


class Leaf(Frozen):
    conditions: list[str]
    predicted: str
    rows: int
    share: float
    """Of its rows, those to which the model gave that class."""


class Tree(Frozen):
    rows: int
    """That it was fitted on: all, or a sample."""
    fidelity: float | None
    """Share of held-out rows on which it says what the model said. None with a single block."""
    baseline: float | None
    """The same, for always saying the commonest class."""
    leaves: list[Leaf]


class Comparison(Frozen):
    """Of the binary and the numerical ranking."""

    spearman: float | None
    shared_of_ten: int
    """Concepts that are among the first ten of both."""
    saliency_range: float | None
    """The 90th percentile of the boxes' mean saliency, over the 10th. None if that is 0."""
    salient_area: float
    """The share of a usual image that holds half of its saliency."""
    advice: Literal["binary", "numerical"]


class Findings(Frozen):
    title: str
    unit: str
    """What a row is."""
    folder: str
    """Of its tables, within the report's."""
    rows: int
    not_assessed: int
    """Rows that were left out, because their class or a concept is not known."""
    blocks: int | None
    classes: dict[str, int]
    columns: dict[str, int]
    """By kind."""
    untested: str = ""
    """Why, if there was nothing to test."""
    significant: list[Record] = Field(default_factory=list)
    """Those rows of concepts.csv, by rank."""
    rules: int = 0
    rule_length: int | None = None
    """The most concepts in a rule, if that was set, or if longer ones were too many."""
    tree: Tree | None = None
    comparison: Comparison | None = None


class Suggestion(Frozen):
    term: str
    canonical: str
    boxes: int


class Inputs(Frozen):
    boxes: int
    annotators: int
    without_boxes: int
    """Images of the table that have no box."""
    not_looked_at: int
    """Predictions that no annotator's file mentions."""
    unmatched: list[str]
    """Images with boxes and no prediction."""
    set_aside: int
    """Boxes, those of unmatched images included. problems.csv names each."""
    clipped: int
    marked: int
    """Pairs of an image and a concept that anyone marked."""
    outvoted: int
    """Of those, the ones that too few annotators agreed on."""
    suggestions: list[Suggestion]
    """Likely misspellings. They are never applied."""


class Report(Frozen):
    format: int = FORMAT
    kind: Literal["seca"] = "seca"
    version: str = __version__
    synthetic: bool
    subject: str
    settings: dict[str, JsonValue]
    synonyms: dict[str, str] = Field(default_factory=dict)
    inputs: Inputs | None = None
    questions: dict[str, Findings] = Field(default_factory=dict)


def read_report(folder: Storage) -> Report:
    content = folder.get(SUMMARY) if folder.has(SUMMARY) else b""
    try:
        return Report.model_validate_json(content)
    except ValidationError:
        if b'"kind": "seca"' in content and b'"format": 1,' not in content:
            raise StormlensError(
                f"{folder.root} is of a later release. Upgrade stormlens."
            ) from None
        raise UsageError(
            f"{folder.root} holds no whole report. Give the output of `stormlens seca analyze`, "
            "`seca nowcast` or `seca tops`."
        ) from None
