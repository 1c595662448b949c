"""A user's PyTorch classifier: its predictions, and their saliency."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from stormlens.archive.storage import PathLike, local_path
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.nowcast import loading
from stormlens.nowcast.compute import borrowed, torch_device, torch_threads, weights_of
from stormlens.nowcast.layouts import tensors_in
from stormlens.nowcast.tensors import Tensors
from stormlens.readers.user_tables import read_text
from stormlens.report.memory import digest
from stormlens.runtime.device import Device, Gpu
from stormlens.saliency.convolutions import quicken_convolutions
from stormlens.saliency.smoothgrad import SmoothGrad
from stormlens.settings import Saliency

PIXELS_A_TASK = 1 << 16
TINY = 1e-30
RECORDED = {"samples", "noise", "seed", "mean", "std", "outputs"}


@dataclass(frozen=True)
class Classifier:
    """Small enough to travel with each task. Workers read the factory and the weights."""

    factory: str
    folder: str
    weights: str | None
    settings: Saliency
    shape: tuple[int, int, int]
    """Channels, rows and columns."""
    device: Device
    sha256: str = ""
    classes: tuple[str, ...] = ()
    layout: str = "contiguous_format"

    @classmethod
    def of(
        cls,
        settings: Saliency,
        weights: PathLike | None,
        classes: PathLike | None,
        shape: tuple[int, int, int],
        device: Device,
    ) -> Self:
        """Tried once, on the CPU."""
        for name in ("mean", "std"):
            if len(getattr(settings, name)) not in (1, shape[0]):
                raise UsageError(
                    f"{name} needs one number, or one for each of {shape[0]} channels."
                )
        file = str(local_path(weights)) if weights else None
        untried = cls(*loading.locate(str(settings.network)), file, settings, shape, device)
        with torch_threads(None), torch.no_grad():
            module = untried._built(torch.device("cpu"))
            count = untried._logits(module, torch.zeros(2, *shape)).shape[1]
            untried._check_outputs(module)
            # Convolutions are a fifth faster so, but a network that calls view() cannot take it.
            with suppress(UsageError, RuntimeError):
                faster = replace(untried, layout="channels_last")
                faster._logits(faster._arranged(module), torch.zeros(2, *shape))
                untried = faster
        return replace(
            untried, sha256=untried._digest(module), classes=_class_names(classes, count)
        )

    @property
    def at_once(self) -> int:
        return max(PIXELS_A_TASK // (self.shape[1] * self.shape[2]), 1)

    @property
    def _is_quickened(self) -> bool:
        """Without noise, flat areas leave exact ties, which other rounding would break."""
        is_on_cpu = not isinstance(self.device, Gpu)
        return is_on_cpu and self.layout == "channels_last" and self.settings.noise > 0

    def recorded(self) -> dict[str, Any]:
        return {
            "method": "smoothgrad",
            "network": self.factory,
            "network_sha256": self.sha256,
            "classes_sha256": digest(self.classes),
            "input_size": list(self.shape[1:]),
            **self.settings.model_dump(mode="json", include=RECORDED),
        }

    def __call__(self, inputs: Array, names: Sequence[str]) -> list[tuple[Array, str, float]]:
        """Each input's map, class and probability. Where it is NaN, the network sees the mean."""
        own, device = self.settings, torch_device(self.device)
        mean, std = (np.array(values, np.float32)[:, None, None] for values in (own.mean, own.std))
        known = np.isfinite(inputs)
        given = torch.from_numpy(np.where(known, (inputs - mean) / std, 0)).to(device)
        with borrowed(
            (self.factory, self.sha256, self.layout, self._is_quickened),
            device,
            partial(self._checked, device),
        ) as module:
            logits = partial(self._logits, module)
            with torch.no_grad():
                chances, labels = logits(given).softmax(dim=1).max(dim=1)
            if not (finite := chances.isfinite()).all():
                name = names[int(finite.int().argmin())]
                raise StormlensError(
                    f"The output for {name} is NaN. Check the weights, mean and std."
                )
            smoothgrad = SmoothGrad(own.samples, own.noise, own.seed)
            maps = smoothgrad(logits, given, labels.tolist(), names).sum(dim=1)
        found = np.where(known.all(axis=1), maps.cpu().numpy(), np.nan)
        return list(
            zip(found, (self.classes[n] for n in labels.tolist()), chances.tolist(), strict=True)
        )

    def _built(self, device: torch.device) -> nn.Module:
        module = loading.build_users(self.factory, self.folder, self.weights)
        return self._arranged(module.to(device).eval().requires_grad_(False))

    def _arranged(self, module: Any) -> nn.Module:
        return cast(nn.Module, module.to(memory_format=getattr(torch, self.layout)))

    def _checked(self, device: torch.device) -> nn.Module:
        if self._digest(module := self._built(device)) != self.sha256:
            raise StormlensError(
                f"A worker's {self.factory} has other code or weights than this machine's."
            )
        if self._is_quickened:
            quicken_convolutions(module, self.sha256)
        return module

    def _digest(self, module: nn.Module) -> str:
        return digest(
            Tensors(weights_of(module), {}).sha256(), loading.code_sha256(module, self.factory)
        )

    def _check_outputs(self, module: nn.Module) -> None:
        """Only probabilities stay within 0 and 1, however wild the input."""
        wild = torch.randn(self.shape, generator=torch.Generator().manual_seed(0))
        output = self._output(module, torch.stack([wild, 300 * wild, -300 * wild])).nan_to_num(0.5)
        is_bounded = bool(((output >= 0) & (output <= 1)).all())
        if is_bounded and "outputs" not in self.settings.model_fields_set:
            raise UsageError(
                f"{self.factory} seems to return probabilities. Set outputs to probabilities, "
                "or else to logits."
            )
        if not is_bounded and self.settings.outputs == "probabilities":
            raise UsageError(f"{self.factory} returns values outside 0 to 1. Leave out outputs.")

    def _logits(self, module: nn.Module, inputs: Tensor) -> Tensor:
        """Over (input, class)."""
        output = self._output(module, inputs)
        if self.settings.outputs == "probabilities":
            both = output if output.shape[1] > 1 else torch.cat([1 - output, output], dim=1)
            return (both + TINY).log()
        return output if output.shape[1] > 1 else torch.cat([-output, output], dim=1) / 2

    def _output(self, module: nn.Module, inputs: Tensor) -> Tensor:
        kind = next((w.dtype for w in module.parameters() if w.is_floating_point()), inputs.dtype)
        try:
            found = tensors_in(module(inputs.to(kind, memory_format=getattr(torch, self.layout))))
        except Exception as error:
            raise UsageError(
                f"The network failed on an input of {tuple(inputs.shape)}: {type(error).__name__}: "
                f"{error}. Check input_size, and grey or variables."
            ) from None
        if not found or found[0].shape[:1] != inputs.shape[:1] or np.prod(found[0].shape[2:]) != 1:
            shapes = [tuple(own.shape) for own in found]
            raise UsageError(
                f"The network returns {shapes} for {len(inputs)} inputs, where a classifier gives "
                "a number for each class. For a nowcaster, give its discovery."
            )
        return found[0].float().reshape(len(inputs), -1)


def _class_names(file: PathLike | None, count: int) -> tuple[str, ...]:
    """Names that are spelt alike, as ImageNet's two cranes are, get their numbers."""
    if not file:
        return tuple(f"class {number}" for number in range(count))
    lines = read_text(local_path(file), "a list of classes").splitlines()
    names = list(filter(None, (" ".join(line.split()) for line in lines)))
    if len(names) != count:
        raise UsageError(
            f"{file} names {len(names):,} classes, and the network has {count:,}. Put one on "
            "each line, with no heading."
        )
    uses = Counter(map(str.lower, names))
    return tuple(name + f" {n}" * (uses[name.lower()] > 1) for n, name in enumerate(names))
