"""The watershed on a CPU: one sweep over the pixels, from the lowest to the highest.

A pixel is reached at a level, and a number of steps after the water rose to that level. It takes
the label of the neighbour that was reached first, and of several such the lowest label. Nothing in
that depends on an order of work, so any device and any cut into chunks can give the same.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from stormlens.kernels.jit import (
    Array,
    Index,
    Real,
    also_on_gpu,
    inlined_loop,
    inner_loop,
    kernel,
    prefetch,
    scalar,
)

MOST_PIXELS = 1 << 29  # of an image; two moments a pixel, and its padding, must fit 31 bits
GROUP_PIXELS = 1 << 16  # small images are flooded together
AHEAD, BLOCK, MOST_HASH_BITS = 24, 128, 16
NO_LEVEL = 2**31 - 1  # the order of a NaN
# A pixel's state has a label's code in its low half. Its high half is 0 while it is dry, 1 while it
# lies below the water but is cut off from it, and then a moment, counted down. So of any
# neighbours, the one to follow has the largest state.
LOW_HALF, CUT_OFF, FIRST_MOMENT, MOMENT = (1 << 32) - 1, 1 << 32, (2**31 - 2) << 32, 1 << 32
CODE_OF_ZERO = 1 << 31
NEW_LEVEL, PLACE = 1 << 31, (1 << 31) - 1
INLINED: Any = {"forceinline": True, "_nrt": False}

Neighbours = Any  # a tuple of steps between places, or a table of places over (place, direction)


class Layout(NamedTuple):
    """Where pixels lie among the states. Dry places around each image spare all tests for edges."""

    origin: int
    pitch: int
    plane: int

    @classmethod
    def padding(cls, shape: tuple[int, ...]) -> "Layout":
        return cls(shape[-1] + 2, shape[-1] + 1, (shape[-2] + 1) * (shape[-1] + 1))

    def size(self, images: int) -> int:
        return self.origin + images * self.plane + 1

    def steps(self, connectivity: int) -> tuple[int, ...]:
        pitch = self.pitch
        return (-pitch, -1, 1, pitch, -pitch - 1, 1 - pitch, pitch - 1, pitch + 1)[
            : 4 * connectivity
        ]


@scalar
def place_of(layout: Layout, image: Index, row: Index, column: Index) -> Index:
    return layout.origin + image * layout.plane + row * layout.pitch + column


@scalar
def order_of(value: Real) -> Index:
    """An int32 that sorts as the value does in float32."""
    bits = np.float32(np.float32(value) + np.float32(0)).view(np.int32)  # -0 becomes 0
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@scalar
def recoded(number: Index) -> Index:
    """A label's code, or a code's label. The lower label has the higher code."""
    return CODE_OF_ZERO - np.int64(number) if number else np.int64(0)


@also_on_gpu
def flood(images: Array, markers: Array, mask: Array, connectivity: int) -> Array:
    """Labels over (image, y, x), and 0 at NaN or outside the mask, which may be absent."""
    labels, layout = np.zeros(images.shape, np.int32), Layout.padding(images.shape)
    together = max(GROUP_PIXELS // layout.plane, 1)
    for first in range(0, len(images), together):
        some = slice(first, first + together)
        steps = layout.steps(connectivity)
        states = flooded_states(images[some], markers[some], mask[some], layout, steps)
        read_labels(states, layout, labels[some])
    return labels


def flooded_states(
    images: Array, markers: Array, mask: Array, layout: Layout, neighbours: Neighbours
) -> Array:
    states, order, queue = workspace(layout.size(len(images)))
    order = rising_places(images, mask, layout, states, order)
    _plant(markers, images, mask, layout, states)
    _sweep(order, queue, states, neighbours)
    return states


def workspace(size: int) -> tuple[Array, Array, Array]:
    """Zeros: int64, and two of uint32. As one block, malloc keeps them from call to call."""
    wide, narrow = np.zeros((2, size), np.int64)
    return wide, narrow.view(np.uint32)[:size], narrow.view(np.uint32)[size:]


def rising_places(images: Array, mask: Array, layout: Layout, zeros: Array, room: Array) -> Array:
    """The pixels' places, sorted by value. The first of each value has NEW_LEVEL set.

    `zeros` is borrowed, as fresh memory costs as much as the sort.
    """
    count = _gather(images, mask, layout, zeros)
    keys, order = zeros[:count], room[:count]
    if not _sort_few_levels(keys, order):
        keys.sort()  # NumPy's vector sort beats a radix sort
        _mark_levels(keys, order)
    zeros[: count + 1] = 0
    if images.dtype == np.float64:
        _refine(order, images, layout)
    return order


@kernel
def _mark_levels(keys: Array, order: Array) -> None:
    later, before, target = keys[1:], keys, order[1:]
    for turn in range(len(later)):
        target[turn] = later[turn] & PLACE | NEW_LEVEL * (later[turn] >> 32 != before[turn] >> 32)
    order[:1] = keys[:1] & PLACE | NEW_LEVEL


@kernel
def _plant(markers: Array, images: Array, mask: Array, layout: Layout, states: Array) -> None:
    for image, row in np.ndindex(markers.shape[:2]):
        line, start = markers[image, row], place_of(layout, image, row, 0)
        for block in range(0, len(line), BLOCK):
            for x in range(
                block, min(block + BLOCK, len(line)) * _any(line[block : block + BLOCK])
            ):
                if line[np.uint64(x)]:
                    value = images[image, row, x]
                    if value == value and (not mask.size or mask[image, row, x]):
                        states[start + x] = recoded(line[x])


@inlined_loop
def _any(values: Array) -> bool:
    """With no early exit, and so a vector loop."""
    found = False
    for x in range(len(values)):
        found |= values[x] != 0
    return found


@kernel
def _gather(images: Array, mask: Array, layout: Layout, keys: Array) -> int:
    count, everywhere = 0, np.ones(images.shape[2], np.bool_)
    for image, row in np.ndindex(images.shape[:2]):
        wanted, start = (
            mask[image, row] if mask.size else everywhere,
            place_of(layout, image, row, 0),
        )
        count += _gather_row(images[image, row], wanted.view(np.uint8), start, keys[count:])
    return count


@inner_loop
def _gather_row(line: Array, mask: Array, start: int, keys: Array) -> Index:
    """Block by block, as most are wholly in or wholly out."""
    count: Index = 0
    for block in range(0, len(line), BLOCK):
        values, wanted, target = (
            line[block : block + BLOCK],
            mask[block : block + BLOCK],
            keys[count:],
        )
        if not _any(wanted):
            continue
        taken = np.int32(0)
        for x in range(len(values)):
            taken = np.int32(taken + ((values[x] == values[x]) & (wanted[x] != 0)))
        if taken == len(values):
            for x in range(len(values)):
                target[x] = (np.int64(order_of(values[x])) << 32) + start + block + x
        elif taken:
            kept = np.uint64(0)
            for x in range(len(values)):
                target[kept] = (np.int64(order_of(values[x])) << 32) + start + block + x
                kept += np.uint64((values[x] == values[x]) & (wanted[x] != 0))
        count += taken
    return count


@kernel
def _sort_few_levels(keys: Array, ordered: Array) -> bool:
    """A counting sort, by a hash table of the levels; if they are few, as in raw data."""
    bits = min(max(int(np.log2(len(keys) + 1)) - 1, 4), MOST_HASH_BITS)
    levels, counts = np.full(1 << bits, NO_LEVEL, np.int32), np.zeros(1 << bits, np.uint32)
    seen, distinct = np.empty(1 << bits - 3, np.int64), 0
    for turn in range(len(keys)):
        level = keys[turn] >> 32
        slot = _slot_of(levels, level, bits)
        if levels[slot] == NO_LEVEL:
            if distinct == len(seen):
                for done in range(turn):
                    keys[done] = np.int64(levels[keys[done] >> 32]) << 32 | keys[done] & LOW_HALF
                return False
            levels[slot], seen[distinct] = level, level << 32 | np.int64(slot)
            distinct += 1
        keys[turn] = np.int64(slot) << 32 | keys[turn] & LOW_HALF
        counts[slot] += 1
    start, slots = 0, np.sort(seen[:distinct]) & LOW_HALF
    for entry in slots:
        counts[entry], start = start, start + counts[entry]
    for turn in range(len(keys)):
        slot = np.uint64(keys[turn] >> 32)
        place = counts[slot]
        ordered[place], counts[slot] = keys[turn] & PLACE, place + 1
    start = 0
    for entry in slots:
        ordered[start] |= NEW_LEVEL
        start = counts[entry]
    return True


@inlined_loop
def _slot_of(levels: Array, level: int, bits: int) -> Index:
    slot = np.uint64(level) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits)
    while levels[slot] != level and levels[slot] != NO_LEVEL:
        slot = (slot + np.uint64(1)) & np.uint64(len(levels) - 1)
    return slot


@inlined_loop
def value_at(images: Array, layout: Layout, entry: Index) -> Real:
    image, within = divmod(np.uint32((entry & PLACE) - layout.origin), np.uint32(layout.plane))
    row, column = divmod(np.uint32(within), np.uint32(layout.pitch))
    return images[image, row, column]


@kernel
def _refine(order: Array, images: Array, layout: Layout) -> None:
    """Sort again those that only float64 tells apart."""
    start = 0
    while start < len(order):
        stop, alike = start + 1, True
        while stop < len(order) and order[stop] < NEW_LEVEL:
            alike &= value_at(images, layout, order[stop]) == value_at(images, layout, order[start])
            stop += 1
        if not alike:
            values = np.array([value_at(images, layout, entry) for entry in order[start:stop]])
            rising = np.argsort(values, kind="mergesort")
            order[start:stop] = order[start:stop][rising] & PLACE
            for turn in range(len(rising)):
                is_new = turn == 0 or values[rising[turn]] != values[rising[turn - 1]]
                order[start + turn] |= NEW_LEVEL * is_new
        start = stop


def neighbour(neighbours: Neighbours, place: int, direction: int) -> Index:
    """Only for kernels, which get the one or the other body."""
    raise NotImplementedError


def directions(neighbours: Neighbours) -> int:
    raise NotImplementedError


@overload(neighbour, jit_options=INLINED, strict=False)
def _neighbour(neighbours: Any, place: Any, direction: Any) -> Any:
    if isinstance(neighbours, types.Array):
        return lambda neighbours, place, direction: np.uint64(neighbours[place, direction])
    return lambda neighbours, place, direction: np.uint64(np.int64(place) + neighbours[direction])


@overload(directions, jit_options=INLINED, strict=False)
def _directions(neighbours: Any) -> Any:
    if isinstance(neighbours, types.Array):
        return lambda neighbours: neighbours.shape[1]
    return lambda neighbours: len(neighbours)


@inlined_loop
def earliest_around(states: Array, neighbours: Neighbours, place: Index) -> Index:
    best: Index = 0
    for direction in range(directions(neighbours)):
        best = max(best, states[neighbour(neighbours, place, direction)])
    return best


@kernel
def _sweep(order: Array, queue: Array, states: Array, neighbours: Neighbours) -> None:
    now, turn, one = FIRST_MOMENT, np.uint64(0), np.uint64(1)
    while turn < len(order):
        count, start = np.uint64(0), turn
        while turn < len(order) and (turn == start or order[turn] < NEW_LEVEL):
            later = order[min(turn + np.uint64(AHEAD), np.uint64(len(order) - 1))] & PLACE
            for direction in (0, 1, 3):  # the three rows
                prefetch(states, neighbour(neighbours, later, direction))
            place = np.uint64(order[turn] & PLACE)
            own, best = states[place], earliest_around(states, neighbours, place)
            reached = np.int64((own != 0) | (best >= now + MOMENT))
            flooded = now | (own if own else best & LOW_HALF)
            states[place] = flooded & -reached | CUT_OFF & reached - 1
            queue[count] = place
            count, turn = count + np.uint64(reached), turn + one
        # The water runs on over plateaus and into pits without a marker, a step at a time.
        front = count
        for entry in range(front):
            if _touches_later(states, neighbours, queue[entry], now):
                count = _spill(states, neighbours, queue[entry], queue, count)
        while front < count:
            now, done, front = now - MOMENT, front, count
            for entry in range(done, front):
                count = _spill(states, neighbours, queue[entry], queue, count)
        now -= MOMENT


@inlined_loop
def _touches_later(states: Array, neighbours: Neighbours, place: Index, now: int) -> Any:
    """Whether a neighbour is under water, and was not reached by now."""
    found: Any = False
    for direction in range(directions(neighbours)):
        state = states[neighbour(neighbours, place, direction)]
        found |= (state >= CUT_OFF) & (state < now)
    return found


@inlined_loop
def _spill(
    states: Array, neighbours: Neighbours, place: Index, queue: Array, count: Index
) -> Index:
    """Offers a pixel's label to those under water around it; with no branch to mispredict."""
    offer = states[place] - MOMENT
    for direction in range(directions(neighbours)):
        other = neighbour(neighbours, place, direction)
        before = states[other]
        states[other] = max(before, offer & -np.int64(before >= CUT_OFF))
        queue[count] = other
        count += np.uint64(before == CUT_OFF)
    return count


@kernel
def read_labels(states: Array, layout: Layout, labels: Array) -> None:
    for image, row in np.ndindex(labels.shape[:2]):
        line = states[place_of(layout, image, row, 0) :]
        target = labels[image, row]
        for x in range(len(target)):
            target[x] = recoded(line[x] & LOW_HALF)
