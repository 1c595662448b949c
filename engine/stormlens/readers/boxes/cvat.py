"""CVAT for images 1.1: corners in pixels, turned about the centre."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import pandas as pd

from stormlens.errors import UsageError
from stormlens.readers.boxes import marks
from stormlens.readers.boxes.marks import Edges, Mark

WANTED = 'Export it as "CVAT for images 1.1".'


def read(path: Path, text: str) -> pd.DataFrame:
    if "<!ENTITY" in text:
        raise UsageError(f"{path} declares XML entities, which CVAT does not. {WANTED}")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise UsageError(f"{path} is not whole XML ({error}). {WANTED}") from None
    if root.tag != "annotations" or root.find("track") is not None:
        raise UsageError(f"{path} holds no annotated images of CVAT. {WANTED}")
    return marks.as_table(mark for image in root.findall("image") for mark in _marks(path, image))


def _marks(path: Path, image: Element) -> Iterator[Mark]:
    origin, number = f"{path}, image", image.get("id", "")
    try:
        size = _numbers(image, "width", "height")
        yield (seen := Mark(origin, number, image.attrib["name"].strip(), "", size[0], size[1]))
        for shape in image:
            given = {own.get("name", ""): own.text for own in shape.findall("attribute")}
            if edges := _edges(shape):
                yield seen.boxed(shape.attrib["label"], marks.attribute_terms(given), edges)
            else:
                yield seen._replace(
                    element=shape.get("label", ""), fault=marks.NO_BOX.format(shape.tag)
                )
    except KeyError as error:
        raise UsageError(f"{origin} {number}: {error} is missing. {WANTED}") from None
    except ValueError as error:
        raise UsageError(f"{origin} {number}: a coordinate is wrong ({str(error)[:80]}).") from None


def _edges(shape: Element) -> Edges | None:
    match shape.tag:
        case "box":
            left, top, right, bottom = _numbers(shape, "xtl", "ytl", "xbr", "ybr")
        case "ellipse":
            x, y, across, down = _numbers(shape, "cx", "cy", "rx", "ry")
            left, top, right, bottom = x - across, y - down, x + across, y + down
        case "mask":
            left, top, width, height = _numbers(shape, "left", "top", "width", "height")
            right, bottom = left + width, top + height
        case "polygon":
            values = list(map(_number, re.split("[,;]", shape.attrib["points"])))
            return marks.around(list(zip(values[::2], values[1::2], strict=True)))
        case _:
            return None
    return marks.turned((left, top, right, bottom), _number(shape.get("rotation", "0")))


def _numbers(element: Element, *names: str) -> list[float]:
    return [_number(element.attrib[name]) for name in names]


def _number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value
