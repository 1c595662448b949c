"""`seca query`: test expressions of concepts on a report's table."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stormlens.archive.disk import replace_files
from stormlens.archive.folders import folder_at
from stormlens.archive.storage import PathLike, Storage, local_path
from stormlens.archive.tables import read_arrow
from stormlens.errors import DamagedStoreError, UsageError
from stormlens.runtime.engine import start_engine
from stormlens.seca import files
from stormlens.seca.expression import OPERATORS, evaluate, require_quoted
from stormlens.seca.logic import Truth, truth_of
from stormlens.seca.study import classes_of
from stormlens.seca.summary import Findings, Report, read_report
from stormlens.seca.table import Table, packed
from stormlens.seca.terms import canonical
from stormlens.seca.typicality import Typicality
from stormlens.settings import Query, nearest, parse


def seca_query(
    report: PathLike,
    expressions: str | Sequence[str],
    output: PathLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """As `typicality`, with a row for each expression. Settings: `settings.Query`."""
    chosen, folder = parse(Query, settings), folder_at(report)
    texts = list(dict.fromkeys([expressions] if isinstance(expressions, str) else expressions))
    if not texts or any(text.upper() in OPERATORS for text in texts):
        raise UsageError('Give each expression in quotes, such as "face AND NOT (water OR plate)".')
    if output and local_path(output).exists() and not _is_an_answer(output):
        raise UsageError(f"{output} exists and holds something else. Choose another output.")
    summary = read_report(folder)
    found = _findings(summary, chosen.question, folder)
    numerical = (chosen.representation or summary.settings.get("representation")) == "numerical"
    if numerical and not found.comparison:
        raise UsageError(f"{folder.root} has no numerical table. Make it again with saliency.")
    flags = _stored(folder, f"{found.folder}binary.parquet")
    names = {name.lower(): name for name in flags.column_names}

    @cache
    def look_up(term: str) -> Truth:
        spelt = ":".join(canonical(part, summary.synonyms) for part in term.split(":"))
        name = names.get(canonical(term, summary.synonyms)) or names.get(spelt)
        if not name:
            close = nearest(term, names, 0.6)
            advice = (
                f"Did you mean {names[close]}?" if close else "Join concepts with AND, OR and NOT."
            )
            raise UsageError(f"{folder.root} has no concept {term[:100]!r}. {advice}")
        own = _stored(folder, f"{found.folder}numerical.parquet", [name]) if numerical else flags
        return truth_of(flags[name].to_numpy(), own[name].to_numpy())

    for text in texts:
        require_quoted(text, flags.column_names)
    truths = [evaluate(text, look_up) for text in texts]
    values = np.stack([truth.values() for truth in truths]) if numerical else None
    table = Table(texts, found.rows, packed(np.stack([truth.present for truth in truths])), values)
    classes = classes_of(_stored(folder, found.folder + files.ROWS).to_pandas(), chosen.method)
    with start_engine(chosen, has_kernels=False) as engine:
        result = Typicality.of(engine, table, classes, chosen).by_concept()
    result = result.drop(columns=["rank", "adds_nothing"]).rename_axis("expression")
    if output:
        replace_files({local_path(output): files.as_csv(result, summary.synthetic)})
    return result


def _is_an_answer(file: PathLike) -> bool:
    if not (path := local_path(file)).is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(14).decode("utf-8-sig", "replace") in ("expression,", "")


def _findings(report: Report, question: str | None, folder: Storage) -> Findings:
    found = report.questions.get(question or next(iter(report.questions)))
    if not found:
        raise UsageError(
            f"{folder.root} has no question {question}. It has {', '.join(report.questions)}."
        )
    if found.untested:
        raise UsageError(f"{folder.root} has nothing to test. {found.untested}")
    return found


def _stored(folder: Storage, key: str, columns: list[str] | None = None) -> "pa.Table":
    if (table := read_arrow(folder, key, columns)) is None:
        raise DamagedStoreError(f"{folder.place(key)} is lost or damaged. Make the report again.")
    return table
