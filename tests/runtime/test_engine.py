import itertools
import threading

import pytest

from stormlens.runtime.engine import MOST_TASKS, WAVES_IN_FLIGHT, start_engine
from stormlens.settings import Compute


def test_results_come_in_order_from_a_bounded_window_of_work():
    endless = itertools.count()
    with start_engine(Compute(workers=3)) as engine, engine.map(str, endless) as results:
        assert list(itertools.islice(results, 500)) == [str(number) for number in range(500)]
    assert next(endless) <= 500 + WAVES_IN_FLIGHT * MOST_TASKS


def test_no_task_outlives_a_failure():
    failed, finished = threading.Event(), []

    def task(number):
        if number == 1:
            failed.set()
            raise KeyError(number)
        failed.wait(0.2)
        finished.append(number)

    with start_engine(Compute(workers=2)) as engine:
        with pytest.raises(KeyError), engine.map(task, range(4)) as results:
            list(results)
        assert sorted(finished) == [0, 2, 3]
