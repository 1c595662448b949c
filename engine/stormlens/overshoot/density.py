"""Where pixels lie on the curves of a model that does not say so of its training pixels."""

from dataclasses import dataclass

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.scenes import Scenes
from stormlens.kernels.jit import Array
from stormlens.overshoot.curves import curves_of
from stormlens.overshoot.detectors import DetectByModel
from stormlens.overshoot.model import Model
from stormlens.report.subjects import Curve
from stormlens.runtime.batches import Batch, Reduction, reduce
from stormlens.runtime.engine import Engine
from stormlens.settings import Run

ABOUT_SO_MANY_SCENES = 32


@dataclass(frozen=True)
class _CountBins(Reduction[list[Array]]):
    model: Model
    detector: DetectByModel

    label = "counting"

    def summarise(self, batch: Batch) -> list[Array]:
        judged, counts = self.detector.judge(batch), []
        for number, part in enumerate(self.model.parts.values()):
            own = {
                name: plane[judged.decided_by == number] for name, plane in judged.features.items()
            }
            counts += [term.density(own) for term in part.terms]
        return counts

    def combine(self, total: list[Array], part: list[Array]) -> list[Array]:
        return list(map(np.add, total, part))


def curves_over(
    engine: Engine, model: Model, detector: DetectByModel, slabs: list[Scenes], settings: Run
) -> tuple[list[Curve], str]:
    """With the words for whose pixels they are."""
    step = -(-sum(map(len, slabs)) // ABOUT_SO_MANY_SCENES)
    some = [scenes.take(np.arange(0, len(scenes), step)) for scenes in slabs]
    count = sum(map(len, some))
    pixels = reduce(engine, _CountBins(model, detector), some, count, settings)
    curves = [own._replace(pixels=n) for own, n in zip(curves_of(model), pixels, strict=True)]
    return curves, f"{counted(count, 'scene')} of the sources"
