"""A classifier on an archive's scenes, with variables as its channels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from PIL import Image

from stormlens.archive.physical import Grid, Physical, physical_variable
from stormlens.archive.saliency import SaliencyManifest
from stormlens.archive.scenes import Scenes
from stormlens.archive.sector import scenes_like_mesoscale
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store
from stormlens.archive.window import Shape, Window
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.runtime.device import Device
from stormlens.runtime.selection import Box, inside_box, radar_window
from stormlens.saliency.classifier import Classifier
from stormlens.saliency.scenes import picture_of, scenes_with, together
from stormlens.saliency.subject import Explained, Explainer, Item, Subject
from stormlens.settings import Saliency


def of_scenes(
    store: Store,
    weights: PathLike | None,
    classes: PathLike | None,
    settings: Saliency,
    device: Device,
) -> Subject:
    plane, box = store.manifest.plane, settings.bbox
    if box and Grid.of(store.manifest) != Grid():
        raise UsageError(
            f"{store.path} is not on its archive's grid, which bbox needs. Leave it out."
        )
    names = settings.variables or ("rain_rate" if plane else "temperature",)
    variables = {name: physical_variable(store.schema, name, store.path) for name in names}
    shape, ids, items = scenes_with(store, settings, [own.layer for own in variables.values()])
    window = radar_window(box, plane, shape) if plane else Window.whole(shape)
    finest = window.zoomed(max(own.zoom for own in variables.values()))
    height, width = settings.input_size or finest.shape
    classifier = Classifier.of(settings, weights, classes, (len(names), height, width), device)
    recorded = classifier.recorded() | {"variables": list(names), "bbox": box and list(box)}
    manifest = SaliencyManifest(
        synthetic=store.manifest.synthetic, shape=(height, width), settings=recorded
    )
    explainer = _OfScenes(classifier, variables, window, None if plane else box)
    return Subject(
        manifest,
        explainer,
        ids,
        items,
        settings.batch_scenes or min(classifier.at_once, scenes_like_mesoscale(window.shape, 4)),
    )


@dataclass(frozen=True)
class _OfScenes(Explainer):
    classifier: Classifier
    variables: dict[str, Physical]
    window: Window
    box: Box | None

    def _inputs(self, scenes: Scenes) -> Iterator[Array]:
        fields = [own.read(scenes, self.window) for own in self.variables.values()]
        if self.box:
            outside = ~inside_box(self.box, scenes.rows, self.window)
            for field, own in zip(fields, self.variables.values(), strict=True):
                field[outside.repeat(own.zoom, 1).repeat(own.zoom, 2)] = np.nan
        for channels in zip(*fields, strict=True):
            yield np.stack([_resized(field, self.classifier.shape[1:]) for field in channels])

    def explain(self, items: Sequence[Item]) -> Iterator[Explained | None]:
        inputs = (own for scenes in together(items) for own in self._inputs(scenes))
        items = [item._replace(source=own) for item, own in zip(items, inputs, strict=True)]
        seen = [item for item in items if np.isfinite(item.source).all(axis=0).any()]
        names = [item.image for item in seen]
        verdicts = self.classifier(np.stack([item.source for item in seen]), names) if seen else []
        found = dict(zip(names, verdicts, strict=True))
        for item in items:
            picture = partial(picture_of, next(iter(self.variables)), item.source[0])
            verdict = found.get(item.image)
            yield verdict and Explained(*verdict, self.classifier.shape[1:], picture)


def _resized(field: Array, shape: Shape) -> Array:
    """A pixel is missing if any that it is made from is."""
    return np.asarray(Image.fromarray(field).resize(shape[::-1], Image.Resampling.BILINEAR))
