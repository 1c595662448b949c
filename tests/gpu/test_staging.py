import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
import pytest

from stormlens.errors import StormlensError
from stormlens.kernels.tally import absent, tally
from stormlens.runtime import staging
from stormlens.runtime.device import Gpu

THREADS = 3 * staging.LANES


def test_many_threads_share_a_few_streams_and_bounded_memory():
    card, lock, inside, most, streams = Gpu(), threading.Lock(), set(), [0, 0], set()

    def watched(*arrays):
        with lock:
            inside.add(threading.get_ident())
            streams.add(cupy.cuda.get_current_stream().ptr)
        time.sleep(0.05)
        with lock:
            most[:] = max(most[0], len(inside)), max(most[1], staging.MEMORY.used_bytes())
            inside.remove(threading.get_ident())
        return tally(*arrays)

    def task(number):
        detected = card.empty((1, 32, 128), np.int8)
        detected[:] = np.random.default_rng(number).integers(-1, 2, detected.shape)
        arrays = detected, absent(np.uint8), absent(np.int8)
        return (card.run(watched, *arrays) == tally(*arrays)).all()

    with ThreadPoolExecutor(THREADS) as threads:
        assert all(threads.map(task, range(THREADS)))
    assert 1 < most[0] <= len(streams) <= staging.LANES
    assert 4096 < most[1] <= staging.LANES * (4096 + 512)
    assert staging.MEMORY.used_bytes() == 0


def test_memory_is_plain_whatever_allocator_another_library_has_set():
    with cupy.cuda.using_allocator(lambda size: pytest.fail("the foreign allocator was used")):
        assert Gpu().run(lambda array: array, np.arange(3)).tolist() == [0, 1, 2]


def test_a_full_card_is_named_and_its_lanes_stay_usable():
    def too_large():
        raise cupy.cuda.memory.OutOfMemoryError(2**40, 0)

    for _ in range(staging.LANES + 1):
        with pytest.raises(StormlensError, match=r"too little free memory.*--tile-size"):
            Gpu().run(too_large)
    assert Gpu().run(lambda array: array, np.arange(3)).tolist() == [0, 1, 2]


def test_a_failed_launch_reaches_the_client_as_our_own_error():
    def launch():
        raise type("CUDAError", (Exception,), {"__module__": "cuda.core._utils"})(
            "out of resources"
        )

    with pytest.raises(StormlensError, match="The GPU failed: out of resources"):
        Gpu().run(launch)
    with pytest.raises(ZeroDivisionError):
        Gpu().run(lambda: 1 / 0)


def test_the_hosts_memory_is_not_blamed_on_the_card(monkeypatch):
    def refuse(*_):
        raise cupy.cuda.runtime.CUDARuntimeError(2)

    monkeypatch.setattr(staging.cupyx, "empty_pinned", refuse)
    with pytest.raises(StormlensError, match=r"host cannot pin more memory.*--workers"):
        Gpu().empty((1,), np.int8)
