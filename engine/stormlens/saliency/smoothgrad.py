"""SmoothGrad (Smilkov et al. 2017), by Captum."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from captum.attr import NoiseTunnel, Saliency
from torch import Tensor

from stormlens.errors import StormlensError, UsageError

PIXELS_A_PASS, PIXELS_A_PASS_ON_GPU = 1 << 16, 1 << 22


class _SeededTunnel(NoiseTunnel):  # type: ignore[misc]
    """Captum draws from the generator that all threads share, so no map could be made twice."""

    generators: list[torch.Generator]

    def _add_noise_to_input(self, inputs: Tensor, share: float, samples: int) -> Tensor:
        copies = []
        for own, generator in zip(inputs, self.generators, strict=True):
            noise = torch.stack(
                [torch.randn(own.shape, generator=generator) for _ in range(samples)]
            )
            copies.append(own + noise.to(own) * (share * (own.max() - own.min())))
        return torch.cat(copies)


@dataclass(frozen=True)
class SmoothGrad:
    samples: int
    noise: float
    seed: int

    def __call__(
        self,
        scores: Callable[[Tensor], Tensor],
        inputs: Tensor,
        targets: Tensor,
        names: Sequence[str],
        pixels: int,
    ) -> Tensor:
        """The mean size of the gradient of each input's target score. Its name seeds its noise."""
        tunnel = _SeededTunnel(Saliency(scores))
        seeds = (zlib.crc32(name.encode(), self.seed) for name in names)
        tunnel.generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        room = PIXELS_A_PASS_ON_GPU if inputs.is_cuda else PIXELS_A_PASS
        try:
            found: Tensor = tunnel.attribute(
                inputs,
                nt_samples=self.samples,
                nt_samples_batch_size=max(room // (pixels * len(inputs)), 1),
                stdevs=float(self.noise),
                target=targets.tolist(),
            )
        except RuntimeError as error:
            if "grad" not in str(error) and "graph" not in str(error):
                raise
            raise UsageError(
                "No gradient leads from the network's output to its input. Rid it of no_grad, "
                f"detach and operations in place. PyTorch says: {str(error).partition('.')[0]}."
            ) from None
        if not (finite := found.flatten(1).isfinite().all(dim=1)).all():
            raise StormlensError(
                f"The gradients for {names[int(finite.int().argmin())]} are NaN or infinite."
            )
        return found.float()
