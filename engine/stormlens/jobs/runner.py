"""`run`: a job file's steps in order, under one set of locks, with a record of what happened."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import stormlens
from stormlens.archive.holding import reserving
from stormlens.archive.storage import PathLike
from stormlens.errors import StormlensError
from stormlens.jobs import freshness
from stormlens.jobs.file import JobStep, read_job
from stormlens.jobs.plan import Plan, plan
from stormlens.jobs.preflight import preflight
from stormlens.jobs.record import Record, StepRecord
from stormlens.jobs.recording import recording
from stormlens.jobs.results import note_result
from stormlens.jobs.step import Step
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.settings import Compute, RunJob, parse


def run(job: PathLike, **settings: Any) -> Record | Plan:
    """Run a job file; with `dry_run`, only plan it. Settings: `settings.RunJob`."""
    chosen, started = parse(RunJob, settings), datetime.now(UTC)
    now = chosen.now or started.replace(microsecond=0)
    read = read_job(job, now, replaying=bool(chosen.now))
    given = chosen.model_dump(include=set(Compute.model_fields), exclude_unset=True)
    read = replace(read, steps=[_computing(entry, given) for entry in read.steps])
    if chosen.dry_run:
        return plan(read.name, now, preflight(read).steps)
    with recording(read, now, started) as (record, save):
        checked = preflight(read)
        with reserving(checked.outputs), _shared_gpus(checked.steps) as gpus:
            complaints = [
                _run_step(entry, noted, save, now, gpus)
                for entry, noted in zip(checked.steps, record.steps, strict=True)
            ]
        # Only now, so that one late feed does not hold up the work on all that did arrive.
        if complaint := next(filter(None, complaints), None):
            raise StormlensError(complaint)
    return record


def _computing(entry: JobStep, given: dict[str, Any]) -> JobStep:
    computes = isinstance(entry.step, Compute)
    return entry._replace(step=entry.step.model_copy(update=given)) if computes else entry


def _run_step(
    entry: JobStep, record: StepRecord, save: Callable[[], None], now: datetime, gpus: str | None
) -> str | None:
    """Returns what is wrong with the age of its scenes, if anything."""
    step, keywords, started = entry.step, entry.step.keywords(), time.perf_counter()
    log.info("%s", entry.title)
    if entry.excuse:
        log.info("%s", entry.excuse)
        record.status = "done"
        return None
    record.status = "unfinished"
    save()
    with entry.named_in_errors():
        try:
            shared = {"scheduler": gpus} if _starts_gpus(step) else {}
            note_result(step, getattr(stormlens, step.function)(**keywords | shared), record)
        finally:
            record.seconds = time.perf_counter() - started
        record.status = "done"
        record.newest_scenes, record.newest_labels = found = freshness.newest(step)
    complaint = freshness.complaint(step, found, now)
    return complaint and f"{entry.title}: {complaint}"


def _starts_gpus(step: Step) -> bool:
    return isinstance(step, Compute) and step.device == "gpu" and not step.scheduler


@contextmanager
def _shared_gpus(entries: list[JobStep]) -> Iterator[str | None]:
    """GPU workers are slow to start, and a machine with none should fail before any work."""
    with ExitStack() as stack:
        needed = any(_starts_gpus(entry.step) for entry in entries)
        yield stack.enter_context(start_engine(Compute(device="gpu"))).address if needed else None
