"""The watershed of an image in chunks, with the labels that it has in one piece.

A chunk is flooded as if water of an unknown label came in at each pixel of its seams, as early as
it possibly could. What real markers still win is certain. The rest, with the paths by which the
certain pixels beside it were reached, is then flooded for all chunks together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stormlens.kernels.flood import (
    CUT_OFF,
    LOW_HALF,
    Layout,
    Neighbours,
    earliest_around,
    flooded_states,
    neighbour,
    read_labels,
    recoded,
    value_at,
)
from stormlens.kernels.jit import Array, inlined_loop, kernel
from stormlens.kernels.tally import absent

UNKNOWN = -1  # lower than any label, so that it wins ties

Shape = tuple[int, int]


class OpenPixels(NamedTuple):
    """What one chunk leaves to be settled with the others."""

    places: Array  # in the padded layout of whole images
    values: Array
    markers: Array


def flood_chunk(
    images: Array, markers: Array, mask: Array, connectivity: int, corner: Shape, whole: Shape
) -> tuple[tuple[Array, Array], OpenPixels]:
    """The labels, and the flat positions in them of the open pixels; and those pixels."""
    seeded, (top, left), layout = markers.copy(), corner, Layout.padding(images.shape)
    kept = np.zeros(layout.size(len(images)), np.bool_)
    on_seam = np.zeros(images.shape[1:], np.bool_)
    on_seam[0] |= top > 0
    on_seam[-1] |= top + images.shape[1] < whole[0]
    on_seam[:, 0] |= left > 0
    on_seam[:, -1] |= left + images.shape[2] < whole[1]
    rows, columns = np.divmod(np.flatnonzero(on_seam), images.shape[2])
    seeded[:, rows, columns] -= seeded[:, rows, columns] == 0
    steps, labels = layout.steps(connectivity), np.empty(images.shape, np.int32)
    states = flooded_states(images, seeded, mask, layout, steps)
    read_labels(states, layout, labels)
    seams = np.add.outer(np.arange(len(images)) * layout.plane, rows * layout.pitch + columns)
    seams = seams.ravel() + layout.origin
    kept[seams] = states[seams] > CUT_OFF
    _keep_open(states, steps, layout, markers, kept)
    image, within = np.divmod(np.flatnonzero(kept) - layout.origin, layout.plane)
    row, column = np.divmod(within, layout.pitch)
    flat, outer = (image * images.shape[1] + row) * images.shape[2] + column, Layout.padding(whole)
    places = image * outer.plane + (row + top) * outer.pitch + column + left
    return (labels, flat), OpenPixels(places, images.ravel()[flat], markers.ravel()[flat])


@kernel
def _keep_open(
    states: Array, steps: tuple[int, ...], layout: Layout, markers: Array, kept: Array
) -> None:
    unknown = recoded(UNKNOWN)
    for place in range(len(states)):
        if states[place] & LOW_HALF == unknown:
            kept[place] = True
            for step in steps:
                beside = place + step
                if states[beside] > CUT_OFF and states[beside] & LOW_HALF != unknown:
                    _keep_path(states, steps, layout, markers, kept, beside)


@inlined_loop
def _keep_path(
    states: Array, steps: Neighbours, layout: Layout, markers: Array, kept: Array, place: int
) -> None:
    while not kept[place]:
        kept[place] = True
        if value_at(markers, layout, place):
            return
        before = earliest_around(states, steps, place)
        for direction in range(len(steps)):
            if states[neighbour(steps, place, direction)] == before:
                place += steps[direction]
                break


def settle(chunks: Sequence[OpenPixels], connectivity: int, whole: Shape) -> list[Array]:
    """The labels of each chunk's open pixels."""
    places, values, markers = map(np.concatenate, zip(*chunks, strict=True))
    order = np.argsort(places, kind="stable")  # a merge of sorted runs
    table = _neighbour_table(places[order], Layout.padding(whole).steps(connectivity))
    in_a_row, layout = (1, 1, len(places)), Layout(1, len(places) + 1, len(places) + 1)
    values, markers = (column[order].reshape(in_a_row) for column in (values, markers))
    states = flooded_states(values, markers, absent(np.bool_), layout, table)
    read_labels(states, layout, markers)
    labels = np.empty(len(places), np.int32)
    labels[order] = markers.ravel()
    return np.split(labels, np.cumsum([len(chunk.places) for chunk in chunks])[:-1])


@kernel
def _neighbour_table(places: Array, steps: tuple[int, ...]) -> Array:
    """Pixels are numbered from 1, and 0 stands for any that is not among them."""
    table = np.zeros((len(places) + 1, len(steps)), np.uint32)
    for direction, step in enumerate(steps):
        other = 0
        for own, place in enumerate(places):
            while other < len(places) - 1 and places[other] < place + step:
                other += 1
            table[own + 1, direction] = other + 1 if places[other] == place + step else 0
    return table
