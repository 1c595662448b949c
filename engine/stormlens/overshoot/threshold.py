"""The threshold with the best CSI, from exact histograms of the model's probabilities."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from stormlens.errors import StormlensError
from stormlens.kernels import ebm
from stormlens.kernels.features import FEATURES
from stormlens.kernels.histogram import PIXELS, add_to_histogram, blank_histogram
from stormlens.kernels.jit import Array
from stormlens.kernels.parts import EXTENDED_FEATURES
from stormlens.overshoot.labels import read_labels
from stormlens.overshoot.model import Part
from stormlens.overshoot.scan import extract_features
from stormlens.runtime.batches import Batch, Reduction, reduce
from stormlens.runtime.engine import Engine
from stormlens.runtime.selection import Selection
from stormlens.settings.tops import Learn
from stormlens.verify.curves import counts_above
from stormlens.verify.scores import skill_scores


@dataclass(frozen=True)
class CountSteps(Reduction[Array]):
    """Pixels over (part, label, probability step). The parts share one pass for the features."""

    settings: Learn
    parts: list[tuple[tuple[str, ...], ebm.Tables]]

    label = "validating"

    def summarise(self, batch: Batch) -> Array:
        extended = any(names != FEATURES for names, _ in self.parts)
        found = extract_features(batch, self.settings.max_zenith, self.settings.bbox, extended)
        features = dict(zip(EXTENDED_FEATURES, found.values, strict=False))
        labels, counts = read_labels(batch, self.settings, features["temperature"]).ravel(), []
        for names, tables in self.parts:
            steps = ebm.probability_steps(tuple(features[name].ravel() for name in names), tables)
            add_to_histogram(steps, labels, histogram := blank_histogram(ebm.PROBABILITY_STEPS))
            counts.append(histogram[..., PIXELS])
        return np.stack(counts)

    def combine(self, total: Array, part: Array) -> Array:
        return np.add(total, part, out=total if total.flags.writeable else None)


def count_steps(engine: Engine, parts: Iterable[Part], scenes: Selection, settings: Learn) -> Array:
    """A night part is counted at all hours, as it was fitted."""
    job = CountSteps(settings, [(part.features, part.tables()) for part in parts])
    return reduce(engine, job, scenes, len(scenes), settings)


def best_threshold(histogram: Array, advice: str) -> tuple[float, float]:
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
