"""Telling the user what was wrong with the boxes."""

from typing import Any

import pandas as pd

from stormlens.archive.describe import counted
from stormlens.errors import SetAside, UsageError
from stormlens.readers.sources import first_few
from stormlens.runtime.progress import log
from stormlens.seca import files
from stormlens.seca.placing import UNMATCHED
from stormlens.seca.summary import Inputs
from stormlens.settings import Analyze

MOST_LOGGED, MOST_RETURNED = 10, 1000


def set_aside_in(problems: pd.DataFrame) -> tuple[SetAside, ...]:
    return tuple(map(_in_words, problems[problems["set_aside"]].head(MOST_RETURNED).itertuples()))


def _in_words(box: Any) -> SetAside:
    return SetAside(f"{box.place}:", f"the box {box.element!r} of {box.image} {box.problem}")


def log_problems(problems: pd.DataFrame, usable: int) -> None:
    named = problems[problems["problem"] != UNMATCHED].sort_values(
        "set_aside", ascending=False, kind="stable"
    )
    for box in named.head(MOST_LOGGED).itertuples():
        log.warning("%s", _in_words(box))
    if not usable:
        first = f" {set_aside_in(problems)[0]}" if len(problems) else ""
        raise UsageError(f"There is no usable box.{first}")
    if len(named) > MOST_LOGGED:
        log.warning("%s names these and %d more.", files.PROBLEMS, len(named) - MOST_LOGGED)


def log_inputs(inputs: Inputs, settings: Analyze) -> None:
    if lost := inputs.unmatched:
        log.warning(
            "No prediction matches %s, left out: %s",
            counted(len(lost), "annotated image"),
            first_few(lost),
        )
    if inputs.not_looked_at and not settings.annotated_only:
        log.warning(
            "No annotation mentions %s of the predictions. They count as having no concept; "
            "--annotated-only leaves them out.",
            counted(inputs.not_looked_at, "image"),
        )
    if inputs.outvoted:
        log.warning(
            "%s of %s markings of a concept were outvoted. If the files or people complement each "
            "other, give --agreement 0.",
            *(f"{count:,}" for count in (inputs.outvoted, inputs.marked)),
        )
    if inputs.suggestions:
        pairs = [f"{one.term} for {one.canonical}" for one in inputs.suggestions]
        log.info("Perhaps misspelt (see %s): %s", files.SUGGESTIONS, first_few(pairs))
