"""CSV as people type it, or save it from a spreadsheet; and CSV that is safe to open in one."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stormlens.archive.storage import PathLike, local_path, read_small_file
from stormlens.errors import UsageError

if TYPE_CHECKING:
    import pandas as pd

LARGEST_FILE_BYTES = 64 << 20
DELIMITERS = ",;\t"
FORMULA = re.compile(r"\s*[=+\-@]")


@dataclass(frozen=True)
class Row:
    """Headings are in lower case, and cells have no spaces at their ends."""

    path: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, heading: str) -> str:
        return self.cells.get(heading, "")

    def error(self, fault: str) -> UsageError:
        return UsageError(f"{self.path}, line {self.line}: {fault}")

    def number(self, heading: str) -> float:
        try:
            value = float(self[heading].replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{heading} is {self[heading][:40]!r}, which is not a number.")
        return value

    def ordinal(self, heading: str, last: int) -> int:
        if (value := self.number(heading)) % 1 or not 1 <= value <= last:
            raise self.error(f"{heading} must be a whole number from 1 to {last}.")
        return int(value)


def read_text(path: Path, kind: str, most_bytes: int = LARGEST_FILE_BYTES) -> str:
    """`kind` is what the file should be, such as "a table of labels"."""
    try:
        text = read_small_file(path, kind, most_bytes).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        form = "CSV UTF-8" if "table" in kind else "UTF-8"
        raise UsageError(f"{path} is not UTF-8 text. Save it as {form}.")
    return text


def read_rows(file: PathLike, kind: str, needed: Sequence[str]) -> list[Row]:
    path = local_path(file)
    headings, lines = read_lines(path, read_text(path, kind))
    for name in needed:
        if name not in headings:
            raise lacking(path, kind, headings, name)
    return [Row(path, line, dict(zip(headings, cells, strict=False))) for line, cells in lines]


def lacking(origin: object, kind: str, headings: Iterable[str], name: str) -> UsageError:
    found = ", ".join(headings)[:200] or "nothing"
    return UsageError(
        f"{origin} is not {kind}: its first row has {found}, but no {name}. Name the columns there."
    )


def distinct(origin: object, headings: list[str]) -> list[str]:
    if twice := next((name for name, n in Counter(headings).items() if name and n > 1), ""):
        raise UsageError(f"{origin} has two columns named {twice}. Keep one.")
    return headings


def read_lines(path: Path, text: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The headings, and the number and cells of each line below them that is not empty."""
    text = re.sub(r'\A"?sep=."?', "", text)
    delimiter = max(DELIMITERS, key=text[: 1 << 20].lstrip().partition("\n")[0].count)
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)

    def lines() -> Iterator[tuple[int, list[str]]]:
        width = 0
        try:
            for cells in reader:
                if any(cells := list(map(str.strip, cells))):
                    if len(cells) > (width := width or len(cells)) and any(cells[width:]):
                        fault = (
                            f"it has more cells than headings. Quote text with a {delimiter!r}, "
                            "and keep the headings in the first row."
                        )
                        raise Row(path, reader.line_num, {}).error(fault)
                    yield reader.line_num, cells
        except csv.Error as error:
            raise Row(path, reader.line_num, {}).error(f"check its quotes ({error}).") from None

    rest = lines()
    return distinct(path, [cell.lower() for cell in next(rest, (0, []))[1]]), rest


def frame_csv_bytes(table: "pd.DataFrame") -> bytes:
    """As `csv_bytes`, with empty cells for missing values."""
    return csv_bytes(list(table.columns), cells_of(table))


def cells_of(table: "pd.DataFrame") -> list[list[Any]]:
    """Row by row, with None for what is missing."""
    return list(np.where(table.isna(), np.array(None), table.to_numpy(object)).tolist())


def csv_bytes(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    stream = io.StringIO()
    csv.writer(stream).writerows(
        [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row]
        for row in (headings, *rows)
    )
    return stream.getvalue().encode("utf-8-sig")
