"""Leaving a run's record and metrics, however it ends."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from stormlens.archive.describe import counted
from stormlens.archive.disk import replace_files
from stormlens.archive.storage import local_path
from stormlens.errors import DONE, SOME_SET_ASIDE, UsageError, explain
from stormlens.jobs.file import Job
from stormlens.jobs.record import Record, StepRecord, versions
from stormlens.runtime.progress import log


@contextmanager
def recording(
    job: Job, now: datetime, started: datetime
) -> Iterator[tuple[Record, Callable[[], None]]]:
    """Yields the record, and a function that saves it, so that a killed run says how far it got."""
    record = Record(
        name=job.name,
        job=str(job.path),
        job_sha256=job.sha256,
        now=now,
        started=started,
        versions=versions(),
        steps=[StepRecord.of(entry.step) for entry in job.steps],
    )
    name = re.sub(r"[^\w-]", "_", job.name, flags=re.ASCII)[:100]
    stamp = f"{started:%Y%m%dT%H%M%S.%f}Z-{uuid.uuid4().hex[:4]}"
    path = local_path(job.header.records) / f"{name}-{stamp}.json"
    if path.parent.is_file():
        raise UsageError(f"{path.parent} is a file, and records needs a folder.")

    def save() -> None:
        record.seconds = (datetime.now(UTC) - started).total_seconds()
        replace_files({path: json.dumps(record.public(), indent=1).encode() + b"\n"})

    with ExitStack() as at_the_end:
        if job.header.metrics:
            from stormlens.jobs import metrics

            file = local_path(job.header.metrics)
            at_the_end.callback(metrics.write_metrics, file, record, metrics.last_success(file))
        at_the_end.callback(save)
        try:
            save()
            yield record, save
        except BaseException as error:
            record.exit_code, record.error = explain(error)
            raise
        record.exit_code = SOME_SET_ASIDE if record.set_aside else DONE
    but = f", but set aside {counted(len(record.set_aside), 'input')}" * bool(record.set_aside)
    log.info("%s is done%s; record in %s", job.name, but, path)
