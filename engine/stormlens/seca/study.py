"""One question put to a table of concepts, from typicality to the tree."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stormlens.errors import TooManyRulesError, UsageError
from stormlens.runtime.engine import Engine
from stormlens.seca.classes import Classes
from stormlens.seca.files import records
from stormlens.seca.rules import mine_rules
from stormlens.seca.salience import Salience, compare
from stormlens.seca.summary import Findings
from stormlens.seca.table import Table, packed, unpacked
from stormlens.seca.tree import fit_tree
from stormlens.seca.typicality import Typicality
from stormlens.settings import Represent, Study

Sought = tuple[int, Sequence[str]]  # a row, and the concepts to show in it


class Example(NamedTuple):
    caption: str
    url: str | None


class Question(NamedTuple):
    title: str
    unit: str
    rows: pd.DataFrame
    """What each is, with its predicted_label and perhaps its block."""
    table: Table
    examples: Callable[[Sequence[Sought]], list[Example]]
    not_assessed: int = 0
    salience: Salience | None = None


@dataclass(frozen=True)
class Answer:
    question: Question
    findings: Findings
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """concepts, by_class, rules, and with saliency comparison."""


def require_saliency(settings: Represent, saliency: object) -> None:
    if settings.representation == "numerical" and not saliency:
        raise UsageError(
            "The numerical table needs saliency. Make it with `stormlens seca saliency`."
        )


def is_numerical(settings: Study) -> bool:
    return isinstance(settings, Represent) and settings.representation == "numerical"


def classes_of(rows: pd.DataFrame, method: str) -> Classes:
    """The paper's test knows no blocks."""
    return Classes.of(rows["predicted_label"], None if method == "paper" else rows.get("block"))


def study(engine: Engine, question: Question, settings: Study, folder: str) -> Answer:
    if settings.method == "paper":
        question = question._replace(table=_with_no_pairs(question.table))
    table, sizes = question.table, question.rows["predicted_label"].value_counts()
    about: dict[str, Any] = {
        "title": question.title,
        "unit": question.unit,
        "folder": folder,
        "rows": table.rows,
        "not_assessed": question.not_assessed,
        "blocks": question.rows["block"].nunique() if "block" in question.rows else None,
        "classes": dict(sorted(sizes.items(), key=lambda pair: (-pair[1], pair[0]))),
        "columns": Counter(table.kinds),
    }
    if len(sizes) < 2 or not table.names:
        cause = (
            f"Every {question.unit} is of one class, {sizes.index[0]}"
            if len(sizes) == 1
            else f"No {question.unit} could be assessed"
            if question.not_assessed
            else f"There is no {question.unit}"
        )
        return Answer(question, Findings(**about, untested=f"{cause}."))
    classes, singles = classes_of(question.rows, settings.method), table.singles()
    rules, about["rule_length"] = _rules(singles, classes, settings)
    own, other = (table, table.binary())[:: 1 if is_numerical(settings) else -1]
    tests = Typicality.of(engine, own, classes, settings)
    concepts = tests.by_concept()
    concepts.insert(1, "kind", list(table.kinds))
    tables = {
        "concepts": concepts.sort_values("rank"),
        "by_class": tests.by_class(),
        "rules": rules,
    }
    if question.salience:
        # The paper has no numerical test for many classes, so there the default one stands in.
        stand_in = {"method": "permutation"} if other is table and len(sizes) > 2 else {}
        second = Typicality.of(
            engine, other, classes, settings.model_copy(update=stand_in)
        ).by_concept()
        binary, numerical = (second, concepts) if own is table else (concepts, second)
        about["comparison"], tables["comparison"] = compare(binary, numerical, question.salience)
    significant = tables["concepts"][tables["concepts"]["significant"]].reset_index()
    tree = fit_tree(engine, singles, classes_of(question.rows, ""), settings)
    findings = Findings(**about, significant=records(significant), rules=len(rules), tree=tree)
    return Answer(question, findings, tables)


def _rules(table: Table, classes: Classes, settings: Study) -> tuple[pd.DataFrame, int | None]:
    """With their longest length. Concepts that always come together must not cost the report."""
    is_set = settings.model_fields_set & {"rule_length", "max_rules"}
    *longer, last = [settings.rule_length] if is_set else [None, 4, 3, 2]

    def up_to(length: int | None) -> tuple[pd.DataFrame, int | None]:
        own = settings.model_copy(update={"rule_length": length})
        return mine_rules(table, classes, own), length

    for length in longer:
        with suppress(TooManyRulesError):
            return up_to(length)
    return up_to(last)


def _with_no_pairs(table: Table) -> Table:
    """The paper's table has one more column, for the images that have no AND."""
    ands = table.bits[[n for n, kind in enumerate(table.kinds) if kind == "and"]]
    if not len(ands) or "no_pairs" in table.names:
        return table
    bits = np.vstack([table.bits, packed(np.ones(table.rows, bool)) & ~np.bitwise_or.reduce(ands)])
    wider = replace(
        table.binary(), names=[*table.names, "no_pairs"], bits=bits, kinds=[*table.kinds, "not"]
    )
    if table.values is None:
        return wider
    return replace(wider, values=np.vstack([table.values, unpacked(bits[-1], table.rows)]))
