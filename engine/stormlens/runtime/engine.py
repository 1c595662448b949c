"""Running tasks on Dask: threads here, or the workers of a cluster."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import dask.system
import dask.threaded

from stormlens.errors import StormlensError, UsageError
from stormlens.settings import Compute

Item = TypeVar("Item")
Result = TypeVar("Result")
WAVE_SECONDS = 1.0
FEWEST_TASKS_A_WORKER = 8
MOST_TASKS = 10_000
CONNECT_SECONDS = 15


@dataclass(frozen=True)
class Engine:
    get: Callable[[dict[str, Any], list[str]], Any]
    threads: Callable[[], int]

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], ramp_up: bool = False
    ) -> Iterator[Result]:
        """Results in the items' order.

        Dask gets about a second of work at a time, so that neither the graph nor the results
        grow with the archive, and items are only made once earlier results have been seen.
        With `ramp_up`, no more is given out at once than has been done so far.
        """
        waiting, size, done = iter(items), 0, 0
        while True:
            size = max(size, FEWEST_TASKS_A_WORKER * self.threads())
            size = min(size, done + 1) if ramp_up else size
            wave = uuid.uuid4().hex
            graph = {
                f"stormlens-{wave}{number:05x}": (partial(function, item),)
                for number, item in enumerate(islice(waiting, size))
            }
            if not graph:
                return
            started = time.perf_counter()
            results = self.get(graph, list(graph))
            size = min(int(size * WAVE_SECONDS / (time.perf_counter() - started)), MOST_TASKS)
            done += len(results)
            yield from results


@contextmanager
def start_engine(settings: Compute) -> Iterator[Engine]:
    if settings.device == "gpu":
        raise UsageError("This release has no GPU kernels. Use --device cpu.")
    if settings.scheduler:
        with _connect(settings.scheduler) as client:
            yield Engine(client.get, lambda: max(sum(client.nthreads().values()), 1))
        return
    workers = settings.workers or dask.system.CPU_COUNT
    # Leaving the pool waits for running tasks, so none outlives the store's lock.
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
