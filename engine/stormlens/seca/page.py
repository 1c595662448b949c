"""The report's page."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stormlens.report.page import render
from stormlens.seca.files import records
from stormlens.seca.salience import COMPACT_AREA, SMALL_RANGE
from stormlens.seca.study import Answer, Sought
from stormlens.seca.summary import Report
from stormlens.seca.table import unpacked
from stormlens.seca.typicality import FEWEST_BLOCKS

CLASSES, TYPICAL, ATYPICAL, EXAMPLES = 20, 6, 6, 4
RANKED, RULES, MOVERS, PROBLEMS = 100, 30, 10, 100


def report_page(
    report: Report, answers: Mapping[str, Answer], problems: pd.DataFrame | None
) -> str:
    return render(
        "seca.html",
        report=report,
        sections=[_section(answer) for answer in answers.values()],
        problems=[] if problems is None else problems.head(PROBLEMS).to_dict("records"),
        limits={"area": COMPACT_AREA, "range": SMALL_RANGE, "blocks": FEWEST_BLOCKS},
    )


def _section(answer: Answer) -> dict[str, Any]:
    if answer.findings.untested:
        return {"found": answer.findings}
    rules, concepts = answer.tables["rules"], answer.tables["concepts"].reset_index()
    named = set(answer.tables["by_class"]["class"])
    both = answer.tables.get("comparison", pd.DataFrame())
    if len(both):
        both = both[
            (both["significant_binary"] | both["significant_numerical"]) & (both["rise"] != 0)
        ]
        best = both[["rank_binary", "rank_numerical"]].min(axis=1)
        both = both.loc[(both["rise"].abs() / best).nlargest(MOVERS).index].reset_index()
    return {
        "found": answer.findings,
        "classes": _classes(answer),
        "others": [name for name in answer.findings.classes if name not in named],
        "ranked": records(concepts.head(RANKED)),
        "rules": records(rules[~rules["adds_nothing"]].head(RULES)),
        "movers": records(both),
    }


def _classes(answer: Answer) -> list[dict[str, Any]]:
    cells, question = answer.tables["by_class"], answer.question
    cells = cells[~cells["adds_nothing"].fillna(False)]
    found: list[dict[str, Any]] = [
        {
            "name": name,
            "typical": records(own[own["direction"] == "more"].head(TYPICAL)),
            "atypical": records(own[own["direction"] == "less"].head(ATYPICAL)),
        }
        for name, own in cells[cells["class"].isin(cells["class"].unique()[:CLASSES])].groupby(
            "class", sort=False
        )
    ]
    typical = [cell for own in found for cell in own["typical"]]
    sought = [_sought(answer, cell["concept"], cell["class"]) for cell in typical]
    examples = iter(question.examples([one for some in sought for one in some]) if typical else [])
    for cell, some in zip(typical, sought, strict=True):
        cell["examples"] = [next(examples) for _ in some]
    return found


def _sought(answer: Answer, concept: str, name: str) -> list[Sought]:
    """The most salient rows, or some spread over all; never only the neighbours in one block."""
    table, rows = answer.question.table, answer.question.rows
    column = list(table.names).index(concept)
    own = np.flatnonzero(
        unpacked(table.bits[column], table.rows) & (rows["predicted_label"] == name)
    )
    own = np.random.default_rng(column).permutation(own)
    if table.values is not None:
        own = own[np.argsort(-table.values[column, own], kind="stable")]
    if "block" in rows:
        own = own[np.argsort(rows["block"].iloc[own].duplicated().to_numpy(), kind="stable")]
    parts = table.parts[column] if table.kinds[column] == "and" else [column]
    return [(row, [str(table.names[part]) for part in parts]) for row in own[:EXAMPLES].tolist()]
