"""A user's own labels of rain systems, as read from their table."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from stormlens.archive.plane import Plane
from stormlens.archive.storage import PathLike
from stormlens.concepts.parts import times_of
from stormlens.concepts.stages import key_of
from stormlens.concepts.systems import EDGES, outline_of
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.nowcast.spec import MINUTE_MS
from stormlens.readers.user_tables import Row, read_rows
from stormlens.settings import Time

MOST_LABELS, MOST_ROWS, LONGEST_LABEL = 64, 200_000, 200
DAY_MS = 1440 * MINUTE_MS
CLOCK = re.compile(r"\d:\d|[T _]00|\d{8}-?00", re.IGNORECASE)  # tells midnight from a bare date
PLACE_WORDS = {"lat", "latitude", "lon", "lng", "longitude", "x", "y", "col"}
_TIME = TypeAdapter(Time)


@dataclass(frozen=True)
class Labels:
    path: str
    names: list[str]
    marks: Array
    """Each row's label, start and end in milliseconds, and row and column or NaN."""

    @property
    def key(self) -> str:
        return key_of(self.names, self.marks.tolist())

    def of(self, table: pd.DataFrame) -> Array:
        """Over (system, label). A mark with no place holds for all the systems of its time."""
        found, times = np.zeros((len(table), len(self.names)), bool), times_of(table)
        if not len(table):
            return found
        near = self.marks[(self.marks[:, 1] <= times.max()) & (self.marks[:, 2] > times.min())]
        top, left, bottom, right = table[list(EDGES)].to_numpy().T
        cell = table["cell_pixels"].iloc[0]
        rows = table[[*EDGES, "cell_pixels", "outline"]].to_dict("records") if len(near) else []
        for label, start, end, y, x in near:
            during = (start <= times) & (times < end)
            if np.isnan(y):
                found[during, int(label)] = True
            for n in np.flatnonzero(during & (top <= y) & (y < bottom) & (left <= x) & (x < right)):
                found[n, int(label)] |= outline_of(rows[n])[
                    int(y - top[n]) // cell, int(x - left[n]) // cell
                ]
        return found


def read_labels(file: PathLike, plane: Plane, step_minutes: float) -> Labels:
    rows, names = read_rows(file, "a table of labels", ["label"]), dict[str, str]()
    if not 0 < len(rows) <= MOST_ROWS:
        raise UsageError(f"{file} has {len(rows):,} rows of labels. Give 1 to {MOST_ROWS:,}.")
    marks, degrees = np.full((len(rows), 5), np.nan), np.full((len(rows), 2), np.nan)
    sides = np.subtract(plane.shape, plane.corner)
    # Were such a column passed over, the row would label every system of its time.
    headings = {heading for row in rows for heading in row.cells}
    misnamed = sorted(h for h in headings if PLACE_WORDS.intersection(re.findall("[a-z]+", h)))
    for row, mark, place in zip(rows, marks, degrees, strict=True):
        if not 0 < len(label := " ".join(row["label"].split())) <= LONGEST_LABEL:
            raise row.error(f"a label needs 1 to {LONGEST_LABEL} characters.")
        names.setdefault(label.casefold(), label)
        if len(names) > MOST_LABELS:
            raise row.error(f"there may be up to {MOST_LABELS} different labels.")
        mark[:3] = list(names).index(label.casefold()), *_period(row, step_minutes)
        if row["latitude"] or row["longitude"]:
            if not plane.is_located:
                raise row.error("this radar grid has no latitudes. Give row and column.")
            place[:] = row.number("latitude"), row.number("longitude")
        elif row["row"] or row["column"]:
            mark[3:] = row.number("row"), row.number("column")
            if not all(0 <= n < side for n, side in zip(mark[3:].round(), sides, strict=True)):
                raise row.error("its row and column lie outside the radar grid.")
        elif other := next((heading for heading in misnamed if row[heading]), ""):
            raise row.error(
                f"head a place as latitude and longitude, or row and column, not as {other[:40]}."
            )
    if (located := ~np.isnan(degrees[:, 0])).any():
        marks[located, 3:] = plane.pixels_at(*degrees[located].T).T
        for n in np.flatnonzero(located & np.isnan(marks[:, 3]))[:1]:
            raise rows[n].error("its latitude and longitude lie outside the radar grid.")
    marks[:, 3:] = marks[:, 3:].round()
    return Labels(str(file), list(names.values()), marks)


def _period(row: Row, step_minutes: float) -> tuple[float, float]:
    if not row["start"] and not row["end"]:
        if not row["time"]:
            raise row.error("it has no time. Fill in a column headed time, or start and end.")
        time, half = _milliseconds(row, "time"), step_minutes * MINUTE_MS / 2
        is_frame = time % DAY_MS or CLOCK.search(row["time"])
        return (time - half, time + half) if is_frame else (time, time + DAY_MS)
    if (start := _milliseconds(row, "start")) >= (end := _milliseconds(row, "end")):
        raise row.error("start must come before end, which is exclusive.")
    return start, end


def _milliseconds(row: Row, heading: str) -> float:
    try:
        return _TIME.validate_python(row[heading].removesuffix("UTC")).timestamp() * 1000
    except ValidationError as error:
        cause = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise row.error(f"{heading} is {row[heading][:40]!r}: {cause}.") from None
