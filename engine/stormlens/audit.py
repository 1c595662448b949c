"""`check`: read all that a store has recorded as written, and name what is lost or changed."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, product
from typing import Any

import numpy as np

from stormlens.archive import metadata
from stormlens.archive.damage import METADATA, REPAIR_ADVICE, Loss
from stormlens.archive.describe import counted
from stormlens.archive.index import Index
from stormlens.archive.repair import drop_losses
from stormlens.archive.scenes import StoredScenes
from stormlens.archive.schema import SEGMENTS, time_text
from stormlens.archive.sector import Sector, scenes_like_mesoscale
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store, open_store
from stormlens.archive.writer import writing
from stormlens.errors import DamagedStoreError, SaliencyStoreError, StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.overshoot.detect import stored_model
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log, progress
from stormlens.runtime.selection import Selection, chosen_scenes, describe, select_stored
from stormlens.settings import Check, parse

MAPS_A_TASK = 16


@dataclass(frozen=True)
class Checked:
    """What `check` found intact."""

    store: str
    scenes: int
    pixels: int


def check(store: PathLike, **settings: Any) -> Checked:
    """Raises DamagedStoreError unless all is intact. Settings: `settings.Check`."""
    chosen, faults = parse(Check, settings), _Faults()
    try:
        opened = open_store(store)
    except SaliencyStoreError:
        return _check_maps(store, chosen)
    faults.add(*_model_faults(opened))
    for index in opened.indexes.values():
        faults.add(*_metadata_faults(opened, index))
    if unlisted := [fault for index in opened.indexes.values() for fault in _index_faults(index)]:
        faults.add(*unlisted)
        raise faults.error(
            opened.path, " Its pixels can be checked once the list of scenes is whole."
        )
    selected = select_stored(opened, chosen)
    if opened.manifest.kind == "segments":
        faults.add(*_table_faults(selected))
    batches = (batch for slab in selected for batch in _whole_chunks(slab))
    with (
        start_engine(chosen, [store], has_kernels=False) as engine,
        progress("checking", len(selected)) as advance,
        engine.map(_pixel_faults, batches) as results,
    ):
        for count, found in results:
            faults.add(*found)
            advance(count)
    if faults.count and chosen.drop:
        with writing(store) as writer:
            dropped = drop_losses(writer, _drop_objects)
        log.warning("Dropped the damaged layers of %s.", counted(dropped, "scene"))
        if not len(chosen_scenes(open_store(store), chosen)):
            return Checked(opened.path, 0, 0)
        return check(store, **settings | {"drop": False})
    if faults.count:
        raise faults.error(opened.path)
    log.info("%s is intact: %s checked", opened.path, counted(len(selected), "scene"))
    return Checked(opened.path, len(selected), selected.pixels)


def _check_maps(store: PathLike, settings: Check) -> Checked:
    from stormlens.archive.saliency import Entry, Maps  # which needs pandas

    maps, faults = Maps.at(store), _Faults()
    if settings.drop or settings.every or describe(settings):
        raise UsageError(
            f"{maps.storage.root} is a saliency store, which is checked whole and repaired by "
            "`seca saliency`. Leave out drop, and any choice of scenes."
        )
    mapped = [(slot, Entry(*own)) for slot, *own in maps.mapped().itertuples()]
    with (
        start_engine(settings, [store], has_kernels=False) as engine,
        progress("checking", len(mapped), "maps") as advance,
        engine.map(
            lambda some: [maps.damage(*own) for own in some], batched(mapped, MAPS_A_TASK)
        ) as results,
    ):
        for found in results:
            faults.add(*filter(None, found))
            advance(len(found))
    if faults.count:
        raise faults.error(maps.storage.root)
    log.info("%s is intact: %s checked", maps.storage.root, counted(len(mapped), "map"))
    return Checked(maps.storage.root, len(mapped), len(mapped) * math.prod(maps.manifest.shape))


class _Faults:
    """Logged as they are found, as there may be millions."""

    def __init__(self) -> None:
        self.count, self._first = 0, ""

    def add(self, *faults: StormlensError) -> None:
        for fault in faults:
            if not isinstance(fault, DamagedStoreError):
                raise fault
            log.warning("%s", str(fault).removesuffix(f" {REPAIR_ADVICE}"))
            self.count, self._first = self.count + 1, self._first or str(fault)

    def error(self, store: str, remark: str = "") -> DamagedStoreError:
        places = counted(self.count, "place")
        return DamagedStoreError(f"{store} is damaged in {places}. {self._first}{remark}")


def _model_faults(store: Store) -> Iterator[StormlensError]:
    try:
        stored_model(store)
    except DamagedStoreError as error:
        yield error


def _metadata_faults(store: Store, index: Index) -> Iterator[StormlensError]:
    """The zarr.json files, which only other readers use. A writer may be growing the arrays."""
    storage, name = store.storage, index.sector.name
    listed = json.loads(storage.get(metadata.DOCUMENT_NAME)).get("consolidated_metadata") or {}
    slots = listed.get("metadata", {}).get(f"{name}/layers", {}).get("shape", [index.length])[0]
    if slots != index.length and slots != open_store(store.path).index(name).length:
        yield DamagedStoreError(
            f"{storage.place(metadata.DOCUMENT_NAME)} gives {name} both {slots:,} and "
            f"{index.length:,} scenes. Restore it from {storage.place(metadata.SPARE_ROOT)}."
        )
    for path, node in metadata.sector_nodes(index.sector, store.manifest).items():
        key = f"{path}/{metadata.DOCUMENT_NAME}"
        try:
            intact = _layout(json.loads(storage.get(key))) == _layout(node)
        except (FileNotFoundError, DamagedStoreError, ValueError, AttributeError):
            intact = False
        if not intact:
            cause = DamagedStoreError(f"{storage.place(key)} is lost or damaged")
            yield Loss(name, METADATA, 0).error(storage, f"The description of {path}", cause)


def _layout(node: metadata.Document) -> str:
    fields = ("node_type", "data_type", "fill_value", "chunk_grid", "chunk_key_encoding", "codecs")
    return json.dumps([node.get("shape", [])[1:], *map(node.get, fields)], sort_keys=True)


def _index_faults(index: Index) -> Iterator[StormlensError]:
    for number, name in product(index.page_numbers, index.sector.schema.columns):
        try:
            index.check_page(name, number)
        except DamagedStoreError as error:
            yield error


def _drop_objects(sector: Sector, times: Array) -> None:
    if SEGMENTS in sector.schema.layers:
        from stormlens.fields.objects import ROW, replace_objects

        replace_objects(sector.storage, sector.name, times, np.empty(0, ROW))


def _table_faults(selected: Selection) -> Iterator[StormlensError]:
    from stormlens.fields.objects import unlisted

    for index, slots in selected.sectors:
        for key, times in unlisted(index, slots).items():
            yield DamagedStoreError(
                f"{index.sector.storage.place(key)} lacks the objects of "
                f"{counted(len(times), 'scene')}, from {time_text(times[0])}. Run `segment` again."
            )


def _whole_chunks(scenes: StoredScenes) -> Iterator[StoredScenes]:
    size = max(scenes_like_mesoscale(scenes.shape, 2), scenes.arrays.chunk[0])
    return scenes.take(scenes.addresses.argsort()).split(size)


def _pixel_faults(scenes: StoredScenes) -> tuple[int, list[StormlensError]]:
    sector = scenes.arrays
    found = (sector.damage(name, scenes.addresses, scenes.rows) for name in sector.schema.variables)
    return len(scenes), [fault for faults in found for fault in faults]
