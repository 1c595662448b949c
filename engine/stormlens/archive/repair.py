"""Acting on the notes of damage. Pixels need their sources; all else is mended from the store."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from stormlens.archive.damage import METADATA, Loss, noted_losses
from stormlens.archive.index import Index
from stormlens.archive.schema import DETECTIONS, PROBABILITY
from stormlens.archive.sector import Sector
from stormlens.archive.writer import Writer
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array

TOGETHER = DETECTIONS.bit | PROBABILITY.bit


def review_losses(store: Writer) -> list[StormlensError]:
    """Tell each index which chunks are still damaged, name those, and drop the other notes."""
    by_sector: dict[str, list[Loss]] = defaultdict(list)
    for loss in noted_losses(store.storage):
        by_sector[loss.sector].append(loss)
    left: list[StormlensError] = []
    for name, index in store.indexes.items():
        index.lost.clear()
        current = np.sort(index.current()) if by_sector[name] else np.empty(0, int)
        for loss in by_sector[name]:
            if loss.array == METADATA:
                store.save_sector(index.sector)
            elif loss.array in store.schema.columns:
                index.check_page(loss.array, loss.number)
            elif loss.array in store.schema.variables and (found := _damage(index, current, loss)):
                layer, _ = store.schema.variables[loss.array]
                index.lost[loss.number] = index.lost.get(loss.number, 0) | layer.bit
                left += found
                continue
            store.storage.delete([loss.key])
    return left


def drop_losses(store: Writer, before: Callable[[Sector, Array], None]) -> int:
    """Give up each damaged layer, and return of how many scenes. It then counts as missing.

    `before` is told the times of those scenes.
    """
    review_losses(store)
    dropped = 0
    for index in store.indexes.values():
        slots, times = index.current(), index.column("time")
        lost = index.lost_layers(slots) & index.column("layers")[slots]
        lost[lost & TOGETHER != 0] |= TOGETHER
        slots, lost = slots[lost != 0], lost[lost != 0]
        before(index.sector, times[slots])
        # An earlier revision would else take the place of a scene that has nothing left.
        earlier = np.setdiff1d(np.flatnonzero(np.isin(times, times[slots])), slots)
        store.hide(index, earlier, ~np.uint16(0))
        store.hide(index, slots, lost)
        dropped += len(slots)
    review_losses(store)
    return dropped


def _damage(index: Index, current: Array, loss: Loss) -> list[StormlensError]:
    sector = index.sector
    layer, variable = sector.schema.variables[loss.array]
    slots = sector.in_chunk(current, loss.number)
    rows = index.rows(slots)
    if layer.within(rows).any():
        return sector.damage(loss.array, slots, rows)
    sector.blank(variable, loss.number)  # no scene needs it, but plain Zarr readers would trip
    return []
