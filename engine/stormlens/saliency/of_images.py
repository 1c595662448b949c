"""A classifier on image files."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from stormlens.archive.saliency import SaliencyManifest
from stormlens.archive.storage import PathLike
from stormlens.errors import FileFormatError, UsageError
from stormlens.readers import images
from stormlens.readers.sources import Sources
from stormlens.runtime.device import Device
from stormlens.saliency.classifier import Classifier
from stormlens.saliency.subject import Explained, Explainer, Item, Subject
from stormlens.settings import Saliency

LONGEST_SIDE, MOST_PIXELS_HELD = 4096, 1 << 20


def of_images(
    sources: Sources,
    weights: PathLike | None,
    classes: PathLike | None,
    settings: Saliency,
    device: Device,
) -> Subject:
    found = images.find_images(sources)
    height, width = settings.input_size or _common_size(found.values())
    shape = 1 if settings.grey else 3, height, width
    classifier = Classifier.of(settings, weights, classes, shape, device)
    recorded = classifier.recorded() | {"grey": settings.grey}
    return Subject(
        SaliencyManifest(shape=(height, width), settings=recorded),
        _OfImages(classifier),
        list(found),
        (Item(image, file, "") for image, file in found.items()),
        settings.batch_scenes or classifier.at_once,
        found,
    )


def _common_size(files: Iterable[str]) -> tuple[int, int]:
    sizes = {size: file for file in files if (size := images.size_of(file))[0] > 0}
    if len(sizes) != 1 or max(next(iter(sizes))) > LONGEST_SIDE:
        some = "; ".join(f"{file} has {h} x {w}" for (w, h), file in list(sizes.items())[:2])
        raise UsageError(
            f"The images are not all of one size up to {LONGEST_SIDE} "
            f"({some or 'none can be read'}). Give the network's as input_size."
        )
    width, height = next(iter(sizes))
    return int(height), int(width)


@dataclass(frozen=True)
class _OfImages(Explainer):
    classifier: Classifier

    def opened(self, item: Item) -> Item:
        content = images.read_image(item.source)
        return item._replace(source=content, key=hashlib.sha256(content).hexdigest()[:32])

    def decoded(self, item: Item) -> Item:
        image, (channels, *shape) = images.decode_image(item.source), self.classifier.shape
        values = images.channels_of(image, (shape[0], shape[1]), channels == 1)
        if not np.isfinite(values).any():
            raise FileFormatError("has no pixel with a value.")
        picture = partial(images.picture_of, item.source)  # so that a batch holds no large one
        if image.mode == "RGB" and image.width * image.height <= MOST_PIXELS_HELD:
            picture = partial(image.copy)
        return item._replace(source=(values, image.size[::-1], picture))

    def explain(self, items: Sequence[Item]) -> Iterator[Explained]:
        found = self.classifier(
            np.stack([item.source[0] for item in items]), [item.image for item in items]
        )
        for item, verdict in zip(items, found, strict=True):
            yield Explained(*verdict, *item.source[1:])
