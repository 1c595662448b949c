"""Progress: a bar on a terminal, and plain log lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger("stormlens")
LOG_EVERY_SECONDS = 10.0
Advance = Callable[[float], None]


@contextmanager
def progress(label: str, total: int, unit: str = "scenes") -> Iterator[Advance]:
    """Yields a function that counts finished work."""
    if not sys.stderr.isatty() or not log.isEnabledFor(logging.INFO):
        yield _logger(label, total, unit)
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


def _logger(label: str, total: int, unit: str) -> Advance:
    started = last = time.monotonic()
    done = 0.0
    log.info("%s: 0 of %s %s", label, f"{total:,}", unit)

    def advance(amount: float) -> None:
        nonlocal done, last
        done += amount
        if (now := time.monotonic()) - last >= LOG_EVERY_SECONDS:
            last, rate = now, done / (now - started)
            log.info(
                "%s: %s of %s %s, %.1f a second", label, f"{done:,.0f}", f"{total:,}", unit, rate
            )

    return advance
