"""Where new pixels go, so that nothing a reader may trust is ever overwritten.

A layer that a scene lacks is added in the scene's own slot. Replacing a layer moves the scene to
a fresh slot, with a copy of its other layers, and the higher revision then hides the old row.
A damaged chunk is written afresh if all its scenes can be made again; else those that can, move.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from stormlens.archive.index import Index, find
from stormlens.archive.scenes import Pixels
from stormlens.archive.schema import POSITION, same_place
from stormlens.archive.sector import Sector
from stormlens.archive.window import Window
from stormlens.kernels.jit import Array

NO_SLOT = -1


def stored_versions(
    index: Index, times: Array, names: list[str] | None = None
) -> tuple[Array, Array]:
    """The slot and row that each of these scenes has now; NO_SLOT and a blank row if it is new."""
    current = index.current(int(times.min()), int(times.max()) + 1)
    found, places = find(index.column("time")[current], times)
    slots, rows = np.full(len(times), NO_SLOT), index.sector.schema.blank_rows(len(times))
    slots[found] = current[places]
    rows[found] = index.rows(slots[found], names)
    return slots, rows


def _renewed(index: Index, touched: Array, repaired: Array, slots: Array) -> Array:
    """For each scene, bits of the damaged layers, `touched`, that its whole chunk gets anew."""
    renewed, numbers = np.zeros_like(touched), slots // index.sector.chunk[0]
    if touched.any():
        current, unrepaired = np.sort(index.current()), index.column("layers")
        unrepaired[slots[slots != NO_SLOT]] &= ~repaired[slots != NO_SLOT]
        for number in np.unique(numbers[touched != 0]):
            bits = np.bitwise_or.reduce(touched[numbers == number])
            if not (unrepaired[index.sector.in_chunk(current, number)] & bits).any():
                renewed[numbers == number] = bits
    return renewed


@dataclass(frozen=True)
class Placement:
    """The destination of some scenes. Every field but the sector has one entry a scene."""

    sector: Sector
    slots: Array
    written: Array  # bits of the layers to write
    previous_slots: Array
    previous: Array  # index rows
    neighbours: Array  # bits of the layers that the slot's chunk holds already

    @classmethod
    def plan(
        cls, index: Index, new: Array, repaired: Array, previous_slots: Array, previous: Array
    ) -> Self:
        """`new` and `repaired` are bits of layers: with other values, and with the same again."""
        layers, per_chunk, written = index.column("layers"), index.sector.chunk[0], new | repaired
        moving = (previous_slots == NO_SLOT) | (previous["layers"] & new != 0)
        lost = index.lost_layers(previous_slots)
        renewed = _renewed(index, written & lost, repaired * ~moving, previous_slots)
        moving |= written & lost & ~renewed != 0
        # A lost layer cannot move along. Its own command then finds it missing, and writes it.
        previous["layers"][moving] &= ~(lost & ~written)[moving]
        count = int(moving.sum())
        beyond = np.arange(count + per_chunk) + index.length
        free = np.append(np.flatnonzero(layers == 0), beyond)
        slots = previous_slots.copy()
        slots[moving] = free[index.lost_layers(free) == 0][:count]
        padded = np.pad(layers, (0, len(beyond) + -(index.length + count) % per_chunk))
        by_chunk = np.bitwise_or.reduce(padded.reshape(-1, per_chunk), axis=1)
        neighbours = by_chunk[slots // per_chunk] & ~(renewed * ~moving)
        return cls(index.sector, slots, written, previous_slots, previous, neighbours)

    def take(self, chosen: Array) -> Self:
        return replace(
            self,
            slots=self.slots[chosen],
            written=self.written[chosen],
            previous_slots=self.previous_slots[chosen],
            previous=self.previous[chosen],
            neighbours=self.neighbours[chosen],
        )

    def groups(self, scenes: int) -> list[Array]:
        """Positions of the scenes of each task: about so many, and all that share a chunk."""
        per_chunk = self.sector.chunk[0]
        order = np.argsort(self.slots)
        starts = np.flatnonzero(np.diff(self.slots[order] // per_chunk, prepend=-1))
        return np.split(order, starts[:: max(scenes // per_chunk, 1)][1:])

    def write(self, rows: Array, pixels: Pixels, tile: Window) -> Array:
        """Write one tile of these scenes, and return its checksums beside the given columns."""
        schema, objects = self.sector.schema, {}
        fresh = schema.rows_like(rows)
        moved = (self.previous_slots != NO_SLOT) & (self.slots != self.previous_slots)
        carried = self._kept(fresh) * moved if moved.any() else np.zeros_like(self.written)
        for name, (layer, variable) in schema.variables.items():
            new, copied = self.written & layer.bit != 0, carried & layer.bit != 0
            if copied.any():
                values = np.array(self.sector.read(name, self.previous_slots, self.previous, tile))
                if new.any():
                    values[new] = pixels[name][new]
            elif new.any():
                values = pixels[name]
            else:
                continue
            shared = self.neighbours & layer.bit != 0
            chunks, fresh[variable.checksum] = self.sector.encode(
                variable, self.slots, new | copied, values, tile, shared
            )
            objects.update(chunks)
        self.sector.storage.put(objects)
        return fresh

    def joined(self, of_tiles: list[Array]) -> Array:
        """The rows that `write` gave for several tiles, as one."""
        total, *others = of_tiles
        for rows, column in product(others, self.sector.schema.columns.values()):
            if column.additive:
                total[column.name] += rows[column.name]
        return total

    def final_rows(self, fresh: Array) -> Array:
        """The index rows once every tile is written."""
        rows, kept = self.sector.schema.blank_rows(len(fresh)), self._kept(fresh)
        for name in ("time", *(column.name for column in POSITION)):
            rows[name] = fresh[name]
        rows["layers"] = self.written | kept
        rows["revision"] = self.previous["revision"] + 1
        for layer in self.sector.schema.layers:
            for source, bits in ((self.previous, kept), (fresh, self.written)):
                chosen = bits & layer.bit != 0
                for column in layer.columns:
                    rows[column.name][chosen] = source[column.name][chosen]
        return rows

    def _kept(self, fresh: Array) -> Array:
        """Bits of the earlier layers that still hold: none, where the scene now lies elsewhere."""
        kept: Array = (self.previous["layers"] & ~self.written) * same_place(fresh, self.previous)
        return kept
