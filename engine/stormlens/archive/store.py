"""A store as it stood when it was opened."""

import json
import os
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from stormlens.archive.bucket import Bucket
from stormlens.archive.damage import noted_losses
from stormlens.archive.disk import Disk
from stormlens.archive.index import Index
from stormlens.archive.manifest import FORMAT, Kind, Manifest
from stormlens.archive.metadata import DOCUMENT_NAME, SPARE_ROOT
from stormlens.archive.s3 import is_noaa, is_s3
from stormlens.archive.schema import Layer, schema_of
from stormlens.archive.sector import Sector
from stormlens.archive.storage import PathLike, Storage, local_path
from stormlens.errors import DamagedStoreError, SaliencyStoreError, StormlensError, UsageError

# The ways in which a document that is not what was written makes itself known.
GARBLED = (json.JSONDecodeError, UnicodeError, RecursionError, DamagedStoreError)
MISSHAPEN = (LookupError, TypeError, AttributeError)
SALIENCY = "stormlens_saliency"  # in the root's attributes of a saliency store
KIND_NAMES = {
    "archive": "an ABI archive",
    "features": "a features store",
    "detections": "a detections store",
    "texture": "a texture store",
    "segments": "a segments store",
    "radar": "a radar archive",
}


def storage_at(path: PathLike) -> Storage:
    return Bucket(str(path).rstrip("/")) if is_s3(path) else Disk(str(local_path(path)))


def may_be_store(path: PathLike) -> bool:
    """From its spelling alone. NOAA's own buckets hold none."""
    if is_s3(path):
        return not is_noaa(str(path))
    return "://" not in str(path).removeprefix("file://")


def is_store(path: PathLike) -> bool:
    return may_be_store(path) and storage_at(path).has(DOCUMENT_NAME)


def read_manifest(storage: Storage) -> Manifest:
    path = storage.root
    foreign = UsageError(
        f"{path} is not a stormlens store. Check the path, or make one with `stormlens ingest`."
    )
    if not storage.has(DOCUMENT_NAME):
        if storage.has(SPARE_ROOT):
            raise _root_error(storage, "is lost")
        absent = storage.is_vacant() and (is_s3(path) or not Path(path).exists())
        raise UsageError(f"{path} does not exist. Check the path.") if absent else foreign
    try:
        attributes = json.loads(storage.get(DOCUMENT_NAME)).get("attributes", {})
        if SALIENCY in attributes:
            raise SaliencyStoreError(
                f"{path} is a saliency store. `seca saliency` checks and repairs it, and "
                "`seca analyze` and stormlens.open read it."
            )
        if (record := attributes.get("stormlens")) is None:
            raise foreign
        if record["format"] > FORMAT:
            raise StormlensError(
                f"{path} has format {record['format']}, and this release reads up to {FORMAT}. "
                "Upgrade stormlens."
            )
        return Manifest.model_validate(record)
    except ValidationError as error:
        mistake = error.errors()[0]
        place = ".".join(map(str, mistake["loc"]))
        raise _root_error(storage, f"is damaged at {place} ({mistake['msg']})") from None
    except (*GARBLED, *MISSHAPEN):
        raise _root_error(storage, "is damaged") from None


def _root_error(storage: Storage, fault: str) -> DamagedStoreError:
    copy = storage.place(SPARE_ROOT) if storage.has(SPARE_ROOT) else "a backup"
    return DamagedStoreError(f"{storage.place(DOCUMENT_NAME)} {fault}. Restore it from {copy}.")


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

    def has_losses(self) -> bool:
        return bool(noted_losses(self.storage))

    def count(self, layer: Layer) -> int:
        """How many scenes have the layer."""
        return sum(
            int(np.count_nonzero(index.column("layers")[index.current()] & layer.bit))
            for index in self.indexes.values()
        )


def open_store(path: PathLike, *kinds: Kind) -> Store:
    """Open a store for reading; with `kinds`, it must be one of those."""
    storage = storage_at(path)
    manifest = read_manifest(storage)
    if kinds and manifest.kind not in kinds:
        wanted = " or ".join(KIND_NAMES[kind] for kind in kinds)
        raise UsageError(f"{storage.root} is {KIND_NAMES[manifest.kind]}, but {wanted} is needed.")
    return Store(storage, manifest)


def kind_at(path: PathLike) -> str | None:
    """A store's kind, which may also be "saliency"; None where there is no store."""
    try:
        return read_manifest(storage_at(path)).kind if is_store(path) else None
    except SaliencyStoreError:
        return "saliency"


def is_synthetic(path: PathLike) -> bool:
    return is_store(path) and open_store(path).manifest.synthetic


def reference_to(store: Store, output: PathLike) -> str:
    """How an output names its source. On a file system, the two can then be moved together."""
    if is_s3(store.path) or is_s3(output):
        return store.path
    return os.path.relpath(store.path, local_path(output))


def source_of(store: Store) -> str | None:
    return store.manifest.source and followed(store.manifest.source, store.path)


def followed(reference: str, output: str) -> str:
    """The place that `reference_to` named."""
    if is_s3(reference) or is_s3(output):
        return reference
    return os.path.normpath(Path(output, reference))
