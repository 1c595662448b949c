"""Fitting the U-Net, as one task."""

from dataclasses import dataclass

import dask.system
import numpy as np
import torch
from torch.nn import functional

from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import WET_MM_H
from stormlens.nowcast import compute
from stormlens.nowcast.sequences import Sequences
from stormlens.nowcast.skill import reaching
from stormlens.nowcast.spec import Spec
from stormlens.nowcast.unet import STRIDE, UNet
from stormlens.runtime.device import Device
from stormlens.runtime.engine import stop_if_unwanted

CROP, MOST_CROPS, MOST_CROPS_A_FRAME, VALIDATION_CROPS = 64, 8192, 64, 1024
BATCH, LEARNING_RATE, UNKNOWN = 16, 6e-3, -100
CUTS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class Fit:
    spec: Spec
    training: Sequences
    validation: Sequences
    steps: int
    seed: int
    threads: int | None
    device: Device


def fit_unet(job: Fit) -> tuple[dict[str, Array], list[float]]:
    """Its weights, and for each threshold the cut with the best CSI on the validation days."""
    spec, random = job.spec, np.random.default_rng(job.seed)
    device, crops = compute.torch_device(job.device), _crops(job.training, MOST_CROPS, random)
    unet = compute.seeded(job.seed, lambda: UNet(spec.frames, len(spec.thresholds) + 1))
    unet.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    edges = torch.tensor(spec.thresholds, device=device)

    def inputs_and_classes(some: Array) -> tuple[torch.Tensor, torch.Tensor]:
        rain = torch.from_numpy(some).to(device)
        classes = torch.bucketize(rain[:, -1].contiguous(), edges, right=True)
        return rain[:, :-1].nan_to_num(0), classes.masked_fill(rain[:, -2:].isnan().any(1), UNKNOWN)

    with compute.torch_threads(min(job.threads or 8, dask.system.CPU_COUNT)):
        descent = compute.Descent(unet, LEARNING_RATE, job.steps)
        for _ in range(job.steps):
            stop_if_unwanted()
            inputs, classes = inputs_and_classes(crops[random.integers(len(crops), size=BATCH)])
            with compute.mixed_precision(device):
                loss = functional.cross_entropy(unet(inputs), classes, reduction="sum")
            descent.step(loss / classes.numel())
        del crops
        unet.eval()
        crops = _crops(job.validation, VALIDATION_CROPS, random)
        counts = np.zeros((len(edges), 2, len(CUTS) + 1))
        for some in np.array_split(crops, -(-len(crops) // BATCH)):
            inputs, classes = inputs_and_classes(some)
            with torch.no_grad():
                chances = unet(inputs).softmax(1).permute(0, 2, 3, 1)[classes >= 0].cpu().numpy()
            bins = (reaching(chances) * (len(CUTS) + 1)).astype(int).clip(0, len(CUTS))
            observed = classes[classes >= 0].cpu().numpy()
            for n, tally in enumerate(counts):
                places = (observed > n) * tally.shape[1] + bins[:, n]
                tally += np.bincount(places, minlength=tally.size).reshape(tally.shape)
    false_alarms, hits = counts[..., :0:-1].cumsum(axis=-1)[..., ::-1].swapaxes(0, 1)
    csi = hits / np.maximum(counts[:, 1].sum(axis=1, keepdims=True) + false_alarms, 1)
    cuts = np.where(csi.any(axis=1), CUTS[csi.argmax(axis=1)], 0.5)
    return compute.weights_of(unet), cuts.tolist()


def _crops(sequences: Sequences, most: int, random: np.random.Generator) -> Array:
    """Over (crop, frame, y, x), each around a wet pixel. Their number bounds the memory."""
    shape = np.array(sequences.view.shape)
    sides = np.minimum(shape // STRIDE * STRIDE, CROP)
    each = min(int(shape.prod() // sides.prod()), MOST_CROPS_A_FRAME)
    wet = sequences.take(sequences.column("wet_pixels") > 0).spread(most // each)
    each = each if each == 1 else min(most // max(len(wet), 1), 2 * each)
    crops = np.empty((len(wet) * each, sequences.members.shape[1], *sides), np.float32)
    count = 0
    for _, (rain,) in wet.batches(1):
        stop_if_unwanted()
        if len(places := np.argwhere(rain[-2] >= WET_MM_H)):
            corners = random.choice(places, each) - random.integers(sides, size=(each, 2))
            for top, left in corners.clip(0, shape - sides):
                crops[count] = rain[:, top : top + sides[0], left : left + sides[1]]
                count += 1
    if not count:
        raise StormlensError(
            "There are too few wet frames: the days for training or for validation have no rain "
            "with a whole sequence around it. Ingest more rain, or widen the window or bbox."
        )
    return crops[:count]
