"""Scoring the answers that people have sent back to a survey."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError
from scipy import stats

from stormlens.archive.describe import counted
from stormlens.archive.storage import Storage
from stormlens.errors import UsageError
from stormlens.readers.noaa_folders import Wanted
from stormlens.readers.sources import Sources, find_files
from stormlens.readers.user_tables import read_rows
from stormlens.runtime.progress import log
from stormlens.settings import Frozen

CHOICES = ("A", "B", "C", "D")
KEY, SCORES = "key.json", "scores.json"


class Question(Frozen):
    kind: str
    """discovered or labelled."""
    group: str
    odd_group: str
    answer: str


class Key(Frozen):
    format: Literal[1] = 1
    survey: str
    questions: list[Question]


class Accuracy(Frozen):
    answers: int
    right: int
    accuracy: float
    interval: tuple[float, float]
    """Wilson's, at 95%, as if each answer were independent."""


class Surveyed(Frozen):
    """What `concepts survey` wrote. Without answers, there is no score."""

    folder: str
    questions: int
    respondents: int = 0
    unanswered: int = 0
    scores: dict[str, Accuracy] = {}  # noqa: RUF012 (pydantic copies it)
    """For discovered and for labelled concepts."""
    by_concept: dict[str, Accuracy] = {}  # noqa: RUF012

    def __str__(self) -> str:
        people = counted(self.respondents, "respondent")
        lines = [f"{self.questions} questions; {people}; guessing scores {1 / len(CHOICES):.0%}"]
        for kind, score in self.scores.items():
            spread = "{:.0%} to {:.0%}".format(*score.interval)
            lines.append(
                f"{kind}: {score.right} of {score.answers}, {score.accuracy:.0%} ({spread})"
            )
        return "\n".join(lines)


def read_key(folder: Storage) -> Key:
    try:
        return Key.model_validate_json(folder.get(KEY))
    except (FileNotFoundError, ValidationError):
        raise UsageError(
            f"{folder.place(KEY)} is missing or damaged. Give the folder of the questionnaire, or "
            "write that again with the same settings."
        ) from None


def score_answers(folder: Storage, key: Key, answers: Sources) -> Surveyed:
    """One file for each person."""
    found = find_files(answers, Wanted())
    files = sorted({Path(f.url).resolve() for f in found if f.named or f.has_suffix((".csv",))})
    sheets = [sheet for file in files if (sheet := _read_sheet(file, key))]
    if not sheets:
        raise UsageError("Those files hold no answer. Nothing has been scored.")
    by_kind: dict[str, list[bool]] = {}
    by_concept: dict[str, list[bool]] = {}
    for number, given in (item for sheet in sheets for item in sheet.items()):
        question = key.questions[number - 1]
        is_right = given == question.answer
        by_kind.setdefault(question.kind, []).append(is_right)
        by_concept.setdefault(f"{question.kind} {question.group}", []).append(is_right)
    surveyed = Surveyed(
        folder=folder.root,
        questions=len(key.questions),
        respondents=len(sheets),
        unanswered=sum(len(key.questions) - len(sheet) for sheet in sheets),
        scores={kind: _accuracy(marks) for kind, marks in sorted(by_kind.items())},
        by_concept={name: _accuracy(marks) for name, marks in sorted(by_concept.items())},
    )
    folder.put({SCORES: surveyed.model_dump_json(indent=1, exclude={"folder"}).encode()})
    log.info("scores written to %s", folder.place(SCORES))
    return surveyed


def _read_sheet(file: Path, key: Key) -> dict[int, str]:
    sheet: dict[int, str] = {}
    for row in read_rows(file, "a table of answers", ["question", "answer"]):
        if row["survey"].lower() not in ("", key.survey):
            raise row.error(f"it answers {row['survey'][:40]}, and this is {key.survey}.")
        number = row.ordinal("question", len(key.questions))
        if (given := row["answer"].upper()) not in ("", *CHOICES):
            raise row.error(f"answer must be one of {', '.join(CHOICES)}, or empty.")
        if given and sheet.setdefault(number, given) != given:
            raise row.error(
                f"question {number} has another answer further up. Keep one file a person."
            )
    return sheet


def _accuracy(marks: list[bool]) -> Accuracy:
    interval = stats.binomtest(sum(marks), len(marks)).proportion_ci(method="wilson")
    return Accuracy(
        answers=len(marks),
        right=sum(marks),
        accuracy=sum(marks) / len(marks),
        interval=tuple(interval),
    )
