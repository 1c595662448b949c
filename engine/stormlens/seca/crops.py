"""Examples of a concept in images: its boxes, with what lies around them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from stormlens.archive.saliency import overlay_key
from stormlens.errors import FileFormatError
from stormlens.kernels.jit import Array
from stormlens.readers.images import picture_of, read_image
from stormlens.report.pictures import SIDE, jpeg_url
from stormlens.seca.ids import NOT_FOUND
from stormlens.seca.placing import Sights
from stormlens.seca.study import Example, Sought
from stormlens.seca.tabulate import Concept

MARGIN, OUTLINE = 1.5, "#00e5ff"


@dataclass(frozen=True)
class Crops:
    ids: Sequence[str]
    sights: Sights
    boxes: pd.DataFrame
    """The row, and then the edges from 0 to 1."""
    concepts: Sequence[Concept]
    mentions: pd.DataFrame

    def __call__(self, sought: Sequence[Sought]) -> list[Example]:
        boxes = self.boxes.to_numpy(float)[self.mentions["box"]]
        kept = np.isin(boxes[:, 0], [row for row, _ in sought]) & ~np.isnan(boxes).any(axis=1)
        names = np.array([own.name for own in self.concepts], object)[self.mentions["column"][kept]]
        rows, edges, examples = boxes[kept, 0], boxes[kept, 1:], []
        for row, concepts in sought:
            own = [edges[(rows == row) & (names == name)] for name in concepts]
            largest = np.array([max(some, key=_area) for some in own if len(some)])
            picture = self._picture(row)
            examples.append(Example(self.ids[row], _cropped(picture, largest) if picture else None))
        return examples

    def _picture(self, row: int) -> Image.Image | None:
        maps, entry = self.sights.maps, self.sights.entries.iloc[row]
        with suppress(FileFormatError, FileNotFoundError):
            if self.sights.files[row]:
                return picture_of(read_image(self.sights.files[row]))
            if maps and entry.name != NOT_FOUND:
                return picture_of(maps.storage.get(overlay_key(entry["image"])))
        return None


def _area(box: Array) -> float:
    return float((box[2] - box[0]) * (box[3] - box[1]))


def _cropped(picture: Image.Image, shares: Array) -> str:
    """A square around the boxes; or the whole picture, where there are none."""
    size = np.array(picture.size)
    boxes = (shares if len(shares) else np.array([[0, 0, 1, 1]])) * np.tile(size, 2)
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    side = min(max(MARGIN * (high - low).max(), size.max() / 5), size.max())
    corner = ((low + high - side) / 2).clip(
        np.minimum(size - side, 0) / 2, np.maximum(size - side, (size - side) / 2)
    )
    left, top = corner.round().astype(int).tolist()
    crop = picture.crop((left, top, left + round(side), top + round(side))).resize((SIDE, SIDE))
    for box in (boxes[: len(shares)] - np.tile(corner, 2)) * SIDE / side:
        ImageDraw.Draw(crop).rectangle(box.tolist(), outline=OUTLINE, width=2)
    return jpeg_url(crop)
