"""Running tasks on Dask: threads here, or the workers of a cluster, with or without GPUs."""

import ctypes
import math
import platform
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from itertools import chain, islice
from typing import Any

import dask.system
import dask.threaded

from stormlens.archive.s3 import is_s3
from stormlens.archive.storage import PathLike
from stormlens.runtime.device import Device, Gpu
from stormlens.runtime.progress import log
from stormlens.settings import Compute

WAVE_SECONDS = 0.5
WAVES_IN_FLIGHT = 2
FEWEST_TASKS_A_THREAD = 2
MOST_TASKS = 10_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
THREADS_A_CORE_ON_S3, MOST_THREADS_ON_S3 = 4, 64  # most are waiting for the network
MOST_READERS = 20  # of one GPU; they share a GIL, and each holds a batch in pinned memory
_running = threading.local()


@dataclass(frozen=True)
class Engine:
    get: Callable[[dict[str, Any], list[Exception]], Any]
    """Computes a graph's keys. The list gets an entry once the results are no longer wanted."""
    threads: Callable[[], list[int]]
    """Dask's threads on each worker."""
    device: Device = field(default_factory=Device)
    readers: int = 0
    """Threads that feed each GPU. A Dask task then takes a bundle of items, and hands them on."""
    address: str | None = None
    client: Any = None
    """Dask's, on a cluster, for a library that spreads its own work."""

    @contextmanager
    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], ramp_up: bool = False
    ) -> Iterator[Iterator[Result]]:
        """Yields the results in the items' order. No task outlives the block, or a lock around it.

        Dask gets the work in short waves, so that neither graph nor results grow with the archive.
        The next wave is already running while the caller takes in the last.
        With `ramp_up`, no wave is larger than all that has been done so far.
        """
        name = uuid.uuid4().hex
        failures, run = _failures_of(name), partial(_run, name, function)
        with ThreadPoolExecutor(WAVES_IN_FLIGHT) as callers:
            try:
                yield self._results(callers, run, failures, iter(items), ramp_up)
            finally:
                failures[:] = [CancelledError()]

    def one[Item, Result](self, function: Callable[[Item], Result], item: Item) -> Result:
        return self.all(function, [item])[0]

    def all[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        with self.map(function, items) as results:
            return list(results)

    def _results[Item, Result](
        self,
        callers: ThreadPoolExecutor,
        run: Callable[[Item], "Result | _Failure"],
        failures: list[Exception],
        items: Iterator[Item],
        ramp_up: bool,
    ) -> Iterator[Result]:
        waves: deque[Future[Any]] = deque()
        started, done = time.perf_counter(), 0
        while True:
            while len(waves) < WAVES_IN_FLIGHT:
                threads = self.threads() or [1]
                at_once = self.readers * len(threads) or sum(threads)
                size = int(done * WAVE_SECONDS / max(time.perf_counter() - started, 1e-3))
                size = min(max(size, FEWEST_TASKS_A_THREAD * at_once), MOST_TASKS)
                wave = list(islice(items, min(size, done + 1) if ramp_up else size))
                if not wave:
                    break
                graph = self._graph(run, wave, sum(threads))
                waves.append(callers.submit(self.get, graph, failures))
            if not waves:
                return
            for result in chain.from_iterable(waves.popleft().result()):
                if isinstance(result, _Failure):
                    raise result.error
                done += 1
                yield result

    def _graph[Item](
        self, run: Callable[[Item], Any], wave: list[Item], threads: int
    ) -> dict[str, Any]:
        # On a cluster, a task costs a millisecond or two, and carries its own copy of the job.
        tasks = threads if self.readers else FEWEST_TASKS_A_THREAD * threads
        size = math.ceil(len(wave) / tasks) if self.address else 1
        starts = range(0, len(wave), size)
        bundles = (_Bundle(run, wave[start : start + size], self.readers) for start in starts)
        return {bundle.key: (bundle,) for bundle in bundles}


class _Bundle:
    """A Dask task. Its key stands for it, or Dask would hash and print every array in it."""

    def __init__[Item](self, run: Callable[[Item], Any], items: list[Item], readers: int) -> None:
        self.key = f"stormlens-{uuid.uuid4().hex}"
        self._run, self._items, self._readers = run, items, readers

    def __call__(self) -> list[Any]:
        each = _reader_pool(self._readers).map if self._readers else map
        return list(each(self._run, self._items))

    def __dask_tokenize__(self) -> str:
        return self.key


@dataclass(frozen=True)
class _Failure:
    error: Exception


@lru_cache(maxsize=1)
def _reader_pool(readers: int) -> ThreadPoolExecutor:
    """A worker's own, since `dask cuda worker` has a single thread unless it is told otherwise."""
    return ThreadPoolExecutor(readers, thread_name_prefix="stormlens-reader")


def _run[Item, Result](
    name: str, function: Callable[[Item], Result], item: Item
) -> Result | _Failure:
    """Dask would return at the first error, and leave the tasks beside it writing."""
    _keep_freed_memory()
    if not (failures := _failures_of(name)):  # else each would sit out the same time-outs
        try:
            _running.failures = failures
            return function(item)
        except Exception as error:
            failures.append(error)
        finally:
            _running.failures = []
    return _Failure(failures[0])


def stop_if_unwanted() -> None:
    """For a long task to call now and then, so that Ctrl-C or another's failure ends it."""
    if getattr(_running, "failures", None):
        raise CancelledError


@lru_cache(maxsize=8)
def _failures_of(name: str) -> list[Exception]:
    """Of one `map`, in this process."""
    return []


@cache
def _keep_freed_memory() -> None:
    """Else glibc returns each chunk's buffer to the system, and the next faults its pages in."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, size)


@contextmanager
def start_engine(
    settings: Compute, places: Iterable[PathLike] = (), has_kernels: bool = True
) -> Iterator[Engine]:
    """`places` are what the tasks will read and write."""
    if settings.device == "cpu" and not settings.scheduler:
        workers = settings.workers or _threads_for(dask.system.CPU_COUNT, places)
        with ThreadPoolExecutor(workers, thread_name_prefix="stormlens") as pool:
            yield Engine(
                lambda graph, _: dask.threaded.get(graph, list(graph), pool=pool),
                lambda: [workers],
            )
        return
    from stormlens.runtime.cluster import connect, cores_a_gpu

    with connect(settings) as cluster:
        engine = Engine(
            cluster.get, cluster.threads, address=cluster.address, client=cluster.client
        )
        if settings.device == "gpu":
            readers = min(_threads_for(cores_a_gpu(cluster), places), MOST_READERS)
            device = Gpu() if has_kernels else Device()
            engine = replace(engine, device=device, readers=settings.workers or readers)
            if not has_kernels:
                log.info("This step has no work for a card, so the workers do it on their CPUs.")
        yield engine


def _threads_for(cores: int, places: Iterable[PathLike] = ()) -> int:
    threads = cores + max(cores // 4, 1)  # some are always waiting for the disk
    if any(map(is_s3, places)):
        return max(threads, min(THREADS_A_CORE_ON_S3 * cores, MOST_THREADS_ON_S3))
    return threads
