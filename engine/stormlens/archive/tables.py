"""The Parquet files that stormlens keeps for itself and for its users."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from stormlens.archive.storage import Storage
from stormlens.errors import DamagedStoreError

if TYPE_CHECKING:
    import pandas as pd

LARGEST_FILE_BYTES = 1 << 32


def table_bytes(table: "pa.Table | pd.DataFrame", repeated: list[str] | bool = True) -> bytes:
    """`repeated` are the columns with few distinct values."""
    stream = pa.BufferOutputStream()
    if not isinstance(table, pa.Table):
        table = pa.Table.from_pandas(table, preserve_index=False, nthreads=1)
    pq.write_table(table, stream, use_dictionary=repeated, write_page_checksum=True)
    return bytes(stream.getvalue().to_pybytes())


def read_arrow(storage: Storage, key: str, columns: list[str] | None = None) -> "pa.Table | None":
    """None if it is lost or damaged."""
    try:
        content = pa.BufferReader(storage.get(key, LARGEST_FILE_BYTES))
    except (FileNotFoundError, DamagedStoreError):
        return None
    try:
        file = pq.ParquetFile(content, page_checksum_verification=True)
        return file.read(columns, use_threads=False)
    except (pa.ArrowException, OSError, KeyError, ValueError):
        return None


def read_table(storage: Storage, key: str) -> "pd.DataFrame | None":
    table = read_arrow(storage, key)
    return None if table is None else table.to_pandas(use_threads=False)


def save_keyed(storage: Storage, file: str, columns: dict[str, Any], key: str) -> None:
    """`key` changes with all that decides the table."""
    content = pa.table(columns).replace_schema_metadata({"stormlens": key})
    storage.put({file: table_bytes(content, ["time"])})


def read_keyed(
    storage: Storage, file: str, columns: list[str] | None = None
) -> "tuple[pd.DataFrame, str] | None":
    """A table and its key; None if it is lost or damaged."""
    found = read_arrow(storage, file, columns)
    if found is None or b"stormlens" not in (found.schema.metadata or {}):
        return None
    key = found.schema.metadata[b"stormlens"].decode(errors="replace")
    return found.to_pandas(use_threads=False), key
