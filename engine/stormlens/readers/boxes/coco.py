"""COCO: left, top, width and height in pixels."""

import math
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field

from stormlens.errors import UsageError
from stormlens.readers.boxes import marks
from stormlens.readers.boxes.marks import Mark, Part

OF_THE_TOOL = {"occluded", "rotation", "track_id", "keyframe"}  # CVAT puts them among attributes


class _Image(Part):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Part):
    id: str
    name: str


class _Annotation(Part):
    id: str = ""
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    attributes: dict[str, Any] | list[str] | str = Field(default_factory=dict)
    annotator: str = ""


class _File(Part):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


def read(path: Path, content: Any) -> pd.DataFrame:
    file, origin = marks.validated(_File, content, path, "COCO JSON"), f"{path}, annotation"
    elements = {category.id: category.name for category in file.categories}
    images = {
        own.id: Mark(
            origin, "", own.file_name.strip(), "", own.width or math.nan, own.height or math.nan
        )
        for own in file.images
    }
    if len(images) < len(file.images) or len(elements) < len(file.categories):
        raise UsageError(f"{path} gives one id to two images or categories. Export it again.")
    boxed = {own.image_id for own in file.annotations}
    found = [seen for number, seen in images.items() if number not in boxed]
    for place, own in enumerate(file.annotations):
        if own.image_id not in images or own.category_id not in elements:
            raise UsageError(
                f"{origin} {own.id or place}: the file lacks its image {own.image_id} or its "
                f"category {own.category_id}."
            )
        given = own.attributes if isinstance(own.attributes, dict) else {"": own.attributes}
        terms = marks.attribute_terms({k: v for k, v in given.items() if k not in OF_THE_TOOL})
        (left, top, width, height), degrees = own.bbox, given.get("rotation")
        edges = left, top, left + width, top + height
        if isinstance(degrees, int | float) and math.isfinite(degrees):
            edges = marks.turned(edges, degrees)
        seen = images[own.image_id]._replace(number=own.id or place, annotator=own.annotator)
        found.append(seen.boxed(elements[own.category_id], terms, edges))
    return marks.as_table(found)
