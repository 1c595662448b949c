"""The stand-in's streams, memory and devices."""

import os
import threading
import weakref
from collections import deque
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

_current = threading.local()
_streams = weakref.WeakValueDictionary()
_one_at_a_time = threading.RLock()  # the simulator runs a single kernel


class Stream:
    def __init__(self, *, non_blocking=False):
        self._queue = deque()
        _streams[self.ptr] = self

    ptr = property(lambda self: id(self))

    def __enter__(self):
        _current.stream = self
        return self

    def __exit__(self, *args):
        del _current.stream

    def synchronize(self):
        with _one_at_a_time:
            while self._queue:
                self._queue.popleft()()


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._stream = None

    def record(self, stream=None):
        self._stream = stream or get_current_stream()

    def synchronize(self):
        self._stream.synchronize()


class MemoryPool:
    def __init__(self):
        self._blocks = weakref.WeakSet()

    def malloc(self, size):
        self._blocks.add(block := _Block(size))
        return block

    def used_bytes(self):
        return sum(block.size for block in list(self._blocks))


class _Block:
    def __init__(self, size):
        self.size = size


def _allocate(size):
    return getattr(_current, "allocator", _Block)(size)


@contextmanager
def using_allocator(allocator=None):
    before, _current.allocator = getattr(_current, "allocator", _Block), allocator
    try:
        yield
    finally:
        _current.allocator = before


def get_current_stream():
    return getattr(_current, "stream", _default_stream)


def get_device_id():
    return 0


def Device(device=None):
    return nullcontext()


def _visible():
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")


runtime = SimpleNamespace(
    streamLegacy=1,
    CUDARuntimeError=type("CUDARuntimeError", (RuntimeError,), {}),
    getDeviceCount=lambda: len(_visible()),
    getDeviceProperties=lambda device: {"name": b"simulator"},
    deviceGetPCIBusId=lambda device: f"0000:0{_visible()[device]}:00.0",
)
memory = SimpleNamespace(OutOfMemoryError=type("OutOfMemoryError", (MemoryError,), {}))
_default_stream = Stream()
