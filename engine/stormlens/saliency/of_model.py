"""An Explainable Boosting Machine on ABI scenes. Its terms' contributions are exact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from stormlens.archive.saliency import SaliencyManifest
from stormlens.archive.schema import INFRARED, VISIBLE
from stormlens.archive.sector import scenes_like_mesoscale
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store
from stormlens.kernels import ebm
from stormlens.kernels.features import FEATURES
from stormlens.kernels.jit import Array
from stormlens.overshoot.derive import recorded_with_box
from stormlens.overshoot.detectors import DetectByModel, choose_method
from stormlens.overshoot.model import Model
from stormlens.runtime.device import Device
from stormlens.saliency.scenes import picture_of, scenes_with, together
from stormlens.saliency.subject import Explained, Explainer, Item, Subject
from stormlens.settings import Saliency

CLASSES = ("no top", "top")


def of_model(store: Store, model: Model | PathLike, settings: Saliency, device: Device) -> Subject:
    method = choose_method(model, settings)
    assert method.model
    method.warn_if_untried(store.manifest.synthetic)
    shape, ids, items = scenes_with(store, settings, [VISIBLE, INFRARED])
    manifest = SaliencyManifest(
        synthetic=store.manifest.synthetic,
        shape=shape,
        terms=tuple(" and ".join(term.features) for term in method.model.terms),
        settings=recorded_with_box(method.recorded, settings.bbox)
        | {"intercept": method.model.intercept},
    )
    detector, terms = cast(DetectByModel, method.detector), method.model.arrays()
    return Subject(
        manifest,
        _OfModel(detector, terms, settings.tile_size, device),
        ids,
        items,
        scenes_like_mesoscale(shape, 1),
    )


@dataclass(frozen=True)
class _OfModel(Explainer):
    detector: DetectByModel
    terms: list[ebm.Term]
    tile_size: int
    device: Device

    def explain(self, items: Sequence[Item]) -> Iterator[Explained | None]:
        for scenes in together(items):
            features, steps, detected = self.detector.whole(scenes, self.tile_size, self.device)
            yield from map(self._of_scene, zip(*features, strict=True), steps, detected)

    def _of_scene(
        self, features: tuple[Array, ...], steps: Array, detected: Array
    ) -> Explained | None:
        if (verdict := detected.max()) < 0:
            return None
        flat = tuple(feature.ravel() for feature in features)
        terms = ebm.contributions(flat, self.detector.tables, self.terms).reshape(-1, *steps.shape)
        chance = (steps * (detected >= 0)).max() / ebm.PROBABILITY_STEPS
        picture = partial(picture_of, "temperature", features[FEATURES.index("temperature")])
        predicted = CLASSES[verdict], chance if verdict else 1 - chance
        return Explained(
            terms.sum(axis=0), *predicted, (len(steps), steps.shape[1]), picture, terms
        )
