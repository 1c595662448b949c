"""Answering a command's questions, and writing the report."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from stormlens.archive.describe import counted
from stormlens.archive.folders import claim, folder_at, require_own_folder
from stormlens.archive.holding import holding
from stormlens.archive.storage import PathLike, Storage
from stormlens.errors import SetAside
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import log
from stormlens.seca import files
from stormlens.seca.page import report_page
from stormlens.seca.study import Question, study
from stormlens.seca.summary import SUMMARY, Findings, Report
from stormlens.seca.typicality import warn_of_few
from stormlens.settings import Compute, Study


@dataclass(frozen=True)
class Analysis:
    summary: Report
    tables: dict[str, pd.DataFrame]
    """By their files' names without .csv, such as concepts or false_alarms/rules."""
    page: Path
    set_aside: tuple[SetAside, ...] = ()
    """The first thousand boxes that could not be used."""


@contextmanager
def reporting(output: PathLike) -> Iterator[Storage]:
    require_own_folder(place := folder_at(output), files.KIND)
    with holding(place) as folder:
        yield folder


def publish(
    engine: Engine,
    folder: Storage,
    report: Report,
    questions: Mapping[str, Question],
    settings: Study,
    of_inputs: Mapping[str, pd.DataFrame] | None = None,
    set_aside: tuple[SetAside, ...] = (),
) -> Analysis:
    """An earlier report is replaced once all of the new one is worked out."""
    answers = {
        name: study(engine, question, settings, f"{name}/" * (len(questions) > 1))
        for name, question in questions.items()
    }
    recorded = settings.model_dump(mode="json", exclude=set(Compute.model_fields)) | report.settings
    findings = {name: answer.findings for name, answer in answers.items()}
    report = report.model_copy(update={"settings": recorded, "questions": findings})
    tables, content = dict(of_inputs or {}), dict[str, bytes]()
    for answer in answers.values():
        within, question = answer.findings.folder, answer.question
        tables |= {f"{within}{name}.csv": table for name, table in answer.tables.items()}
        content |= {within + k: v for k, v in files.table_files(question.rows, question.table)}
    content |= {name: files.as_csv(table, report.synthetic) for name, table in tables.items()}
    content[files.PAGE] = report_page(report, answers, tables.get(files.PROBLEMS)).encode()
    claim(folder, files.KIND)
    earlier = [files.PROBLEMS, files.SUGGESTIONS, *files.OF_A_QUESTION]
    earlier += [f"{name}/{file}" for name in files.QUESTIONS for file in files.OF_A_QUESTION]
    # Without its summary, a half-written report is never queried.
    folder.delete([SUMMARY, *(name for name in earlier if name not in content)])
    folder.put(content)
    folder.put({SUMMARY: report.model_dump_json(indent=1).encode() + b"\n"})
    for own in findings.values():
        _log(own, settings)
    log.info("report%s in %s", " of synthetic data" * report.synthetic, folder.place(files.PAGE))
    named = {name.removesuffix(".csv"): table for name, table in tables.items()}
    return Analysis(report, named, Path(folder.place(files.PAGE)), set_aside)


def _log(found: Findings, settings: Study) -> None:
    if found.untested:
        log.warning("%s %s Not assessed: %d.", found.title, found.untested, found.not_assessed)
        return
    tested = f"{len(found.significant):,} of {counted(sum(found.columns.values()), 'concept')}"
    log.info("%s Significant: %s, over %s", found.title, tested, counted(found.rows, found.unit))
    if found.rule_length and not settings.rule_length:
        log.warning(
            "Rules stop at %d concepts: longer ones pass max_rules, which is %d.",
            found.rule_length,
            settings.max_rules,
        )
    warn_of_few(None if settings.method == "paper" else found.blocks)
    for one in [one for one in found.significant if not one["adds_nothing"]][:5]:
        log.info("  %s: %s in %s", one["concept"], one["direction"], one["class"])
