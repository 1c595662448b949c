"""What a job's earlier steps will have made, so that a later step can count on it."""

import os
from glob import has_magic
from pathlib import Path

from stormlens.archive.manifest import Kind
from stormlens.archive.store import KIND_NAMES, is_store, may_be_store, open_store, storage_at
from stormlens.errors import UsageError
from stormlens.readers.sources import local_pattern


class Ledger:
    def __init__(self) -> None:
        self._made: dict[str, str] = {}

    def add(self, place: str, kind: str) -> None:
        if self._made.setdefault(storage_at(place).identity, kind) != kind:
            raise UsageError(f"An earlier step makes something else at {place}.")
        if "://" not in place:
            path = Path(place)
            folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
            if not os.access(folder, os.W_OK):
                raise UsageError(f"{folder} cannot be written to. Choose another output.")

    def coming(self, place: str) -> str | None:
        """The kind of what an earlier step makes there."""
        return self._made.get(storage_at(place).identity) if may_be_store(place) else None

    def require(self, place: str) -> None:
        """A pattern or a URL is left to its step, where an empty one is a feed that has stopped."""
        if "://" not in place and not self.coming(place):
            _, lacking = local_pattern(place)
            if lacking and not has_magic(lacking):
                raise UsageError(f"{place} does not exist, and no earlier step makes it.")

    def require_store(self, place: str, *kinds: Kind) -> str:
        """Returns its kind."""
        if not (kind := self.coming(place)):
            return open_store(place, *kinds).manifest.kind
        if kind not in (kinds or KIND_NAMES):
            raise UsageError(f"An earlier step makes {place} as {kind}, which this cannot take.")
        return kind

    def require_scenes(self, sources: list[str], may_be_archive: bool = True) -> None:
        for source in sources:
            if not self.coming(source) and not is_store(source):
                self.require(source)
            elif may_be_archive and len(sources) == 1:
                self.require_store(source, "archive")
            else:
                raise UsageError(f"{source} is a store, where NOAA's files are needed.")
