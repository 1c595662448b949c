"""Dask clusters: one that is running, or one with a worker for each of this machine's GPUs."""

import logging
import math
import os
import socket
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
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

CONNECT_SECONDS = 15
TASKS_A_GPU = 2  # so that readers have the next task's batches while the last of one finish
# A terminal sends it to the workers too, and the client would wait for their tasks for ever.
IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def connect(settings: Compute) -> Iterator[Client]:
    with _join(settings.scheduler) if settings.scheduler else _start_gpu_workers() as client:
        try:
            yield client
        except KilledWorker as error:
            raise StormlensError(
                f"Workers keep dying on one task, last {error.last_worker.address}. See their "
                "logs; if they ran out of memory, lower --workers or --tile-size."
            ) from None


def _join(scheduler: str) -> Any:
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise UsageError(f"{scheduler} is neither a scheduler file nor an address with a port.")
    try:
        where = {"scheduler_file" if is_file else "address": scheduler}
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StormlensError(f"No Dask scheduler answers at {scheduler}: {error}") from None


@contextmanager
def _start_gpu_workers() -> Iterator[Client]:
    gpus.require_libraries(gpus.KERNEL_LIBRARIES | gpus.CLUSTER_LIBRARIES)
    gpus.require_gpu()
    from dask_cuda import LocalCUDACluster

    # Dask's profiler takes the GIL from the readers, and can deadlock Python 3.11 as one starts.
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


def cores_a_gpu(client: Client) -> int:
    """Checks that every worker has a card, and shares each host's cores among its workers."""
    if not client.nthreads():
        log.info("waiting for a worker to join %s", client.scheduler.address)  # type: ignore[union-attr]
        client.wait_for_workers(1)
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
