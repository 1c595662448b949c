import itertools
import os
import resource
import threading
import time

import pytest
from distributed import LocalCluster

from stormlens import StormlensError
from stormlens.runtime.engine import MOST_TASKS, WAVES_IN_FLIGHT, start_engine
from stormlens.settings import Compute


def test_results_come_in_order_from_a_bounded_window_of_work():
    endless = itertools.count()
    with start_engine(Compute(workers=3)) as engine, engine.map(str, endless) as results:
        assert list(itertools.islice(results, 500)) == [str(number) for number in range(500)]
    assert next(endless) <= 500 + WAVES_IN_FLIGHT * MOST_TASKS


def test_no_task_outlives_a_failure():
    started, failed, finished = threading.Event(), threading.Event(), []

    def task(number):
        if number == 1:
            started.wait(5)
            failed.set()
            raise KeyError(number)
        started.set()
        failed.wait(5)
        time.sleep(0.2)
        finished.append(number)

    with start_engine(Compute(workers=2)) as engine:
        with pytest.raises(KeyError), engine.map(task, range(2)) as results:
            list(results)
        assert sorted(finished) == [0]


def test_a_clusters_worker_reuses_the_memory_that_it_frees():
    def page_faults(_):
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        for _ in range(20):
            assert b"x" * (4_000_000 + before % 2)  # as large as a chunk: a thousand pages
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

    with (
        LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        start_engine(Compute(scheduler=cluster.scheduler_address)) as engine,
        engine.map(page_faults, [0]) as faults,
    ):
        assert next(faults) < 3000


def test_a_task_that_keeps_killing_workers_is_an_error_of_ours():
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=1, scheduler_kwargs={"allowed_failures": 0}, **on_loopback
        ) as cluster,
        pytest.raises(StormlensError, match=r"Workers keep dying on one task, last tcp://127"),
        start_engine(Compute(scheduler=cluster.scheduler_address)) as engine,
        engine.map(os._exit, [1]) as results,
    ):
        list(results)
