"""Running PyTorch inside a task: its device, its threads and its seeds."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import nn

from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.runtime.device import Device, Gpu

_SEEDING, _ONE_ON_THE_CARD = threading.Lock(), threading.Lock()
_idle: dict[Hashable, list[Any]] = {}


def torch_device(device: Device) -> torch.device:
    if isinstance(device, Gpu) and not torch.cuda.is_available():
        raise UsageError(
            f"--device gpu finds no card through PyTorch {torch.__version__}. Install its CUDA "
            "build on the workers, or use --device cpu."
        )
    return torch.device("cuda" if isinstance(device, Gpu) else "cpu")


@contextmanager
def torch_threads(count: int | None = 1) -> Iterator[None]:
    """Dask runs tasks side by side, and one thread also makes a result the same on any number."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def borrowed[Built](
    key: Hashable, device: torch.device, build: Callable[[], Built]
) -> Iterator[Built]:
    """A copy of a network for this thread alone, since it may keep a state. Copies are reused."""
    key = key, device.type
    with _ONE_ON_THE_CARD if device.type == "cuda" else nullcontext(), torch_threads():
        for other in [other for other in list(_idle) if other != key]:
            _idle.pop(other, None)
        try:
            copy = _idle.get(key, []).pop()
        except IndexError:
            copy = build()
        yield copy
        _idle.setdefault(key, []).append(copy)


def seeded[Built](seed: int, build: Callable[[], Built]) -> Built:
    """Layers draw their first weights from a generator that all threads share."""
    with _SEEDING, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build()


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda")


class Descent:
    """AdamW, at a rate that rises over the first tenth of the steps and then falls to nothing."""

    def __init__(self, module: nn.Module, rate: float, steps: int) -> None:
        self.optimiser = torch.optim.AdamW(module.parameters(), rate, fused=True)
        self.done, self._rate, self._steps = 0, rate, steps

    def step(self, loss: torch.Tensor) -> None:
        passed = (self.done + 0.5) / self._steps
        self.optimiser.param_groups[0]["lr"] = self._rate * min(passed / 0.1, (1 - passed) / 0.9)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()
        self.done += 1

    def moments(self) -> dict[str, Array]:
        states = self.optimiser.state_dict()["state"].items()
        return {f"{n}.{key}": v.cpu().numpy() for n, state in states for key, v in state.items()}

    def resume(self, moments: Mapping[str, Array], done: int) -> None:
        whole = self.optimiser.state_dict()
        for name, values in moments.items():
            number, key = name.split(".")
            whole["state"].setdefault(int(number), {})[key] = torch.tensor(values)
        self.optimiser.load_state_dict(whole)
        self.done = done


def weights_of(module: nn.Module) -> dict[str, Array]:
    """NumPy has no bfloat16, which float32 holds exactly."""
    return {
        name: (value.float() if value.dtype == torch.bfloat16 else value).cpu().numpy().copy()
        for name, value in module.state_dict().items()
    }


def set_weights(module: nn.Module, weights: Mapping[str, Array]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
