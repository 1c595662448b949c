"""Running tasks on Dask: threads here, or the workers of a cluster, with or without GPUs."""

import ctypes
import math
import platform
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from itertools import chain, islice
from typing import Any, TypeVar

import dask.system
import dask.threaded

from stormlens.runtime.device import Device, Gpu
from stormlens.runtime.progress import log
from stormlens.settings import Compute

Item = TypeVar("Item")
Result = TypeVar("Result")
WAVE_SECONDS = 0.5
WAVES_IN_FLIGHT = 2
FEWEST_TASKS_A_THREAD = 2
MOST_TASKS = 10_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MOST_READERS = 20  # of one GPU; they share a GIL, and each holds a batch in pinned memory


@dataclass(frozen=True)
class Engine:
    get: Callable[[dict[str, Any], list[str]], Any]
    threads: Callable[[], list[int]]
    """Dask's threads on each worker."""
    device: Device = field(default_factory=Device)
    readers: int = 0
    """Threads that feed each GPU. A Dask task then takes a bundle of items, and hands them on."""
    address: str | None = None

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
                threads = self.threads() or [1]
                at_once = self.readers * len(threads) or sum(threads)
                size = int(done * WAVE_SECONDS / max(time.perf_counter() - started, 1e-3))
                size = min(max(size, FEWEST_TASKS_A_THREAD * at_once), MOST_TASKS)
                wave = list(islice(items, min(size, done + 1) if ramp_up else size))
                if not wave:
                    break
                graph = self._graph(function, wave, sum(threads))
                waves.append(callers.submit(self.get, graph, list(graph)))
            if not waves:
                return
            for result in chain.from_iterable(waves.popleft().result()):
                if isinstance(result, _Failure):
                    raise result.error
                done += 1
                yield result

    def _graph(
        self, function: Callable[[Item], Any], wave: list[Item], threads: int
    ) -> dict[str, Any]:
        size = math.ceil(len(wave) / threads) if self.readers else 1
        return {
            f"stormlens-{uuid.uuid4().hex}": (
                partial(_run_bundle, function, wave[start : start + size], self.readers),
            )
            for start in range(0, len(wave), size)
        }


@dataclass(frozen=True)
class _Failure:
    error: Exception


def _run_bundle(
    function: Callable[[Item], Result], items: list[Item], readers: int
) -> list[Result | _Failure]:
    run = partial(_run, function)
    return list(_reader_pool(readers).map(run, items) if readers else map(run, items))


@lru_cache(maxsize=1)
def _reader_pool(readers: int) -> ThreadPoolExecutor:
    """A worker's own, since `dask cuda worker` has a single thread unless it is told otherwise."""
    return ThreadPoolExecutor(readers, thread_name_prefix="stormlens-reader")


def _run(function: Callable[[Item], Result], item: Item) -> Result | _Failure:
    """Dask would return at the first error, and leave the tasks beside it writing."""
    _keep_freed_memory()
    try:
        return function(item)
    except Exception as error:
        return _Failure(error)


@cache
def _keep_freed_memory() -> None:
    """Else glibc returns each chunk's buffer to the system, and the next faults its pages in."""
    if platform.libc_ver()[0] == "glibc":
        for option, size in ((M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, size)


@contextmanager
def start_engine(settings: Compute, has_kernels: bool = True) -> Iterator[Engine]:
    if settings.device == "cpu" and not settings.scheduler:
        workers = settings.workers or _threads_for(dask.system.CPU_COUNT)
        with ThreadPoolExecutor(workers, thread_name_prefix="stormlens") as pool:
            yield Engine(partial(dask.threaded.get, pool=pool), lambda: [workers])
        return
    from stormlens.runtime.cluster import connect, cores_a_gpu

    with connect(settings) as client:
        address = settings.scheduler or client.scheduler_info()["address"]
        engine = Engine(client.get, lambda: list(client.nthreads().values()), address=address)
        if settings.device == "gpu":
            readers = min(_threads_for(cores_a_gpu(client)), MOST_READERS)
            device = Gpu() if has_kernels else Device()
            engine = replace(engine, device=device, readers=settings.workers or readers)
            if not has_kernels:
                log.info("This step only decodes and encodes, which the workers do on their CPUs.")
        yield engine


def _threads_for(cores: int) -> int:
    return cores + max(cores // 4, 1)  # some are always waiting for the disk
