"""SmoothGrad (Smilkov et al. 2017), by Captum."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from captum.attr import NoiseTunnel, Saliency
from torch import Tensor

from stormlens.errors import StormlensError, UsageError

PASSES = {"cpu": (1 << 18, 128), "cuda": (1 << 22, 1024)}  # most pixels, and most inputs, in one


class _SeededTunnel(NoiseTunnel):  # type: ignore[misc]
    """Captum draws from the generator that all threads share, so no map could be made twice."""

    generators: list[torch.Generator]

    def _add_noise_to_input(self, inputs: Tensor, share: float, samples: int) -> Tensor:
        noise = torch.empty(len(inputs), samples, *inputs.shape[1:])
        for own, generator in zip(noise, self.generators, strict=True):
            own.normal_(generator=generator)
        low, high = inputs.flatten(1).aminmax(dim=1)
        spread = (share * (high - low)).reshape(-1, *[1] * inputs.ndim)
        return noise.to(inputs).mul_(spread).add_(inputs[:, None]).flatten(0, 1)


@dataclass(frozen=True)
class SmoothGrad:
    samples: int
    noise: float
    seed: int

    def __call__(
        self,
        scores: Callable[[Tensor], Tensor],
        inputs: Tensor,
        targets: list[int],
        names: Sequence[str],
    ) -> Tensor:
        """The mean size of the gradient of each input's target score. Its name seeds its noise."""
        tunnel, parts = _SeededTunnel(Saliency(scores)), []
        most_pixels, most_inputs = PASSES[inputs.device.type]
        room = min(max(most_pixels // inputs[0, 0].numel(), 1), most_inputs)
        try:
            for start in range(0, len(inputs), step := max(room // self.samples, 1)):
                own = slice(start, start + step)
                seeds = (zlib.crc32(name.encode(), self.seed) for name in names[own])
                tunnel.generators = [torch.Generator().manual_seed(seed) for seed in seeds]
                settings = {
                    "nt_samples": self.samples,
                    "nt_samples_batch_size": room,
                    "stdevs": float(self.noise),
                }
                parts.append(tunnel.attribute(inputs[own], target=targets[own], **settings))
        except RuntimeError as error:
            if "grad" not in str(error) and "graph" not in str(error):
                raise
            raise UsageError(
                "No gradient leads from the network's output to its input. Rid it of no_grad, "
                f"detach and operations in place. PyTorch says: {str(error).partition('.')[0]}."
            ) from None
        found = torch.cat(parts)
        if not (finite := found.flatten(1).isfinite().all(dim=1)).all():
            raise StormlensError(
                f"The gradients for {names[int(finite.int().argmin())]} are NaN or infinite."
            )
        return found.float()
