"""An Explainable Boosting Machine on ABI scenes. Its terms' contributions are exact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

from stormlens.archive.saliency import SaliencyManifest
from stormlens.archive.schema import INFRARED, VISIBLE
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store
from stormlens.kernels import ebm
from stormlens.kernels.features import FEATURES
from stormlens.overshoot.derive import recorded_with_box
from stormlens.overshoot.detectors import DetectByModel, choose_method
from stormlens.overshoot.model import Model
from stormlens.runtime.device import Device
from stormlens.saliency.scenes import picture_of, scenes_with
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
    return Subject(manifest, _OfModel(detector, terms, settings.tile_size, device), ids, items, 1)


@dataclass(frozen=True)
class _OfModel(Explainer):
    detector: DetectByModel
    terms: list[ebm.Term]
    tile_size: int
    device: Device

    def explain(self, items: Sequence[Item]) -> Iterator[Explained | None]:
        for item in items:
            features, steps, detected = self.detector.whole(
                item.source, self.tile_size, self.device
            )
            if not (assessed := detected >= 0).any():
                yield None
                continue
            flat = tuple(feature.ravel() for feature in features)
            terms = ebm.contributions(flat, self.detector.tables, self.terms).reshape(
                -1, *item.source.shape
            )
            chance, is_top = steps[assessed].max() / ebm.PROBABILITY_STEPS, bool(detected.max())
            picture = partial(picture_of, "temperature", features[FEATURES.index("temperature")][0])
            yield Explained(
                terms.sum(axis=0),
                CLASSES[is_top],
                chance if is_top else 1 - chance,
                item.source.shape,
                picture,
                terms,
            )
