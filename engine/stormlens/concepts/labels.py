"""A user's own labels of rain systems, and how they match the concepts."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

from stormlens.archive.plane import Plane
from stormlens.archive.storage import PathLike
from stormlens.concepts.parts import SEGMENTS, Part, times_of
from stormlens.concepts.sample import fetch
from stormlens.concepts.stages import key_of
from stormlens.concepts.summary import LabelMatch
from stormlens.concepts.systems import EDGES, outline_of
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.nowcast.sequences import evenly
from stormlens.nowcast.spec import MINUTE_MS
from stormlens.readers.user_tables import Row, read_rows
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import log
from stormlens.settings import Time

MOST_LABELS, MOST_ROWS, LONGEST_LABEL = 64, 200_000, 200
MOST_BYTES = 1 << 25  # of the labelled systems' vectors
DATE_LENGTH = 10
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
        elif other := next((name for name in ("lat", "lon", "x", "y", "col") if row[name]), ""):
            raise row.error(
                f"give a place as latitude and longitude, or row and column, not {other}."
            )
    if (located := ~np.isnan(degrees[:, 0])).any():
        marks[located, 3:] = plane.pixels_at(*degrees[located].T).T
        for n in np.flatnonzero(located & np.isnan(marks[:, 3]))[:1]:
            raise rows[n].error("its latitude and longitude lie outside the radar grid.")
    marks[:, 3:] = marks[:, 3:].round()
    return Labels(str(file), list(names.values()), marks)


def _period(row: Row, step_minutes: float) -> tuple[float, float]:
    def milliseconds(heading: str) -> float:
        try:
            return (
                _TIME.validate_python(row[heading].removesuffix("UTC").strip()).timestamp() * 1000
            )
        except ValidationError:
            raise row.error(
                f"{heading} is {row[heading][:40]!r}. Give time, or start and end, as 2016-06-11 "
                "or 2016-06-11 16:50, in UTC."
            ) from None

    if not row["start"] and not row["end"]:
        time, half = milliseconds("time"), step_minutes * MINUTE_MS / 2
        day = timedelta(days=1).total_seconds() * 1000
        return (time, time + day) if len(row["time"]) <= DATE_LENGTH else (time - half, time + half)
    if (start := milliseconds("start")) >= (end := milliseconds("end")):
        raise row.error("start must come before end, which is exclusive.")
    return start, end


def labelled_systems(
    engine: Engine, labels: Labels, parts: list[Part], width: int
) -> tuple[pd.DataFrame, Array, Array]:
    """Rows, z and labels of the systems that have any; of each label, a bounded number."""
    found = engine.all(partial(_marked, labels), parts)
    counts = [count for count, _, _ in found]
    places = np.concatenate(
        [rows + start for (_, rows, _), start in zip(found, np.cumsum([0, *counts]), strict=False)]
    )
    marked = np.vstack([own for *_, own in found])
    if not len(marked):
        raise UsageError(
            f"No label in {labels.path} meets a rain system. Check that its times are UTC and in "
            "the archive, and that its places lie in the rain."
        )
    if unmet := [name for name, own in zip(labels.names, marked.T, strict=True) if not own.any()]:
        log.warning("No rain system has the label %s.", ", ".join(unmet))
    each = max(MOST_BYTES // (4 * width * len(labels.names)), 50)
    chosen = np.unique(
        np.concatenate([own.nonzero()[0][evenly(own.sum(), each)] for own in marked.T])
    )
    return *fetch(engine, parts, counts, places[chosen], width), marked[chosen]


def _marked(labels: Labels, part: Part) -> tuple[int, Array, Array]:
    marked = labels.of(part.table(SEGMENTS))
    return len(marked), np.flatnonzero(marked.any(axis=1)), marked[marked.any(axis=1)]


def match_labels(names: list[str], marked: Array, members: Array) -> list[LabelMatch]:
    """Over the labelled systems."""
    both = marked.T.astype(float) @ members
    f1 = 2 * both / np.maximum(marked.sum(axis=0)[:, None] + members.sum(axis=0), 1)
    return [
        LabelMatch(
            label=name,
            systems=count,
            concept=scores.argmax() + 1,
            f1=scores.max(),
            shares=shared / count,
        )
        for name, count, scores, shared in zip(names, marked.sum(axis=0), f1, both, strict=True)
        if count
    ]
