"""The threshold with the best CSI, from exact histograms of the model's probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stormlens.errors import StormlensError
from stormlens.kernels import ebm
from stormlens.kernels.histogram import PIXELS, add_to_histogram, blank_histogram
from stormlens.kernels.jit import Array
from stormlens.overshoot.detectors import Detector
from stormlens.overshoot.labels import read_labels
from stormlens.overshoot.method import model_detector
from stormlens.overshoot.model import Model
from stormlens.runtime.batches import Batch, Reduction, reduce
from stormlens.runtime.engine import Engine
from stormlens.runtime.selection import Selection
from stormlens.settings import ByModel, Edit, Label, Train
from stormlens.verify.curves import counts_above
from stormlens.verify.scores import skill_scores


@dataclass(frozen=True)
class CountSteps(Reduction[Array]):
    """Pixels over (detector, label, probability step)."""

    settings: Label
    detectors: list[Detector]

    label = "validating"

    def summarise(self, batch: Batch) -> Array:
        labels, counts = read_labels(batch, self.settings), []
        for detector in self.detectors:
            steps = np.ravel(detector.derive(batch)[1]["probability"])
            add_to_histogram(steps, labels.ravel(), found := blank_histogram(ebm.PROBABILITY_STEPS))
            counts.append(found[..., PIXELS])
        return np.stack(counts)

    def combine(self, total: Array, part: Array) -> Array:
        return np.add(total, part, out=total if total.flags.writeable else None)


def count_steps(
    engine: Engine, parts: Iterable[tuple[Model, str]], scenes: Selection, settings: Train | Edit
) -> Array:
    """Of each model's named part. A night part is counted at all hours, as it was fitted."""
    shared = {"bbox": settings.bbox, "max_zenith": settings.max_zenith}
    detectors: list[Detector] = [
        model_detector(model, ByModel.model_validate({**shared, "part": part}))
        for model, part in parts
    ]
    return reduce(engine, CountSteps(settings, detectors), scenes, len(scenes), settings)


def best_threshold(histogram: Array, advice: str = "") -> tuple[float, float]:
    """The threshold and its CSI. Of several equally good ones, it is the middle one."""
    if not histogram[1].any():
        raise StormlensError(
            "The validation days have no convection that the model assesses, so no threshold can "
            f"be picked. {advice}"
        )
    csi = skill_scores(counts_above(histogram))["csi"][:-1]
    first = int(csi.argmax())
    as_good = np.append(csi[first:] == csi[first], False)
    step = first + (int(as_good.argmin()) - 1) // 2
    return (step + 0.5) / ebm.PROBABILITY_STEPS, float(csi[step])
