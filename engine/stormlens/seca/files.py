"""The tables in a report's folder."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.tables import table_bytes
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.readers.user_tables import cells_of, csv_bytes, frame_csv_bytes
from stormlens.seca.table import Table, unpacked

KIND, PAGE = "seca", "index.html"
PROBLEMS, SUGGESTIONS, ROWS = "problems.csv", "suggested_synonyms.csv", "rows.parquet"
OF_A_QUESTION = (
    ROWS,
    *(f"{name}.csv" for name in ("concepts", "by_class", "rules", "comparison")),
    *(f"{name}.{ending}" for name in ("binary", "numerical") for ending in ("csv", "parquet")),
)
QUESTIONS = ("heavy_rain", "false_alarms")  # with a folder each
MOST_CSV_CELLS = 5_000_000


def require_apart(output: PathLike, inputs: Iterable[object]) -> None:
    """No input may be a file that the report replaces."""
    own = {
        (local_path(output) / name).resolve() for name in (PROBLEMS, SUGGESTIONS, *OF_A_QUESTION)
    }
    for given in inputs:
        if isinstance(given, str | os.PathLike) and local_path(given).resolve() in own:
            raise UsageError(f"The report would replace {given}. Copy it out of that folder first.")


def as_csv(table: pd.DataFrame, synthetic: bool = False) -> bytes:
    own = table.reset_index(drop=table.index.name is None).drop(columns="concepts", errors="ignore")
    return frame_csv_bytes(own.assign(synthetic=True) if synthetic else own)


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [dict(zip(table.columns, row, strict=True)) for row in cells_of(table)]


def table_files(rows: pd.DataFrame, table: Table) -> Iterator[tuple[str, bytes]]:
    """As Parquet, and where a spreadsheet could hold them, as CSV too."""
    yield ROWS, table_bytes(rows)
    names = list(map(str, table.names))
    # Arrow keeps booleans as bits in the same order, so these need no copy.
    flags = [
        pa.Array.from_buffers(pa.bool_(), table.rows, [None, pa.py_buffer(b)]) for b in table.bits
    ]
    yield "binary.parquet", table_bytes(pa.table(flags, names), False)
    if table.values is not None:
        yield "numerical.parquet", table_bytes(pa.table(list(table.values), names), False)
    if 0 < table.rows * len(names) <= MOST_CSV_CELLS:
        yield "binary.csv", _wide_csv(rows, names, unpacked(table.bits, table.rows))
        if table.values is not None:
            yield "numerical.csv", _wide_csv(rows, names, table.values)


def _wide_csv(rows: pd.DataFrame, names: list[str], cells: Array) -> bytes:
    """Most cells are 0, and only the others need turning into text."""
    keys = rows.filter(["image", "sector", "time", "segment", "row", "column", "predicted_label"])
    text = np.full(cells.T.shape, "0", object)
    text[cells.T != 0] = [f"{value:.9g}" for value in cells.T[cells.T != 0].tolist()]
    starts = (_csv_line(own) for own in keys.astype(str).to_numpy().tolist())
    lines = (
        f"{start},{','.join(own)}\r\n" for start, own in zip(starts, text.tolist(), strict=True)
    )
    return csv_bytes([*keys.columns, *names], []) + "".join(lines).encode()


def _csv_line(cells: list[str]) -> str:
    return csv_bytes(cells, []).decode("utf-8-sig").removesuffix("\r\n")
