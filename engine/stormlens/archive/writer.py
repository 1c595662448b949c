"""Holding a store for writing: its lock, its creation, and the commits that show new scenes."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from stormlens.archive import metadata
from stormlens.archive.index import Index
from stormlens.archive.manifest import Manifest, SectorLayout
from stormlens.archive.schema import Layer
from stormlens.archive.sector import Chunk, Sector
from stormlens.archive.storage import SCRATCH, PathLike, Storage, local_path
from stormlens.archive.store import KIND_NAMES, Store, is_store, read_manifest
from stormlens.archive.window import Shape
from stormlens.errors import StoreBusyError, UsageError
from stormlens.kernels.jit import Array

LOCK = ".lock"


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
            self._save_documents(metadata.sector_nodes(sector, self.manifest))
            self._save_changes()

    def drop(self, layer: Layer) -> None:
        """Hide a layer of every scene, so that it can be written again in place."""
        for index in self.indexes.values():
            slots = index.current()
            slots = slots[index.column("layers")[slots] & layer.bit != 0]
            if len(slots):
                rows = index.rows(slots)
                rows["layers"] -= layer.bit
                rows["revision"] += 1
                index.write(slots, rows)

    def save(self) -> None:
        nodes: dict[str, metadata.Document] = {}
        for name in self.manifest.sectors:
            nodes |= metadata.sector_nodes(self.indexes[name].sector, self.manifest)
        self._save_documents({".": metadata.root_node(self.manifest, nodes)})
        self._saved = self.manifest

    def _save_changes(self) -> None:
        if self.manifest != self._saved:
            self.save()

    def _save_documents(self, nodes: Mapping[str, metadata.Document]) -> None:
        name = metadata.DOCUMENT_NAME
        self.storage.put({f"{path}/{name}": metadata.to_bytes(n) for path, n in nodes.items()})


@contextmanager
def writing(
    path: PathLike, wanted: Manifest | None = None, attachments: Mapping[str, bytes] | None = None
) -> Iterator[Writer]:
    """Lock a store. With `wanted`, make it if need be, or check that it was made the same way.

    `attachments` are files that it keeps beside its arrays.
    """
    storage = Storage(local_path(path))
    root = storage.root
    if wanted and not is_store(root) and root.exists() and not _is_vacant(root):
        raise UsageError(f"{root} exists and is not a stormlens store. Choose another output.")
    if not wanted or is_store(root):
        read_manifest(storage)  # refuse a stranger's store before a lock is left in it
    made = [folder for folder in (root, *root.parents) if not folder.exists()]
    root.mkdir(parents=True, exist_ok=True)
    with _lock(root):
        new = wanted if not is_store(root) else None
        writer = Writer(storage, new or read_manifest(storage))
        if wanted:
            _require_same(root, writer.manifest, wanted)
        shutil.rmtree(root / SCRATCH, ignore_errors=True)
        (root / SCRATCH).mkdir(exist_ok=True)
        try:
            if new:
                writer.save()
            storage.put({k: v for k, v in (attachments or {}).items() if not (root / k).exists()})
            yield writer
        finally:
            shutil.rmtree(root / SCRATCH, ignore_errors=True)
            if new and not writer.manifest.sectors:
                _remove_unused(root, made)


@contextmanager
def _lock(root: Path) -> Iterator[None]:
    try:
        held = filelock.FileLock(root / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise StoreBusyError(f"Another run is writing to {root}. Try again later.") from None
    with held:
        yield


def _is_vacant(root: Path) -> bool:
    return root.is_dir() and all(entry.name in (LOCK, SCRATCH) for entry in root.iterdir())


def _remove_unused(root: Path, made: list[Path]) -> None:
    """Undo the creation of a store that never got a scene."""
    for entry in root.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    for folder in made:
        if not any(folder.iterdir()):
            folder.rmdir()


def _require_same(root: Path, stored: Manifest, wanted: Manifest) -> None:
    if stored.kind != wanted.kind:
        raise UsageError(f"{root} is {KIND_NAMES[stored.kind]}. Choose another output.")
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
