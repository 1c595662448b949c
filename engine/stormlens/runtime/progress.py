"""Progress: a bar on a terminal, and plain log lines anywhere else."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stormlens.errors import without_secrets

log = logging.getLogger("stormlens")
LOG_EVERY_SECONDS = 5.0
WAITING_LINE_SECONDS = 15.0
Advance = Callable[[float], None]


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = without_secrets(record.getMessage()), None
    return True


log.addFilter(_hide_secrets)


@contextmanager
def progress(label: str, total: int, unit: str = "scenes") -> Iterator[Advance]:
    """Yields a function that counts finished work."""
    if not sys.stderr.isatty() or not log.isEnabledFor(logging.INFO):
        with _lines(label, total, unit) as advance:
            yield advance
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn(label, markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn(unit),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def waiting(label: str) -> Iterator[None]:
    """Signs of life during work that cannot say how far it is."""
    started, finished = time.monotonic(), threading.Event()

    def write_lines() -> None:
        while not finished.wait(WAITING_LINE_SECONDS):
            log.info("%s: %.0f s so far", label, time.monotonic() - started)

    log.info("%s", label)
    threading.Thread(target=write_lines, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


@contextmanager
def _lines(label: str, total: int, unit: str) -> Iterator[Advance]:
    """A line now and then, and one at the end; none before a quick failure's own."""
    started = last = time.monotonic()
    done = 0.0

    def write_line() -> None:
        rate = done / (time.monotonic() - started)
        log.info("%s", f"{label}: {done:,.0f} of {total:,} {unit}, {rate:,.1f} a second")

    def advance(amount: float) -> None:
        nonlocal done, last
        done += amount
        if time.monotonic() - last >= LOG_EVERY_SECONDS and round(done) < total:
            last = time.monotonic()
            write_line()

    yield advance
    if done:
        write_line()
