"""Label Studio's JSON export: percent of the image, turned about the top left corner."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
from pydantic import AliasChoices, Field, field_validator

from stormlens.errors import UsageError
from stormlens.readers.boxes import marks
from stormlens.readers.boxes.marks import Edges, Mark, Part

KIND = "COCO JSON or Label Studio's export as JSON (not JSON-MIN)"
ID, PICTURE, ELEMENT, ATTRIBUTES = "image_id", "image", "element", "attributes"
LOCAL_FILES = "/data/local-files/?d="
LABELS = AliasChoices(
    "rectanglelabels", "polygonlabels", "ellipselabels", "keypointlabels", "brushlabels", "labels"
)


class _Value(Part):
    x: float | None = None
    y: float = 0
    width: float = 0
    height: float = 0
    rotation: float = 0
    radius_x: float = Field(0, alias="radiusX")
    radius_y: float = Field(0, alias="radiusY")
    points: list[tuple[float, float]] = Field(default_factory=list)
    labels: list[str] = Field(default_factory=list, validation_alias=LABELS)
    words: list[str | list[str]] | str = Field(
        "", validation_alias=AliasChoices("text", "choices", "taxonomy")
    )

    @field_validator("x", "y", "width", "height", "rotation", mode="before")
    @classmethod
    def _null_has_no_size(cls, value: Any) -> Any:
        return value or 0

    def terms(self) -> list[str]:
        listed = [self.words] if isinstance(self.words, str) else self.words
        words = (word if isinstance(word, str) else "".join(word[-1:]) for word in listed)
        return [*self.labels, *filter(None, words)]


class _Result(Part):
    """One control's answer. Those about one region share an id."""

    id: str | None = None
    type: str = ""
    from_name: str = ""
    original_width: float | None = None
    original_height: float | None = None
    value: _Value = Field(default_factory=_Value)


class _Annotation(Part):
    completed_by: Any = None
    was_cancelled: bool = False
    result: list[_Result]


class _Task(Part):
    id: str | None = None
    data: dict[str, Any]
    annotations: list[_Annotation] = Field(
        default_factory=list, validation_alias=AliasChoices("annotations", "completions")
    )


def read(path: Path, content: Any) -> pd.DataFrame:
    listed = [content] if isinstance(content, dict) else content
    tasks, found = marks.validated(list[_Task], listed, path, KIND), []
    for place, task in enumerate(tasks, 1):
        origin, number = f"{path}, task", task.id or place
        if not (image := _image_of(task.data)):
            raise UsageError(f"{origin} {number}: its data has neither {ID} nor {PICTURE}.")
        for turn, own in enumerate(task.annotations):
            who = (
                own.completed_by.get("id")
                if isinstance(own.completed_by, dict)
                else own.completed_by
            )
            if not own.was_cancelled:
                seen = Mark(origin, number, image, f"{path} {turn}" if who is None else str(who))
                found += [seen, *_regions(seen, own.result)]
    return marks.as_table(found)


def _image_of(data: dict[str, Any]) -> str:
    if ID in data:
        return str(data[ID]).strip()
    url = data.get(PICTURE, next(iter(data.values())) if len(data) == 1 else "")
    return unquote(str(url).rpartition(LOCAL_FILES)[2].partition("?")[0])


def _regions(seen: Mark, results: list[_Result]) -> Iterator[Mark]:
    regions: dict[object, list[_Result]] = {}
    for place, result in enumerate(results):
        regions.setdefault(result.id or place, []).append(result)
    for parts in regions.values():
        shapes = [p for p in parts if p.value.x is not None or p.value.points or "brush" in p.type]
        if not shapes:  # an answer about the whole image, or a relation
            continue
        ranked = sorted(parts, key=lambda part: (part.from_name != ELEMENT, not part.value.labels))
        named = [p for p in ranked if p.from_name != ATTRIBUTES and p.value.terms()][:1]
        attributes = [term for part in parts if part not in named for term in part.value.terms()]
        width, height = shapes[0].original_width or 100, shapes[0].original_height or 100
        framed, edges = seen._replace(width=width, height=height), _edges(shapes[0], width, height)
        for element in named[0].value.terms() if named else [""]:
            unread = seen._replace(element=element, fault=marks.NO_BOX.format(shapes[0].type))
            yield framed.boxed(element, attributes, edges) if edges else unread


def _edges(shape: _Result, width: float, height: float) -> Edges | None:
    own, across, down = shape.value, width / 100, height / 100
    if own.points:
        return marks.around([(x * across, y * down) for x, y in own.points])
    if own.x is None or "keypoint" in shape.type:
        return None
    x, y = own.x * across, own.y * down
    left, top = x - own.radius_x * across, y - own.radius_y * down
    right, bottom = x + (own.width + own.radius_x) * across, y + (own.height + own.radius_y) * down
    return marks.turned((left, top, right, bottom), own.rotation, (x, y))
