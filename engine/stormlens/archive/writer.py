"""Holding a store for writing: its lock, its creation, and the commits that show new scenes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from stormlens.archive import metadata
from stormlens.archive.holding import holding
from stormlens.archive.index import Index
from stormlens.archive.manifest import MOST_SLOTS, Manifest, SectorLayout
from stormlens.archive.schema import Layer
from stormlens.archive.sector import Chunk, Sector
from stormlens.archive.storage import LOCK, SCRATCH, PathLike, Storage
from stormlens.archive.store import KIND_NAMES, Store, read_manifest, storage_at
from stormlens.archive.window import Shape
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array


class Writer(Store):
    def __init__(self, storage: Storage, manifest: Manifest) -> None:
        super().__init__(storage, manifest)
        self._saved = manifest

    def amend(self, **changes: Any) -> None:
        """Change the manifest; the next commit saves it."""
        self.manifest = self.manifest.model_copy(update=changes)

    def sector_index(self, name: str, shape: Shape, chunk: Chunk) -> Index:
        """A sector's index; an empty one with this layout if the store has no such scene yet."""
        if name not in self.manifest.sectors:
            self.indexes[name] = Index(Sector(self.storage, self.schema, name, shape, chunk), 0)
        index = self.indexes[name]
        if index.sector.shape != shape:
            raise UsageError(
                f"{self.path} holds {name} scenes of {index.sector.shape} pixels, and these have "
                f"{shape}. Write them to another store."
            )
        return index

    def commit(self, index: Index, slots: Array, rows: Array) -> None:
        """Show scenes whose pixels are all on disk."""
        if slots.max() >= MOST_SLOTS:
            raise UsageError(f"A sector of {self.path} is full, at {MOST_SLOTS:,} scenes.")
        self._save_changes()
        index.write(slots, rows)
        sector = index.sector
        before = self.manifest.sectors.get(sector.name)
        if before is None or before.slots != index.length:
            longitude = before.projection_longitude if before else rows["projection_longitude"][0]
            layout = SectorLayout(
                shape=sector.shape,
                chunk=sector.chunk,
                slots=index.length,
                projection_longitude=float(longitude),
            )
            self.amend(sectors={**self.manifest.sectors, sector.name: layout})
            self.save_sector(sector)

    def drop(self, layer: Layer) -> None:
        """Hide a layer of every scene, so that it can be written again in place."""
        for index in self.indexes.values():
            slots = index.current()
            slots = slots[index.column("layers")[slots] & layer.bit != 0]
            self.hide(index, slots, np.uint16(layer.bit))

    def hide(self, index: Index, slots: Array, bits: Array | np.uint16) -> None:
        if len(slots):
            rows = index.rows(slots)
            rows["layers"] &= ~bits
            rows["revision"] += 1
            index.write(slots, rows)

    def save_sector(self, sector: Sector) -> None:
        nodes, name = metadata.sector_nodes(sector, self.manifest), metadata.DOCUMENT_NAME
        documents = {f"{path}/{name}": metadata.to_bytes(node) for path, node in nodes.items()}
        self.storage.put({**documents, **metadata.axis_chunks(self.manifest, sector)})
        self.save()

    def save(self) -> None:
        nodes: dict[str, metadata.Document] = {}
        for name in self.manifest.sectors:
            nodes |= metadata.sector_nodes(self.indexes[name].sector, self.manifest)
        root = metadata.to_bytes(metadata.root_node(self.manifest, nodes))
        self.storage.put({metadata.DOCUMENT_NAME: root})
        if self.manifest.sectors:
            self.storage.put({metadata.SPARE_ROOT: root})
        self._saved = self.manifest

    def _save_changes(self) -> None:
        if self.manifest != self._saved:
            self.save()


@contextmanager
def writing(
    path: PathLike, wanted: Manifest | None = None, attachments: Mapping[str, bytes] | None = None
) -> Iterator[Writer]:
    """Lock a store. With `wanted`, make it if need be, or check that it was made the same way.

    `attachments` are files that it keeps beside its arrays.
    """
    place = storage_at(path)
    if not wanted:
        read_manifest(place)
    require_store_or_vacant(place)
    with holding(place) as storage:
        new = wanted if not storage.has(metadata.DOCUMENT_NAME) else None
        writer = Writer(storage, new or read_manifest(storage))
        if wanted:
            require_same(storage.root, writer.manifest, wanted)
        try:
            if new:
                writer.save()
            storage.put({k: v for k, v in (attachments or {}).items() if not storage.has(k)})
            yield writer
        finally:
            if new and not writer.manifest.sectors:
                with suppress(OSError, StormlensError):  # the first error says more
                    empty(storage)


def require_store_or_vacant(storage: Storage) -> None:
    """Refuse a stranger's folder before a lock is left in it."""
    if storage.is_vacant():
        return
    if not storage.has(metadata.DOCUMENT_NAME) and not storage.has(metadata.SPARE_ROOT):
        raise UsageError(
            f"{storage.root} exists and is not a stormlens store. Choose another output."
        )
    read_manifest(storage)


def empty(storage: Storage) -> None:
    """Remove a store. The root goes last, so that what a kill leaves is still known as one."""
    kept = (LOCK, SCRATCH, metadata.DOCUMENT_NAME)
    storage.delete([*(name for name in storage.names("") if name not in kept), kept[-1]])


def require_same(root: str, stored: Manifest, wanted: Manifest) -> None:
    if stored.kind != wanted.kind:
        raise UsageError(f"{root} is {KIND_NAMES[stored.kind]}. Choose another output.")
    if stored.plane and wanted.plane and stored.plane != wanted.plane:
        raise UsageError(f"{root} was made on another radar grid. Choose another output.")
    differences = describe_differences(
        {"synthetic": stored.synthetic, **stored.settings},
        {"synthetic": wanted.synthetic, **wanted.settings},
    )
    if differences:
        raise UsageError(f"{root} was made with {differences}. Choose another output.")


def describe_differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """The first setting that differs, in words; empty if none does."""
    for name in {**stored, **wanted}:
        if stored.get(name) != wanted.get(name):
            return f"{name} {stored.get(name)}, not {wanted.get(name)}"
    return ""
