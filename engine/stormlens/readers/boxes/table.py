"""Boxes as a table, in pixels from the top left corner."""

from typing import Any

import numpy as np
import pandas as pd

from stormlens.readers.boxes.marks import EDGES, Mark
from stormlens.readers.user_columns import UserTable, read_columns, recoded

IMAGE = ("image", "image_id", "image_name", "file_name", "filename", "file", "id")
ELEMENT = ("element", "label", "concept", "category")
ANNOTATOR = ("annotator", "annotator_id", "worker", "worker_id")
STARTS = ("left", "x", "xmin", "x_min", "xtl"), ("top", "y", "ymin", "y_min", "ytl")
ENDS = ("right", "xmax", "x_max", "xbr"), ("bottom", "ymax", "y_max", "ybr")
SIDES = ("width", "w"), ("height", "h")


def read(table: UserTable) -> pd.DataFrame:
    """Beside both corners, width and height are the image's, as in Pascal VOC."""
    own = read_columns(table, "a table of boxes")
    found: dict[str, Any] = dict(Mark._field_defaults) | {
        "origin": recoded(np.zeros(len(own.frame)), lambda _: f"{own.origin}, {own.unit}"),
        "number": own.frame.index.to_numpy(),
        "image": own.filled(own.require(IMAGE)),
        "element": own.text(own.require(ELEMENT)),
        "attributes": own.text(own.find(("attributes", "attribute"))),
        "annotator": own.text(own.find(ANNOTATOR)),
    }
    if own.find([name for names in (*STARTS, *ENDS, *SIDES) for name in names]):
        for axis, (starts, ends, sides) in enumerate(zip(STARTS, ENDS, SIDES, strict=True)):
            found[starts[0]] = start = own.numbers(own.require(starts))
            end = own.find(ends)
            found[ends[0]] = own.numbers(end) if end else start + own.numbers(own.require(sides))
            if size := own.find([f"image_{sides[0]}", *(sides if end else ())]):
                found[SIDES[axis][0]] = own.numbers(size)
        known = np.isfinite([found[edge] for edge in EDGES])
        if (partly := known.any(axis=0) & ~known.all(axis=0)).any():
            raise own.error(int(partly.argmax()), "the box lacks a number. Give all four, or none.")
    return pd.DataFrame(found, columns=list(Mark._fields))
