"""The threshold with the best CSI, from exact histograms of the model's probabilities."""

from dataclasses import dataclass

import numpy as np

from stormlens.archive.schema import MISSING_FLAG
from stormlens.errors import StormlensError
from stormlens.kernels import ebm
from stormlens.kernels.jit import Array
from stormlens.overshoot.detectors import DetectByModel
from stormlens.overshoot.labels import read_labels
from stormlens.runtime.batches import Batch, Reduction
from stormlens.settings import Train

BINS = ebm.PROBABILITY_STEPS + 1


@dataclass(frozen=True)
class CountSteps(Reduction[Array]):
    """Pixels over (label, probability step)."""

    settings: Train
    detector: DetectByModel

    label = "validating"

    def summarise(self, batch: Batch) -> Array:
        steps = self.detector.derive(batch)[1]["probability"]
        labels = read_labels(batch, self.settings)
        labels[steps == ebm.MISSING_PROBABILITY] = MISSING_FLAG
        return np.stack([np.bincount(steps[labels == label], minlength=BINS) for label in (0, 1)])

    def combine(self, total: Array, part: Array) -> Array:
        return np.add(total, part, out=total if total.flags.writeable else None)


def best_threshold(histogram: Array) -> tuple[float, float]:
    """The threshold and its CSI. Of several equally good ones, it is the middle one."""
    if not histogram[1].any():
        raise StormlensError(
            "The validation days have no convection in daylight, so no threshold can be picked. "
            "Add days, raise --validation-share or change --seed."
        )
    false_alarms, hits = histogram.sum(axis=1, keepdims=True) - histogram.cumsum(axis=1)
    csi = (hits / (histogram[1].sum() + false_alarms))[:-1]
    first = int(csi.argmax())
    as_good = np.append(csi[first:] == csi[first], False)
    step = first + (int(as_good.argmin()) - 1) // 2
    return (step + 0.5) / ebm.PROBABILITY_STEPS, float(csi[step])
