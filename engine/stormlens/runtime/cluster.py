"""Dask clusters: one that is running, or one with a worker for each of this machine's GPUs."""

import json
import logging
import math
import os
import socket
import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import dask.config
import dask.system
from distributed import Client, KilledWorker

from stormlens.archive.describe import counted
from stormlens.errors import StormlensError, UsageError
from stormlens.runtime import gpus
from stormlens.runtime.progress import log
from stormlens.settings import Compute
from stormlens.version import __version__

CONNECT_SECONDS = 15
WORKERLESS_SECONDS = 600
POLL_SECONDS = 1.0
TASKS_A_GPU = 2  # so that readers have the next task's batches while the last of one finish
# A terminal sends it to the workers too, and the client would wait for their tasks for ever.
IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


most_workers: ContextVar[int | None] = ContextVar("most_workers", default=None)
"""Set by a benchmark, to leave some of a cluster's workers idle."""


@dataclass(frozen=True)
class Cluster:
    client: Client
    address: str
    chosen: list[str] | None
    """The workers to use; with None, all that there are or will be."""

    def threads(self) -> list[int]:
        with self._naming_failures():
            return list(self.client.nthreads(self.chosen).values())

    def get(self, graph: dict[str, Any], unwanted: list[Exception]) -> Any:
        with self._naming_failures():
            futures = self.client.get(graph, list(graph), workers=self.chosen, sync=False)
            for future in reversed(futures):
                while not future.done():
                    with suppress(TimeoutError):
                        future.exception(timeout=POLL_SECONDS)
                    if not future.done():
                        self.await_worker(unwanted)
            return self.client.gather(futures)

    def await_worker(self, unwanted: Sequence[Exception] = ()) -> None:
        """Dask would wait for ever, and the store's lock with it."""
        if self.threads():
            return
        log.info("waiting for a worker to join %s", self.address)
        deadline = time.monotonic() + WORKERLESS_SECONDS
        while not self.threads():
            if unwanted or time.monotonic() > deadline:
                raise StormlensError(
                    f"{self.address} has had no worker for {WORKERLESS_SECONDS} s. Start some, "
                    "and run the same command again."
                )
            time.sleep(POLL_SECONDS / 5)

    def require_same_release(self) -> None:
        with self._naming_failures():
            answers = self.client.run(_release, on_error="return")
        for worker, release in answers.items():
            if release != __version__ and not isinstance(release, OSError):  # or it has just left
                found = f"stormlens {release}" if isinstance(release, str) else "no such stormlens"
                raise UsageError(f"The worker {worker} has {found}. Install {__version__} there.")

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise StormlensError(
                f"Workers keep dying on one task, last {error.last_worker.address}. See their "
                "logs; if they ran out of memory, lower --workers or --tile-size."
            ) from None
        except Exception as error:
            lost = isinstance(error, OSError | CancelledError) or self.client.status != "running"
            if not lost:
                raise
            raise StormlensError(
                f"The scheduler at {self.address} is gone. Start it, and run the same command "
                "again."
            ) from None


def _release() -> str:
    return __version__


@contextmanager
def connect(settings: Compute) -> Iterator[Cluster]:
    # A task carries its job, which can hold a table of megabytes. Users can do nothing about that.
    warnings.filterwarnings("ignore", "Sending large graph", UserWarning, "distributed")
    with _join(settings.scheduler) if settings.scheduler else _start_gpu_workers() as client:
        chosen = sorted(client.nthreads())[:most] if (most := most_workers.get()) else None
        cluster = Cluster(client, settings.scheduler or client.scheduler_info()["address"], chosen)
        cluster.await_worker()
        cluster.require_same_release()
        yield cluster


def _join(scheduler: str) -> Any:
    address = _address_in(scheduler) if Path(scheduler).is_file() else scheduler
    if ":" not in address:
        raise UsageError(
            f"{scheduler} is neither a scheduler file nor an address with a port. Give "
            "tcp://HOST:PORT, or the file that `dask scheduler --scheduler-file` writes."
        )
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StormlensError(f"No Dask scheduler answers at {scheduler}: {error}") from None


def _address_in(file: str) -> str:
    """Empty if it has none. Dask's own reading of such a file ends in a failed assertion."""
    try:
        return str(json.loads(Path(file).read_bytes())["address"])
    except (ValueError, LookupError, TypeError):
        return ""


@contextmanager
def _start_gpu_workers() -> Iterator[Client]:
    gpus.require_libraries(gpus.KERNEL_LIBRARIES | gpus.CLUSTER_LIBRARIES)
    gpus.require_gpu()
    from dask_cuda import LocalCUDACluster

    # Dask's profiler takes the GIL from the readers.
    with _main_script_hidden(), dask.config.set({"distributed.worker.profile.enabled": False}):
        try:
            cluster = LocalCUDACluster(
                threads_per_worker=TASKS_A_GPU,
                # Workers keep no arrays between tasks, so there is nothing to spill.
                memory_limit=None,
                device_memory_limit=None,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
                preload=[IGNORE_CTRL_C],
            )
        except Exception as error:
            raise StormlensError(f"The GPU workers did not start: {error}.") from error
        with cluster, Client(cluster, set_as_default=False) as client:
            # dask-cuda keeps a worker to the cores near its card, but decoding needs them all.
            client.run(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            yield client


@contextmanager
def _main_script_hidden() -> Iterator[None]:
    """A new worker would run the caller's script again, up to a guard that it may not have."""
    main = vars(sys.modules["__main__"])
    hidden = {name: main[name] for name in ("__file__", "__spec__") if main.get(name)}
    main.update(dict.fromkeys(hidden))
    try:
        yield
    finally:
        main.update(hidden)


def cores_a_gpu(cluster: Cluster) -> int:
    """Checks that every worker has a card, and shares each host's cores among its workers."""
    client = cluster.client
    answers = client.run(_describe_worker, on_error="return")
    for address, answer in answers.items():
        if isinstance(answer, Exception):
            raise UsageError(f"On the worker {address}: {answer}")
    workers: list[_Worker] = list(answers.values())
    cards = counted(len({(worker.host, worker.card) for worker in workers}), "GPU")
    names = ", ".join(sorted({worker.card_name for worker in workers}))
    log.info("%s on %s: %s", counted(len(workers), "worker"), cards, names)
    if min(client.nthreads().values()) < TASKS_A_GPU:
        log.info("Workers started with --nthreads %d would keep their readers busier.", TASKS_A_GPU)
    sharing = Counter((worker.host, worker.affinity) for worker in workers)
    return min(
        math.ceil(worker.cores / sharing[worker.host, worker.affinity]) for worker in workers
    )


class _Worker(NamedTuple):
    host: str
    affinity: frozenset[int]
    cores: int
    card: str
    card_name: str


def _describe_worker() -> _Worker:
    gpus.require_gpu()
    affinity, cores = frozenset(os.sched_getaffinity(0)), dask.system.cpu_count()
    return _Worker(socket.gethostname(), affinity, cores, gpus.card_address(), gpus.card_name())
