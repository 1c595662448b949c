"""Acting on the notes of damage. Pixels need their sources; all else is mended from the store."""

from collections import defaultdict

import numpy as np

from stormlens.archive.damage import METADATA, Loss, noted_losses
from stormlens.archive.index import Index
from stormlens.archive.writer import Writer
from stormlens.kernels.jit import Array


def review_losses(store: Writer) -> int:
    """Tell each index which chunks are still damaged, drop the other notes, and count the rest."""
    by_sector: dict[str, list[Loss]] = defaultdict(list)
    for loss in noted_losses(store.storage):
        by_sector[loss.sector].append(loss)
    left = 0
    for name, index in store.indexes.items():
        index.lost.clear()
        current = np.sort(index.current()) if by_sector[name] else np.empty(0, int)
        for loss in by_sector[name]:
            if loss.array == METADATA:
                store.save_sector(index.sector)
            elif loss.array in store.schema.columns:
                index.check_page(loss.array, loss.number)
            elif loss.array in store.schema.variables and _is_still_lost(index, current, loss):
                layer, _ = store.schema.variables[loss.array]
                index.lost[loss.number] = index.lost.get(loss.number, 0) | layer.bit
                left += 1
                continue
            store.storage.delete([loss.key])
    return left


def _is_still_lost(index: Index, current: Array, loss: Loss) -> bool:
    sector = index.sector
    layer, variable = sector.schema.variables[loss.array]
    slots = sector.in_chunk(current, loss.number)
    rows = index.rows(slots)
    if layer.within(rows).any():
        return bool(sector.damage(loss.array, slots, rows))
    sector.blank(variable, loss.number)  # no scene needs it, but plain Zarr readers would trip
    return False
