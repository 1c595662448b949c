"""A sorted list of ABI files. It spills to a temporary file, so millions cost no memory."""

import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator

from stormlens.readers.abi_names import AbiFile


class FileList:
    def __init__(self) -> None:
        self._table = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._table.close)
        fields = ", ".join(AbiFile._fields)
        self._table.execute(f"CREATE TABLE files ({fields}, PRIMARY KEY ({fields})) WITHOUT ROWID")

    def add(self, files: Iterable[AbiFile]) -> None:
        rows = ((*file[:-2], os.fsencode(file.url), file.listed_bytes) for file in files)
        self._table.executemany("INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?, ?, ?)", rows)

    def sectors(self) -> list[str]:
        return [name for (name,) in self._table.execute("SELECT DISTINCT sector FROM files")]

    def of(self, sector: str) -> Iterator[AbiFile]:
        """By time, band and issue."""
        query = "SELECT * FROM files WHERE sector = ? ORDER BY time_ms, band, issued_ms, url"
        for _, time_ms, band, issued_ms, url, size in self._table.execute(query, (sector,)):
            yield AbiFile(sector, time_ms, band, issued_ms, os.fsdecode(url), size)
