"""Boxes onto their images: which row each belongs to, where it lies, and which cannot be used."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stormlens.archive.saliency import Maps
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.readers.boxes.marks import EDGES
from stormlens.readers.images import Images, size_of
from stormlens.readers.sources import first_few
from stormlens.seca.ids import NOT_FOUND, find_ids

ROUNDING_PIXELS = 1.0
UNMATCHED = "has no prediction of that id."


@dataclass(frozen=True)
class Sights:
    """What there is to see of each row's image."""

    maps: Maps | None
    entries: pd.DataFrame
    """Of the saliency store, with `NOT_FOUND` for the index where a row has none."""
    files: Array
    """Of the images themselves; empty text where there is none."""

    @classmethod
    def of(cls, ids: list[str], maps: Maps | None, images: Images | None) -> Self:
        entries, files = (
            pd.DataFrame(index=np.full(len(ids), NOT_FOUND)),
            np.full(len(ids), "", object),
        )
        if maps:
            mapped = maps.mapped()
            places = find_ids(ids, mapped["image"].tolist())
            entries = mapped.reindex(np.append(mapped.index, NOT_FOUND)[places])
        if images:
            files = np.array([*images.values(), ""], object)[find_ids(ids, list(images))]
            if not files.any():
                raise UsageError(
                    f"None of the images, such as {next(iter(images))}, has a prediction."
                )
        return cls(maps, entries, files)

    def sizes(self, rows: Array) -> Array:
        """Widths and heights; NaN where they are not known."""
        if self.maps:
            return self.entries[["width", "height"]].to_numpy(float)[rows]
        sizes, own = np.full((len(self.files), 2), np.nan), np.unique(rows)
        for row in own[self.files[own] != ""]:
            sizes[row] = size_of(self.files[row])
        return np.asarray(sizes[rows])


def with_rows(marks: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
    codes, names = pd.factorize(marks["image"])
    if not len(names):
        raise UsageError("The boxes' files hold no annotation.")
    if ((places := find_ids(names.tolist(), ids)) == NOT_FOUND).all():
        raise UsageError(
            f"No image of the boxes ({first_few(names.tolist())}) is among those of the "
            f"predictions ({first_few(ids)}). Spell their ids alike."
        )
    return marks.assign(row=places[codes])


def placed(boxes: pd.DataFrame, sights: Sights, size: tuple[int, ...] | None) -> pd.DataFrame:
    """With each one's fault, and its edges from 0 to 1 as `x0` to `y1`, if its frame is known."""
    rows, edges = boxes["row"].to_numpy(), boxes[EDGES].to_numpy(float)
    frames = boxes[["width", "height"]].to_numpy(float, copy=True)
    unknown = ~(frames > 0).all(axis=1)
    frames[unknown] = size[::-1] if size else sights.sizes(rows[unknown])
    is_drawn = ~np.isnan(edges[:, 0])
    if (
        not size
        and (own := unknown & is_drawn).any()
        and (edges[own] <= 1).all()
        and (frames[own] > 2).any()
    ):
        raise UsageError("No box reaches past the first pixel. For fractions, set image_size to 1.")
    limits = np.tile(frames, 2)
    within = np.fmin(edges.clip(0), limits)
    faults = {
        UNMATCHED: rows == NOT_FOUND,
        "has no element.": (boxes["element"] == "").to_numpy(),
        "has no size.": (edges[:, 2:] <= edges[:, :2]).any(axis=1),
        "lies outside the image.": is_drawn & (within[:, 2:] <= within[:, :2]).any(axis=1),
    }
    fault = np.select(list(faults.values()), np.array(list(faults), object), "")
    shares = np.where(is_drawn[:, None], within / limits, np.nan)
    slack = np.fmin(ROUNDING_PIXELS, limits / 100)
    return boxes.assign(
        fault=np.where(boxes["fault"] == "", fault, boxes["fault"]),
        clipped=(abs(edges - within) > slack).any(axis=1),
        **dict(zip(("x0", "y0", "x1", "y1"), shares.T, strict=True)),
    )


def problems_of(boxes: pd.DataFrame) -> pd.DataFrame:
    """The boxes that were set aside or cut back, in words."""
    own = boxes[(boxes["fault"] != "") | boxes["clipped"]]
    where = own["origin"].astype(str) + " " + own["number"].astype(str)
    cut = (
        own["fault"]
        .astype(str)
        .where(own["fault"] != "", "reaches outside the image, and was cut to it.")
    )
    found = own[["image", "element", *EDGES]].assign(problem=cut, set_aside=own["fault"] != "")
    return pd.concat([where.rename("place"), found], axis=1)
