"""CSV as people type it, or save it from a spreadsheet; and CSV that is safe to open in one."""

import csv
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stormlens.archive.storage import PathLike, local_path, read_small_file
from stormlens.errors import UsageError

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


def read_rows(file: PathLike, kind: str, needed: Sequence[str]) -> list[Row]:
    """`kind` is what the file should be, such as "a table of labels"."""
    path = local_path(file)
    try:
        text = read_small_file(path, kind, LARGEST_FILE_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
    text = re.sub(r'\A"?sep=."?', "", text)
    delimiter = max(DELIMITERS, key=text.lstrip().partition("\n")[0].count)
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: check its quotes ({error}).") from None
    lines = [(number, cells) for number, cells in lines if any(cells)]
    headings = [cell.lower() for cell in lines[0][1]] if lines else []
    for name in needed:
        if name not in headings:
            found = ", ".join(headings)[:200] or "nothing"
            raise UsageError(f"{path} is not {kind}: its first row has {found}, but no {name}.")
    if twice := next((name for name in headings[:1000] if name and headings.count(name) > 1), ""):
        raise UsageError(f"{path} has two columns named {twice}. Keep one.")
    rows, width = [], max(place + 1 for place, name in enumerate(headings) if name)
    for number, cells in lines[1:]:
        rows.append(Row(path, number, dict(zip(headings, cells, strict=False))))
        if any(cells[max(width, len(headings)) :]):
            raise rows[-1].error(
                f"it has more cells than headings. Quote text with a {delimiter!r}."
            )
    return rows


def csv_bytes(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""
    stream = io.StringIO()
    csv.writer(stream).writerows(
        [f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row]
        for row in (headings, *rows)
    )
    return stream.getvalue().encode("utf-8-sig")
