"""What the formats of boxes have in common."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from stormlens.errors import UsageError

Point = tuple[float, float]
Edges = tuple[float, float, float, float]
EDGES = ["left", "top", "right", "bottom"]
NO_BOX = "is a {}, which is not read. Draw a box."
UNSET = ("", "false", "none", "__undefined__")


class Mark(NamedTuple):
    """A box; or with no element and no edges, an image that the annotator has looked at."""

    origin: str
    """The file, and what `number` counts in it."""
    number: object
    image: str
    annotator: str = ""
    width: float = math.nan
    """Of the frame that the edges are measured in, if the file says."""
    height: float = math.nan
    element: str = ""
    attributes: str = ""
    """With commas between them."""
    left: float = math.nan
    top: float = math.nan
    right: float = math.nan
    bottom: float = math.nan
    fault: str = ""

    def boxed(self, element: str, attributes: Iterable[str], edges: Edges) -> "Mark":
        return Mark(*self[:6], element, ",".join(attributes), *edges)


class Part(BaseModel):
    """Of a tool's JSON, which has much else in it."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)


def as_table(marks: Iterable[Mark]) -> pd.DataFrame:
    table = pd.DataFrame(list(marks), columns=list(Mark._fields))
    return table.astype(dict.fromkeys(["width", "height", *EDGES], float))


def is_box(marks: pd.DataFrame) -> "pd.Series[bool]":
    return (marks[["element", "attributes", "fault"]] != "").any(axis=1) | marks["left"].notna()


def validated[Parsed](model: type[Parsed], content: Any, path: Path, kind: str) -> Parsed:
    try:
        return TypeAdapter(model).validate_python(content)
    except ValidationError as error:
        mistake = error.errors()[0]
    place = ".".join(map(str, mistake["loc"])) or "the top"
    raise UsageError(f"{path} is not {kind}: at {place}, {mistake['msg'].lower()}.")


def around(points: Sequence[Point]) -> Edges:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def turned(edges: Edges, degrees: float, pivot: Point | None = None) -> Edges:
    """The upright box around one that is turned clockwise, by default about its centre."""
    left, top, right, bottom = edges
    if not degrees or right <= left or bottom <= top:
        return edges
    centre = complex(*pivot or ((left + right) / 2, (top + bottom) / 2))
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    corners = (complex(x, y) for x in (left, right) for y in (top, bottom))
    return around([(z.real, z.imag) for z in (centre + (z - centre) * turn for z in corners)])


def attribute_terms(attributes: Mapping[str, Any]) -> list[str]:
    """A ticked checkbox gives its name, and any other attribute its value."""
    values = (
        (name, str(value).strip())
        for name, given in attributes.items()
        for value in (given if isinstance(given, list) else [given])
    )
    return [
        name if value.lower() == "true" else value
        for name, value in values
        if value.lower() not in UNSET
    ]
