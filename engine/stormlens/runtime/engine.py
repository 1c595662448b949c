"""Running tasks on Dask: threads here, or the workers of a cluster."""

import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import dask.system
import dask.threaded
import numpy as np

from stormlens.errors import StormlensError, UsageError
from stormlens.settings import Compute

Item = TypeVar("Item")
Result = TypeVar("Result")
WAVE_SECONDS = 0.5
WAVES_IN_FLIGHT = 2
FEWEST_TASKS_A_THREAD = 2
MOST_TASKS = 10_000
CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Engine:
    get: Callable[[dict[str, Any], list[str]], Any]
    threads: Callable[[], int]

    @contextmanager
    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], ramp_up: bool = False
    ) -> Iterator[Iterator[Result]]:
        """Yields the results in the items' order. No task outlives the block, or a lock around it.

        Dask gets the work in short waves, so that neither graph nor results grow with the archive.
        The next wave is already running while the caller takes in the last.
        With `ramp_up`, no wave is larger than all that has been done so far.
        """
        with ThreadPoolExecutor(WAVES_IN_FLIGHT) as callers:
            yield self._results(callers, function, iter(items), ramp_up)

    def _results(
        self,
        callers: ThreadPoolExecutor,
        function: Callable[[Item], Result],
        items: Iterator[Item],
        ramp_up: bool,
    ) -> Iterator[Result]:
        waves: deque[Future[Any]] = deque()
        started, done = time.perf_counter(), 0
        while True:
            while len(waves) < WAVES_IN_FLIGHT:
                size = int(done * WAVE_SECONDS / max(time.perf_counter() - started, 1e-3))
                size = min(max(size, FEWEST_TASKS_A_THREAD * self.threads()), MOST_TASKS)
                graph = {
                    f"stormlens-{uuid.uuid4().hex}": (partial(_run, function, item),)
                    for item in islice(items, min(size, done + 1) if ramp_up else size)
                }
                if not graph:
                    break
                waves.append(callers.submit(self.get, graph, list(graph)))
            if not waves:
                return
            for result in waves.popleft().result():
                if isinstance(result, _Failure):
                    raise result.error
                done += 1
                yield result


@dataclass(frozen=True)
class _Failure:
    error: Exception


def _run(function: Callable[[Item], Result], item: Item) -> Result | _Failure:
    """Dask would return at the first error, and leave the tasks beside it writing."""
    _keep_freed_memory()
    try:
        return function(item)
    except Exception as error:
        return _Failure(error)


@cache
def _keep_freed_memory() -> None:
    """glibc keeps freed blocks up to the largest it has seen, which saves a scene 3,000 faults."""
    np.empty(31 << 20, np.uint8)


@contextmanager
def start_engine(settings: Compute) -> Iterator[Engine]:
    if settings.device == "gpu":
        raise UsageError("This release has no GPU kernels. Use --device cpu.")
    if settings.scheduler:
        with _connect(settings.scheduler) as client:
            yield Engine(client.get, lambda: max(sum(client.nthreads().values()), 1))
        return
    cores = dask.system.CPU_COUNT
    workers = settings.workers or cores + max(cores // 4, 1)  # some are always waiting for the disk
    with ThreadPoolExecutor(workers, thread_name_prefix="stormlens") as pool:
        yield Engine(partial(dask.threaded.get, pool=pool), lambda: workers)


def _connect(scheduler: str) -> Any:
    from distributed import Client

    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise UsageError(f"{scheduler} is neither a scheduler file nor an address with a port.")
    try:
        where = {"scheduler_file" if is_file else "address": scheduler}
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StormlensError(f"No Dask scheduler answers at {scheduler}: {error}") from None
