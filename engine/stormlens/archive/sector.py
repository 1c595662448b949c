"""One sector's pixel arrays. A scene has the same slot, along the first axis, in all of them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from stormlens.archive import codec
from stormlens.archive.damage import Loss
from stormlens.archive.schema import VISIBLE, Schema, Variable, time_text
from stormlens.archive.storage import Content, Storage
from stormlens.archive.window import Shape, Window
from stormlens.errors import DamagedStoreError, StormlensError, UsageError
from stormlens.kernels.jit import Array, Empty

MESOSCALE_PIXELS = 500 * 500
MOST_SCENES_IN_CHUNK = 1024

Chunk = tuple[int, int, int]


def scenes_like_mesoscale(shape: Shape, count: int = 1) -> int:
    """How many scenes of this shape make about as many pixels as `count` mesoscale scenes."""
    scenes = count * MESOSCALE_PIXELS // (shape[0] * shape[1])
    return min(max(scenes, 1), count * MOST_SCENES_IN_CHUNK)


def choose_chunk(
    shape: Shape, work: Shape, schema: Schema, side: int | None, scenes: int | None
) -> Chunk:
    """Megabytes a chunk: with smaller ones, making and syncing files takes most of the time."""
    if VISIBLE in schema.layers:
        # A halo costs a whole ring of chunks, so those of a large scene are smaller.
        count, usual_side = 1, 512 if max(shape) <= 512 else 256
    else:
        count, usual_side = 4, 1024
    side = side or usual_side
    scenes = scenes or min(scenes_like_mesoscale(size, count) for size in (shape, work))
    return scenes, min(side, shape[0]), min(side, shape[1])


@dataclass(frozen=True)
class Sector:
    storage: Storage
    schema: Schema
    name: str
    shape: Shape
    chunk: Chunk

    def __post_init__(self) -> None:
        for _, variable in self.schema.variables.values():
            size = math.prod(self.chunk_shape(variable)) * np.dtype(variable.dtype).itemsize
            if size >= codec.LARGEST_CHUNK_BYTES:
                raise UsageError(
                    f"Chunks of {self.chunk} would take {size / 2**30:,.0f} GiB each in "
                    f"{self.storage.root}, and the limit is 2. Choose smaller chunks."
                )

    @property
    def separator(self) -> str:
        """One folder an array, unless each scene is many files."""
        return "." if self.chunk[1:] == self.shape else "/"

    def read(
        self, name: str, slots: Array, rows: Array, window: Window, empty: Empty = np.empty
    ) -> Array:
        """Stored values over (scene, y, x); the fill value where a scene lacks the layer."""
        layer, variable = self.schema.variables[name]
        present = layer.within(rows)
        shape = (len(slots), *window.zoomed(variable.zoom).shape)
        if variable.zero_unless and present.all() and not rows[variable.zero_unless].any():
            return np.broadcast_to(np.zeros((), variable.dtype), shape)
        pixels = empty(shape, variable.dtype)
        pixels[~present] = variable.fill
        cells = list(window.cells(self.chunk[1:]))
        # A scene's checksum says nothing of some of its chunks.
        whole_scenes = len(cells) == Window.whole(self.shape).count_cells(self.chunk[1:])
        recorded = rows[variable.checksum].tolist()
        for number, members, places in self._by_chunk(slots, present):
            try:
                of_cells = []
                for cell in cells:
                    chunk = self._read_cell(variable, number, cell, window, pixels, members, places)
                    if whole_scenes:
                        of_cells.append(self.checksums(chunk, cell, places))
                if whole_scenes:
                    expected = [recorded[member] for member in members]
                    self._require_recorded(variable, number, of_cells, expected)
            except DamagedStoreError as error:
                raise self._loss(name, number, rows["time"][members], error) from None
        return pixels

    def damage(self, name: str, slots: Array, rows: Array) -> list[StormlensError]:
        """Whatever keeps these scenes from being read. Only one chunk is in memory at a time."""
        layer, variable = self.schema.variables[name]
        chunk, found = np.empty(self.chunk_shape(variable), variable.dtype), []
        for number, members, places in self._by_chunk(slots, layer.within(rows)):
            try:
                of_cells = []
                for cell in Window.whole(self.shape).cells(self.chunk[1:]):
                    codec.load(self.storage, self._key(variable, number, cell), chunk)
                    of_cells.append(self.checksums(chunk, cell, places))
                expected = rows[variable.checksum][members].tolist()
                self._require_recorded(variable, number, of_cells, expected)
            except DamagedStoreError as error:
                found.append(self._loss(name, number, rows["time"][members], error))
        return found

    def encode(
        self,
        variable: Variable,
        slots: Array,
        chosen: Array,
        pixels: Array,
        tile: Window,
        shared: Array,
    ) -> tuple[dict[str, Content], Array]:
        """The chunks that hold the chosen scenes' tile, and each scene's checksum over them.

        Where `shared` is set, the scene's chunk already holds other scenes, which are kept.
        """
        objects, sums = {}, np.zeros(len(slots), np.uint32)
        for number, members, places in self._by_chunk(slots, chosen):
            for cell in tile.cells(self.chunk[1:]):
                key, part = self._key(variable, number, cell), cell.overlap(tile)
                values = pixels[part.within(tile, variable.zoom)]
                whole = part == cell and self._is_whole_chunk(members, places)
                if whole and not any(values.strides):
                    objects[key], same = _uniform_chunk(self, variable, cell, values[0, 0, 0])
                    sums[members] += same
                    continue
                if whole:
                    chunk = np.ascontiguousarray(values[members[0] : members[-1] + 1])
                else:
                    chunk = np.full(self.chunk_shape(variable), variable.fill, variable.dtype)
                    if shared[members[0]]:
                        try:
                            codec.load(self.storage, key, chunk)
                        except DamagedStoreError as error:
                            loss = Loss(self.name, variable.name, number)
                            what = f"A scene of {self.name} that shares a chunk with new ones"
                            raise loss.error(self.storage, what, error) from None
                    chunk[part.within(cell, variable.zoom)][places] = values[members]
                objects[key] = codec.encode(chunk, variable.shuffle)
                sums[members] += np.array(self.checksums(chunk, cell, places), np.uint32)
        return objects, sums

    def blank(self, variable: Variable, number: int) -> None:
        cells = Window.whole(self.shape).cells(self.chunk[1:])
        chunk = np.full(self.chunk_shape(variable), variable.fill, variable.dtype)
        content = codec.encode(chunk, variable.shuffle)
        self.storage.put({self._key(variable, number, cell): content for cell in cells})

    def in_chunk(self, sorted_slots: Array, number: int) -> Array:
        start, stop = np.searchsorted(sorted_slots, np.array([number, number + 1]) * self.chunk[0])
        return sorted_slots[start:stop]

    def _require_recorded(
        self, variable: Variable, number: int, of_cells: list[list[int]], recorded: list[int]
    ) -> None:
        """A chunk can be intact in itself, and yet be another's, or an older one."""
        if [sum(parts) % 2**32 for parts in zip(*of_cells, strict=True)] != recorded:
            key = self._key(variable, number, Window.whole(self.shape))
            others = ", or a chunk beside it," * (len(of_cells) > 1)
            raise DamagedStoreError(f"{self.storage.place(key)}{others} holds other pixels")

    def _loss(
        self, name: str, number: int, times: Array, cause: DamagedStoreError
    ) -> StormlensError:
        first, last = time_text(times.min()), time_text(times.max())
        what = f"Scene {self.name} {first}"
        if len(times) > 1:
            what += f" (and {len(times) - 1:,} more, up to {last})"
        error = Loss(self.name, name, number).error(self.storage, what, cause)
        if isinstance(error, DamagedStoreError):
            error.scenes = self.storage.root, self.name, tuple(times.tolist())
        return error

    def _read_cell(
        self,
        variable: Variable,
        number: int,
        cell: Window,
        window: Window,
        pixels: Array,
        members: list[int],
        places: list[int],
    ) -> Array:
        """Copy one chunk's part of the window into `pixels`, and return the chunk."""
        direct = cell == window and self._is_whole_chunk(members, places)
        if direct:
            chunk = pixels[members[0] : members[-1] + 1]
        else:
            chunk = np.empty(self.chunk_shape(variable), variable.dtype)
        codec.load(self.storage, self._key(variable, number, cell), chunk)
        if not direct:
            part = cell.overlap(window)
            source = chunk[part.within(cell, variable.zoom)]
            target = pixels[part.within(window, variable.zoom)]
            for member, place in zip(members, places, strict=True):
                target[member] = source[place]
        return chunk

    def _by_chunk(self, slots: Array, chosen: Array) -> Iterator[tuple[int, list[int], list[int]]]:
        """Each chunk's number, its scenes' places in `slots`, and their places in the chunk.

        In plain lists: NumPy is slow on so few numbers, and a GPU's readers share one GIL.
        """
        chunks: dict[int, tuple[list[int], list[int]]] = {}
        for member, slot in compress(enumerate(slots.tolist()), chosen.tolist()):
            members, places = chunks.setdefault(slot // self.chunk[0], ([], []))
            members.append(member)
            places.append(slot % self.chunk[0])
        return ((number, *lists) for number, lists in chunks.items())

    def _is_whole_chunk(self, members: list[int], places: list[int]) -> bool:
        in_order = [member - members[0] for member in members] == places
        return len(members) == self.chunk[0] and in_order

    def chunk_shape(self, variable: Variable) -> Chunk:
        return self.chunk[0], self.chunk[1] * variable.zoom, self.chunk[2] * variable.zoom

    def checksums(self, chunk: Array, cell: Window, places: Iterable[int]) -> list[int]:
        seed = cell.top * self.shape[1] + cell.left
        return [codec.checksum(chunk[place], seed) for place in places]

    def _key(self, variable: Variable, number: int, cell: Window) -> str:
        place = ("c", number, cell.top // self.chunk[1], cell.left // self.chunk[2])
        return f"{self.name}/{variable.name}/{self.separator.join(map(str, place))}"


@lru_cache(maxsize=2048)
def _uniform_chunk(
    sector: Sector, variable: Variable, cell: Window, value: int
) -> tuple[Content, int]:
    """Quality flags are nearly always all zero, and need compressing only once."""
    chunk = np.full(sector.chunk_shape(variable), value, variable.dtype)
    return codec.encode(chunk, variable.shuffle), sector.checksums(chunk, cell, [0])[0]
