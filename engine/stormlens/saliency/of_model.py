"""An Explainable Boosting Machine on ABI scenes. Its terms' contributions are exact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from stormlens.archive.saliency import SaliencyManifest
from stormlens.archive.sector import scenes_like_mesoscale
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store
from stormlens.kernels import ebm
from stormlens.kernels.jit import Array
from stormlens.overshoot.derive import recorded_with_box
from stormlens.overshoot.detectors import DetectByModel
from stormlens.overshoot.method import by_model
from stormlens.overshoot.model import Model, as_model
from stormlens.runtime.device import Device
from stormlens.saliency.scenes import picture_of, scenes_with, together
from stormlens.saliency.subject import Explained, Explainer, Item, Subject
from stormlens.settings import Saliency

CLASSES = ("no top", "top")


def of_model(store: Store, model: Model | PathLike, settings: Saliency, device: Device) -> Subject:
    model = as_model(model)
    method = by_model(model, settings)
    detector, part = cast(DetectByModel, method.detector), model.parts[settings.part]
    method.warn_if_untried(store.manifest.synthetic)
    shape, ids, items = scenes_with(store, settings, detector.needs[::-1])
    manifest = SaliencyManifest(
        synthetic=store.manifest.synthetic,
        shape=shape,
        terms=tuple(term.name for term in part.terms),
        settings=recorded_with_box(method.recorded, settings.bbox) | {"intercept": part.intercept},
    )
    return Subject(
        manifest,
        _OfModel(detector, part.features, part.arrays(), settings.tile_size, device),
        ids,
        items,
        settings.batch_scenes or scenes_like_mesoscale(shape, 1),
    )


@dataclass(frozen=True)
class _OfModel(Explainer):
    detector: DetectByModel
    features: tuple[str, ...]
    terms: list[ebm.Term]
    tile_size: int
    device: Device

    def explain(self, items: Sequence[Item]) -> Iterator[Explained | None]:
        for scenes in together(items):
            named, steps, detected, _ = self.detector.whole(scenes, self.tile_size, self.device)
            features = (named[name] for name in self.features)
            yield from map(self._of_scene, zip(*features, strict=True), steps, detected)

    def _of_scene(
        self, features: tuple[Array, ...], steps: Array, detected: Array
    ) -> Explained | None:
        if (verdict := detected.max()) < 0:
            return None
        flat = tuple(feature.ravel() for feature in features)
        tables = (self.detector.night or self.detector.day).tables
        terms = ebm.contributions(flat, tables, self.terms).reshape(-1, *steps.shape)
        chance = (steps * (detected >= 0)).max() / ebm.PROBABILITY_STEPS
        picture = partial(picture_of, "temperature", features[self.features.index("temperature")])
        predicted = CLASSES[verdict], chance if verdict else 1 - chance
        return Explained(
            terms.sum(axis=0), *predicted, (len(steps), steps.shape[1]), picture, terms
        )
