"""A user's long table, column by column: CSV, Parquet or a DataFrame."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stormlens.archive.storage import PathLike, local_path
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.readers.user_tables import FORMULA, distinct, lacking, read_lines, read_text

UserTable = PathLike | pd.DataFrame
GROUPED, DECIMAL_COMMA = r"-?[1-9]\d?\d?[{}]\d\d\d", r"-?(0,\d+|\d+,(\d\d?|\d{4,}))"
LARGEST_CSV_BYTES = 512 << 20
LINES_AT_ONCE, MOST_HEADINGS = 512, 100_000


@dataclass(frozen=True)
class Columns:
    """Headings are in lower case, with underscores. The index counts lines or rows."""

    origin: str
    kind: str
    unit: str
    frame: pd.DataFrame

    def error(self, row: int, fault: str) -> UsageError:
        return UsageError(f"{self.origin}, {self.unit} {self.frame.index[row]}: {fault}")

    def find(self, headings: Sequence[str]) -> str | None:
        return next((heading for heading in headings if heading in self.frame), None)

    def require(self, headings: Sequence[str]) -> str:
        if found := self.find(headings):
            return found
        raise lacking(self.origin, self.kind, self.frame.columns, headings[0])

    def text(self, heading: str | None) -> pd.Categorical:
        """All empty without a heading."""
        return recoded(self.frame[heading] if heading else [""] * len(self.frame), _as_text)

    def filled(self, heading: str) -> pd.Categorical:
        if (empty := (text := self.text(heading)) == "").any():
            raise self.error(int(empty.argmax()), f"{heading} is empty. Fill it, or drop the row.")
        return text

    def numbers(self, heading: str, is_small: bool = False) -> Array:
        """NaN where a cell is empty. A number that `is_small` cannot be in thousands."""
        if pd.api.types.is_numeric_dtype(self.frame[heading]):
            return self.frame[heading].to_numpy(float, na_value=np.nan)
        text = self.text(heading)
        spelt = pd.Series(text.categories.astype(str))
        values = pd.to_numeric(spelt.str.replace(",", "."), errors="coerce").to_numpy(float)[
            text.codes
        ]
        grouped = spelt.str.fullmatch(GROUPED.format("." if self._has_decimal_commas else ","))
        for wrong, fault in (
            (~np.isfinite(values) & (text != ""), "is not a number."),
            (
                grouped.to_numpy()[text.codes] & (not is_small),
                "may be thousands or decimals. Write it as 1300, or as 1.3.",
            ),
        ):
            if wrong.any():
                row = int(wrong.argmax())
                raise self.error(row, f"{heading} is {str(text[row])[:40]!r}, which {fault}")
        return np.asarray(values)

    @cached_property
    def _has_decimal_commas(self) -> bool:
        cells = (pd.Series(own.unique()).astype(str) for _, own in self.frame.items())
        return any(own.str.fullmatch(DECIMAL_COMMA).any() for own in cells)


def recoded(values: Any, change: Callable[[Any], str]) -> pd.Categorical:
    """With sorted categories. Each distinct value is changed once."""
    codes, found = pd.factorize(pd.Series(values), use_na_sentinel=False)
    new_codes, names = pd.factorize(
        pd.Index(list(map(change, found.tolist())), dtype=str), sort=True
    )
    return pd.Categorical.from_codes(new_codes[codes], names)


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell[1:] if cell[:1] == "'" and FORMULA.match(cell, 1) else cell.strip()
    return "" if pd.isna(cell) else str(cell).removesuffix(".0")


def as_heading(name: object) -> str:
    return re.sub(r"[\s-]+", "_", str(name).strip().lower())


def read_columns(table: UserTable, kind: str) -> Columns:
    """`kind` is what it should be, such as "a table of boxes"."""
    if isinstance(table, pd.DataFrame):
        origin, unit, frame = "The DataFrame", "row", table
    elif (path := local_path(table)).suffix.lower() == ".parquet" and path.is_file():
        origin, unit, frame = str(path), "row", _from_parquet(path)
    else:
        origin, unit, frame = str(path), "line", _from_csv(path, kind)
    if unit == "row":
        frame = frame.reset_index(drop=frame.index.name in (None, *frame.columns)).dropna(how="all")
        lists = (name for name, own in frame.items() if own.dtype == object)
        frame = frame.assign(**{str(name): frame[name].map(_joined) for name in lists})
    headings = distinct(origin, [as_heading(name) for name in frame.columns])
    return Columns(origin, kind, unit, frame.set_axis(headings, axis=1))


def _joined(cell: Any) -> Any:
    return ",".join(map(str, cell)) if isinstance(cell, list | tuple | set | np.ndarray) else cell


def _from_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path)
    except (pa.ArrowException, OSError):
        raise UsageError(f"{path} is damaged, or is not Parquet.") from None


def _from_csv(path: Path, kind: str) -> pd.DataFrame:
    headings, lines = read_lines(path, read_text(path, kind, LARGEST_CSV_BYTES))
    if len(headings) > MOST_HEADINGS:
        raise UsageError(f"{path} is not {kind}: it has more than {MOST_HEADINGS:,} columns.")
    numbers: list[int] = []
    parts: list[list[Any]] = [[] for _ in headings]
    while some := list(islice(lines, LINES_AT_ONCE)):
        own, rows = zip(*some, strict=True)
        numbers += own
        for part, cells in zip(parts, zip_longest(headings, *rows, fillvalue=""), strict=False):
            part.append(pa.array(cells[1:], pa.string()))
    named = {
        heading: pa.chunked_array(part, pa.string()).dictionary_encode()
        for heading, part in zip(headings, parts, strict=True)
        if heading
    }
    frame: pd.DataFrame = pa.table(named).to_pandas()
    return frame.set_axis(numbers) if named else frame
