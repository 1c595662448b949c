"""Where a task's kernels run. Jobs are written against this, and name no device."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from stormlens.kernels.jit import Array
from stormlens.runtime.gpus import require_gpu


@dataclass(frozen=True)
class Device:
    """The CPU."""

    scenes_at_once = 1  # mesoscale ones; more would not stay in a processor's cache

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        """Host memory for pixels that will be given to `run`."""
        return np.empty(shape, dtype)

    def run[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call a function of arrays. Arguments and result are on the host, and may be in tuples."""
        return function(*arguments)


class Gpu(Device):
    """The card of the worker that a task lands on. Only workers need CuPy."""

    scenes_at_once = 16  # a launch and its small copies hold the GIL, whatever their size

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        pinned: Array = _staging().pinned(shape, dtype)
        return pinned

    def run[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        result: Result = _staging().run_on_card(function, *arguments)
        return result


def _staging() -> ModuleType:
    require_gpu()
    from stormlens.runtime import staging

    return staging
