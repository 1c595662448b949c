"""Whoever meets a damaged chunk leaves a note in the store, for the next writer to act on."""

import re
import socket
from typing import NamedTuple

from stormlens.archive.storage import NOTES, Storage
from stormlens.errors import DamagedStoreError, StormlensError

FOLDER = f"{NOTES}/damaged"
METADATA = "metadata"  # in place of an array's name, for all of a sector's zarr.json files
REPAIR_ADVICE = (
    "To repair it, run the command that wrote it again, with sources and a window that hold it; "
    "if they are gone, `stormlens check --drop`."
)


class Loss(NamedTuple):
    sector: str
    array: str
    number: int
    """Of the chunk, along the first axis."""

    @property
    def key(self) -> str:
        return f"{FOLDER}/{self.sector}.{self.array}.{self.number}"

    def error(self, storage: Storage, what: str, cause: DamagedStoreError) -> StormlensError:
        """Notes the loss, and words it."""
        if not storage.has("zarr.json"):
            return StormlensError(
                f"{storage.root} is not there, as {socket.gethostname()} sees it. Every worker "
                "must reach it by the same path."
            )
        storage.mark(self.key)
        return DamagedStoreError(f"{what} cannot be read: {cause}. {REPAIR_ADVICE}")


def noted_losses(storage: Storage) -> list[Loss]:
    notes = (re.fullmatch(r"([\w-]+)\.([\w+-]+)\.(\d+)", name) for name in storage.names(FOLDER))
    return [Loss(note[1], note[2], int(note[3])) for note in notes if note]
