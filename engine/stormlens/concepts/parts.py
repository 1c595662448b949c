"""A folder's tables and vectors, in parts of a day or less. One task owns a part.

A part's table is written last, and records the key of all that decided it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive import codec, metadata
from stormlens.archive.schema import Column
from stormlens.archive.storage import Storage
from stormlens.archive.tables import read_keyed, save_keyed
from stormlens.errors import DamagedStoreError
from stormlens.kernels.jit import Array

SCENES, SEGMENTS, CONCEPTS = "scenes.parquet", "segments.parquet", "concepts.parquet"
VECTORS = "vectors.zarr"
TABLE_OF = {"z": SEGMENTS, "soft": CONCEPTS}
CHUNK_BYTES = 1 << 21
GROUP = metadata.to_bytes({"zarr_format": 3, "node_type": "group", "attributes": {}})


def times_of(table: pd.DataFrame) -> Array:
    """In milliseconds since 1970."""
    return table["time"].to_numpy("datetime64[ms]").view(np.int64)


@dataclass(frozen=True)
class Part:
    storage: Storage
    name: str

    def file(self, table: str) -> str:
        return f"{table}/{self.name}.parquet"

    def find(self, table: str, columns: list[str] | None = None) -> tuple[pd.DataFrame, str] | None:
        """A table and its key; None if it is lost or damaged."""
        return read_keyed(self.storage, self.file(table), columns)

    def table(self, table: str, columns: list[str] | None = None) -> pd.DataFrame:
        if found := self.find(table, columns):
            return found[0]
        raise _damaged(f"{self.storage.place(self.file(table))} is lost or damaged")

    def save_table(self, table: str, columns: dict[str, Any], key: str) -> None:
        save_keyed(self.storage, self.file(table), columns, key)

    def kept(self, space: str, width: int, key: str) -> pd.DataFrame | None:
        """The table beside a space's vectors, if both are intact and have this key."""
        found = self.find(TABLE_OF[space])
        if not found or found[1] != key:
            return None
        try:
            for _ in self.chunks(space, width, len(found[0])):
                pass
        except DamagedStoreError:
            return None
        return found[0]

    def save_vectors(self, space: str, width: int, batches: Iterable[Array]) -> None:
        """Chunk by chunk, as they come."""
        self.storage.delete([self.file(TABLE_OF[space]), f"{VECTORS}/{self.name}/{space}"])
        size, count = chunk_rows(width), 0
        chunk = np.zeros((size, width), np.float32)
        for batch in batches:
            for piece in np.split(batch, range(-count % size, len(batch), size)):
                chunk[count % size : count % size + len(piece)] = piece
                count += len(piece)
                if len(piece) and not count % size:
                    self.storage.put({self._chunk(space, count // size - 1): _packed(chunk)})
        chunk[count % size :] = 0
        content, axes = Column(space, "float32", np.nan, {}), ("segment", f"{space}_feature")
        node = metadata.array_node(content, axes, (count, width), chunk.shape, "shuffle", ".")
        files = {self._chunk(space, count // size): _packed(chunk)} if count % size else {}
        for path, document in (
            ("", GROUP),
            (f"{self.name}/", GROUP),
            (f"{self.name}/{space}/", metadata.to_bytes(node)),
        ):
            if document is not GROUP or not self.storage.has(f"{VECTORS}/{path}zarr.json"):
                files[f"{VECTORS}/{path}zarr.json"] = document
        self.storage.put(files)

    def chunk(self, space: str, width: int, number: int) -> Array:
        """With rows of zeros after the last vector."""
        chunk = np.empty((chunk_rows(width), width), np.float32)
        try:
            codec.load(self.storage, self._chunk(space, number), chunk)
        except DamagedStoreError as error:
            raise _damaged(str(error)) from None
        return chunk

    def chunks(self, space: str, width: int, count: int) -> Iterator[Array]:
        for number, start in enumerate(range(0, count, chunk_rows(width))):
            yield self.chunk(space, width, number)[: count - start]

    def vectors(self, space: str, width: int, rows: Array) -> Array:
        numbers, places = np.divmod(rows, chunk_rows(width))
        found = np.empty((len(rows), width), np.float32)
        for number in np.unique(numbers).tolist():
            found[numbers == number] = self.chunk(space, width, number)[places[numbers == number]]
        return found

    def delete(self) -> None:
        self.storage.delete(
            [*map(self.file, (CONCEPTS, SEGMENTS, SCENES)), f"{VECTORS}/{self.name}"]
        )

    def _chunk(self, space: str, number: int) -> str:
        return f"{VECTORS}/{self.name}/{space}/c.{number}.0"


def stored_parts(storage: Storage) -> list[Part]:
    files = (
        file for table in (SCENES, SEGMENTS, CONCEPTS, VECTORS) for file in storage.names(table)
    )
    names = {file.removesuffix(".parquet") for file in files}
    return [Part(storage, n) for n in sorted(names) if re.fullmatch(r"[\d-]{10}T\d\d", n)]


def chunk_rows(width: int) -> int:
    return min(max(CHUNK_BYTES // (4 * width), 16), 2048)


def _packed(chunk: Array) -> Any:
    return codec.encode(chunk, "shuffle")


def _damaged(fault: str) -> DamagedStoreError:
    return DamagedStoreError(f"{fault}. Run the command that wrote it again.")
