"""A store as it stood when it was opened."""

import json

import numpy as np
from pydantic import ValidationError

from stormlens.archive.index import Index
from stormlens.archive.manifest import FORMAT, Kind, Manifest
from stormlens.archive.metadata import DOCUMENT_NAME
from stormlens.archive.schema import Layer, schema_of
from stormlens.archive.sector import Sector
from stormlens.archive.storage import PathLike, Storage, local_path
from stormlens.errors import DamagedStoreError, StormlensError, UsageError

KIND_NAMES = {
    "archive": "an ABI archive",
    "features": "a features store",
    "detections": "a detections store",
}


def is_store(path: PathLike) -> bool:
    return "://" not in str(path).removeprefix("file://") and (
        (local_path(path) / DOCUMENT_NAME).is_file()
    )


def read_manifest(storage: Storage) -> Manifest:
    path = storage.root
    if not path.exists():
        raise UsageError(f"{path} does not exist. Check the path.")
    foreign = UsageError(f"{path} is not a stormlens store. Check the path.")
    if not is_store(path):
        raise foreign
    try:
        record = json.loads(storage.get(DOCUMENT_NAME)).get("attributes", {}).get("stormlens")
        if record is None:
            raise foreign
        if record["format"] > FORMAT:
            raise StormlensError(
                f"{path} has format {record['format']}, and this release reads up to {FORMAT}. "
                "Upgrade stormlens."
            )
        return Manifest.model_validate(record)
    except (
        json.JSONDecodeError,
        UnicodeError,
        ValidationError,
        KeyError,
        TypeError,
        AttributeError,
    ):
        raise DamagedStoreError(
            f"{path / DOCUMENT_NAME} is damaged. Restore it from a backup."
        ) from None


class Store:
    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        self.storage = storage
        self.path = storage.root
        self.manifest = manifest
        self.schema = schema_of(*manifest.layers)
        self.indexes = {
            name: Index(
                Sector(storage, self.schema, name, layout.shape, layout.chunk), layout.slots
            )
            for name, layout in sorted(manifest.sectors.items())
        }

    def index(self, sector: str | None) -> Index:
        """A sector's index; its name is needed only where the store holds several."""
        if not self.indexes:
            raise StormlensError(f"{self.path} holds no scene yet.")
        if sector is None and len(self.indexes) == 1:
            return next(iter(self.indexes.values()))
        if sector is None or sector.upper() not in self.indexes:
            names = ", ".join(self.indexes)
            raise UsageError(f"{self.path} holds {names}. Name one of them as the sector.")
        return self.indexes[sector.upper()]

    def count(self, layer: Layer) -> int:
        """How many scenes have the layer."""
        return sum(
            int(np.count_nonzero(index.column("layers")[index.current()] & layer.bit))
            for index in self.indexes.values()
        )


def open_store(path: PathLike, *kinds: Kind) -> Store:
    """Open a store for reading; with `kinds`, it must be one of those."""
    storage = Storage(local_path(path))
    manifest = read_manifest(storage)
    if kinds and manifest.kind not in kinds:
        wanted = " or ".join(KIND_NAMES[kind] for kind in kinds)
        raise UsageError(f"{storage.root} is {KIND_NAMES[manifest.kind]}, but {wanted} is needed.")
    return Store(storage, manifest)
