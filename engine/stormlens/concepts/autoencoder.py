"""Step 2: a masked autoencoder of z, trained as one task. Its code is the space `pre`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stormlens.concepts.parts import SEGMENTS, Part, chunk_rows, times_of
from stormlens.concepts.sample import Sample
from stormlens.concepts.stages import Stage
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import PATCHES
from stormlens.nowcast import compute
from stormlens.nowcast.days import TRAINING, VALIDATION, Split
from stormlens.nowcast.tensors import Tensors, prefixed
from stormlens.runtime.device import Device
from stormlens.runtime.engine import stop_if_unwanted
from stormlens.settings import Frozen

HIDDEN, BATCH, STEPS_AN_EPOCH, LEARNING_RATE = 128, 256, 128, 3e-3
BUFFER_BYTES = 48 << 20
DEAD = 1e-4  # a feature's spread, over the mean one


class Encoder(nn.Module):
    """A vector's length, which is mostly its rain's strength, is divided out first."""

    mean: Tensor
    scale: Tensor

    def __init__(self, width: int, latent: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.first, self.last = nn.Linear(width, HIDDEN), nn.Linear(HIDDEN, latent)

    def adapt(self, z: Tensor) -> None:
        unit = functional.normalize(z)
        spread = unit.std(0)
        self.mean = unit.mean(0)
        self.scale = torch.where(spread > DEAD * spread.mean(), 1 / spread, 0)

    def prepared(self, z: Tensor) -> Tensor:
        return functional.normalize(z).sub_(self.mean).mul_(self.scale)

    def forward(self, prepared: Tensor) -> Tensor:
        code: Tensor = self.last(functional.gelu(self.first(prepared)))
        return code

    @torch.no_grad()
    def pre(self, z: Array) -> Array:
        codes = [self(self.prepared(some)) for some in torch.from_numpy(z).split(4096)]
        return functional.normalize(torch.cat(codes)).numpy()

    @torch.no_grad()
    def align(self, prepared: Tensor) -> None:
        """Any linear map of a code decodes as well. In this one, distances are those of the
        vectors that the codes predict, and so they hardly depend on the seed."""
        code = self(prepared).double()
        middle = code.mean(0)
        variances, axes = torch.linalg.eigh(code.T.cov())
        whiten = (axes * variances.clamp(min=1e-9 * variances.max()).rsqrt()).T
        white = ((code - middle) @ whiten.T).float()
        turn, strengths, _ = torch.linalg.svd(white.T @ prepared / len(code), full_matrices=False)
        change = torch.zeros_like(whiten)
        change[: turn.shape[1]] = (turn * strengths / strengths[0]).T.double() @ whiten
        self.last.weight.copy_(change @ self.last.weight.double())
        self.last.bias.copy_(change @ (self.last.bias - middle))


def encoder_of(stored: Tensors) -> Encoder:
    weights = stored.under("encoder.")
    encoder = compute.seeded(0, partial(Encoder, len(weights["mean"]), len(weights["last.bias"])))
    compute.set_weights(encoder, weights)
    return encoder


def masked(prepared: Tensor, share: float, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """With patches left out at random, and where those are."""
    hidden = torch.from_numpy(random.random((len(prepared), PATCHES, 1)) < share).to(prepared)
    patches = prepared.unflatten(1, (PATCHES, -1))
    return (patches * ((1 - hidden) / (1 - share))).flatten(1), hidden


def shuffled(z: Array) -> Array:
    """The control: each feature keeps its values, and loses its ties to the others."""
    return np.random.default_rng(0).permuted(z, axis=0)


class Autoencoding(Frozen):
    latent: int
    mask: float
    epochs: int
    seed: int


@dataclass(frozen=True)
class Training:
    result: Stage
    sample: Stage
    parts: list[tuple[Part, int]] | None
    """With their counts. None for the control, which learns from the shuffled sample."""
    split: Split
    settings: Autoencoding
    device: Device


def train_autoencoder(job: Training) -> None:
    """Each epoch ends in a checkpoint, from which a later run goes on to the same result."""
    with compute.torch_threads():
        chosen = job.settings
        device = compute.torch_device(job.device)
        checkpoint = job.result.beside("checkpoint")
        model, validation, stream = _set_up(job)
        model.to(device)
        encoder, validation = model["encoder"], validation.to(device)
        assert isinstance(encoder, Encoder)
        descent, curve = compute.Descent(model, LEARNING_RATE, chosen.epochs * STEPS_AN_EPOCH), []
        if earlier := checkpoint.find():
            curve = earlier.about["curve"]
            compute.set_weights(model, earlier.under("model."))
            descent.resume(earlier.under("moments."), len(curve) * STEPS_AN_EPOCH)
        for epoch in range(len(curve), chosen.epochs):
            random = np.random.default_rng([chosen.seed, epoch])
            total = torch.zeros((), device=device)
            buffer = encoder.prepared(torch.from_numpy(stream(random)).to(device))
            for rows in torch.from_numpy(
                random.integers(len(buffer), size=(STEPS_AN_EPOCH, BATCH))
            ):
                stop_if_unwanted()
                with compute.mixed_precision(device):
                    loss = _error(model, buffer[rows], chosen.mask, random)
                descent.step(loss)
                total += loss.detach()
            del buffer
            with torch.no_grad():
                held = _error(model, validation, chosen.mask, np.random.default_rng(0))
            curve.append({"training": total.item() / STEPS_AN_EPOCH, "validation": held.item()})
            state = prefixed("model.", compute.weights_of(model)) | prefixed(
                "moments.", descent.moments()
            )
            checkpoint.save(Tensors(state, {"curve": curve}))
        encoder.align(
            encoder.prepared(torch.from_numpy(stream(np.random.default_rng(0))).to(device))
        )
        job.result.save(Tensors(compute.weights_of(model), {"curve": curve}))


def _set_up(job: Training) -> tuple[nn.ModuleDict, Tensor, Callable[[np.random.Generator], Array]]:
    sample = Sample(job.sample.load())
    z = shuffled(sample.z) if job.parts is None else sample.z
    width, latent, training = z.shape[1], job.settings.latent, z[sample.rows(TRAINING)]

    def build() -> nn.ModuleDict:
        decoder = nn.Sequential(nn.Linear(latent, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, width))
        encoder = Encoder(width, latent)
        encoder.adapt(torch.from_numpy(training))
        return nn.ModuleDict({"encoder": encoder, "decoder": decoder})

    model = compute.seeded(job.settings.seed, build)
    validation = model["encoder"].prepared(torch.from_numpy(z[sample.rows(VALIDATION)]))  # type: ignore[operator]
    if job.parts is None:
        return model, validation, partial(_all_of, training)
    return model, validation, partial(_fill_buffer, job.parts, job.split, width)


def _all_of(z: Array, _: np.random.Generator) -> Array:
    return z


def _fill_buffer(
    parts: list[tuple[Part, int]], split: Split, width: int, random: np.random.Generator
) -> Array:
    """Training vectors from chunks in random order, up to a size that no archive changes."""
    size, filled = chunk_rows(width), 0
    chunks = [(part, n) for part, count in parts for n in range(-(-count // size))]
    buffer = np.empty((max(BUFFER_BYTES // (4 * width), BATCH), width), np.float32)
    for place in random.permutation(len(chunks)):
        part, number = chunks[place]
        times = times_of(part.table(SEGMENTS, ["time"]))[number * size : (number + 1) * size]
        if len(rows := np.flatnonzero(split.roles(times) == TRAINING)[: len(buffer) - filled]):
            buffer[filled : filled + len(rows)] = part.chunk("z", width, number)[rows]
            filled += len(rows)
        if filled == len(buffer):
            break
    return buffer[:filled]


def _error(
    model: nn.ModuleDict, prepared: Tensor, share: float, random: np.random.Generator
) -> Tensor:
    """The mean square over the hidden patches. Guessing the mean scores 1."""
    shown, hidden = masked(prepared, share, random)
    misses = (model["decoder"](model["encoder"](shown)) - prepared).unflatten(1, (PATCHES, -1))
    error: Tensor = (misses.square().mean(2, keepdim=True) * hidden).sum() / hidden.sum().clamp(
        min=1
    )
    return error
