"""`run`: a job file's steps in order, under one set of locks, with a record of what happened."""

import json
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import stormlens
from stormlens.archive.disk import replace_files
from stormlens.archive.holding import reserving
from stormlens.archive.storage import PathLike, local_path
from stormlens.errors import DONE, SOME_SET_ASIDE, StormlensError, UsageError, explain
from stormlens.jobs import freshness, steps
from stormlens.jobs.file import Job, JobStep, read_job
from stormlens.jobs.plan import Plan, plan
from stormlens.jobs.preflight import Preflight, naming
from stormlens.jobs.record import Record, StepRecord, versions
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
        return plan(read.name, now, Preflight(read).steps)
    with _recording(read, now, started) as record:
        checked = Preflight(read)
        with reserving(checked.outputs), _shared_gpus(checked.steps) as gpus:
            complaints = [
                _run_step(entry, noted, now, gpus)
                for entry, noted in zip(checked.steps, record.steps, strict=True)
            ]
        # Only now, so that one late feed does not hold up the work on all that did arrive.
        if complaint := next(filter(None, complaints), None):
            raise StormlensError(complaint)
    return record


def _computing(entry: JobStep, given: dict[str, Any]) -> JobStep:
    computes = isinstance(entry.step, Compute)
    return entry._replace(step=entry.step.model_copy(update=given)) if computes else entry


def _run_step(entry: JobStep, record: StepRecord, now: datetime, gpus: str | None) -> str | None:
    """Returns what is wrong with the age of its scenes, if anything."""
    step, keywords, started = entry.step, entry.step.keywords(), time.perf_counter()
    log.info("%s", entry.title)
    if entry.excuse:
        log.info("%s", entry.excuse)
        record.status = "done"
        return None
    record.status = "unfinished"
    with naming(entry):
        try:
            shared = {"scheduler": gpus} if _starts_gpus(step) else {}
            _note_result(step, getattr(stormlens, step.function)(**keywords | shared), record)
        finally:
            record.seconds = time.perf_counter() - started
        record.status = "done"
        record.newest_scenes, record.newest_labels = found = freshness.newest(step)
    complaint = freshness.complaint(step, found, now)
    return complaint and f"{entry.title}: {complaint}"


def _note_result(step: steps.Step, result: Any, record: StepRecord) -> None:
    match step:
        case steps.WritingStep() | steps.SecaSaliency():
            record.counts = dict(result.pixels)
            record.scenes, record.pixels = result.written, record.counts.pop("all", 0)
            record.unchanged, record.repaired = result.unchanged, result.repaired
            record.set_aside = list(result.set_aside)
            record.still_set_aside = result.still_set_aside
        case steps.Verify() | steps.Demo():
            from stormlens.verify.scores import COUNTS

            record.scenes, record.pixels = result.counted, result.counted_pixels
            record.unchanged = len(result.tables["by_scene"]) - result.counted
            record.counts = {name: getattr(result.summary, name) for name in COUNTS}
        case steps.OfDetections():
            record.scenes, record.unchanged = result.read, result.scenes - result.read
            if isinstance(step, steps.Catalog):
                record.counts = {"tops": len(result.tops), "tracks": result.tops["track"].nunique()}
        case steps.Check():
            record.scenes, record.pixels = result.scenes, result.pixels
        case steps.Apply():
            record.scenes, record.unchanged = result.written, result.unchanged
            record.counts = {f"concept_{n}": count for n, count in result.systems.items()}
        case steps.Discover():
            record.scenes = result.summary.scenes * ("segments" in result.seconds)
            record.unchanged = result.summary.scenes - record.scenes
            record.counts = {f"concept_{c.number}": c.systems for c in result.summary.concepts}
        case steps.SecaAnalyze() | steps.SecaNowcast() | steps.SecaTops():
            record.set_aside = list(result.set_aside)
            for name, found in result.summary.questions.items():
                record.counts |= {
                    f"{name}_rows": found.rows,
                    f"{name}_significant": len(found.significant),
                }
        case steps.SecaQuery():
            for line in result.to_string().splitlines():
                log.info("%s", line)
        case (
            steps.Info()
            | steps.Bench()
            | steps.Similar()
            | steps.Survey()
            | steps.Edit()
            | steps.Compare()
        ):
            for line in str(result).splitlines():
                log.info("%s", line)


def _starts_gpus(step: steps.Step) -> bool:
    return isinstance(step, Compute) and step.device == "gpu" and not step.scheduler


@contextmanager
def _shared_gpus(entries: list[JobStep]) -> Iterator[str | None]:
    """GPU workers are slow to start, and a machine with none should fail before any work."""
    with ExitStack() as stack:
        needed = any(_starts_gpus(entry.step) for entry in entries)
        yield stack.enter_context(start_engine(Compute(device="gpu"))).address if needed else None


@contextmanager
def _recording(job: Job, now: datetime, started: datetime) -> Iterator[Record]:
    """The record is written at the start too, so that a killed run leaves one."""
    record = Record(
        name=job.name,
        job=str(job.path),
        job_sha256=job.sha256,
        now=now,
        started=started,
        versions=versions(),
        steps=[_blank_record(entry.step) for entry in job.steps],
    )
    name = re.sub(r"[^\w-]", "_", job.name, flags=re.ASCII)[:100]
    stamp = f"{started:%Y%m%dT%H%M%S.%f}Z-{uuid.uuid4().hex[:4]}"
    path = local_path(job.header.records) / f"{name}-{stamp}.json"
    if path.parent.is_file():
        raise UsageError(f"{path.parent} is a file, and records needs a folder.")

    def save() -> None:
        replace_files({path: json.dumps(record.public(), indent=1).encode() + b"\n"})

    with ExitStack() as at_the_end:
        if job.header.metrics:
            from stormlens.jobs import metrics

            file = local_path(job.header.metrics)
            at_the_end.callback(metrics.write_metrics, file, record, metrics.last_success(file))
        at_the_end.callback(save)
        try:
            save()
            yield record
            record.exit_code = SOME_SET_ASIDE if record.set_aside else DONE
            log.info("%s is done; record in %s", job.name, path)
        except BaseException as error:
            record.exit_code, record.error = explain(error)
            raise
        finally:
            record.seconds = (datetime.now(UTC) - started).total_seconds()


def _blank_record(step: steps.Step) -> StepRecord:
    settings = step.model_dump(mode="json", include=step.keywords().keys() - set(step.arguments))
    return StepRecord(command=step.command, arguments=step.places(), settings=settings)
