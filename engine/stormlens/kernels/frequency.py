"""How often the cells of a latitude-longitude grid were assessed, and had a top.

Cells are numbered along the rows of one global grid. Pixels and cells both go in runs.
"""

from typing import NamedTuple

import numpy as np

from stormlens.kernels.jit import Array, kernel

WHOLE = 720_720  # a share of a slot; it divides by every number up to 16, so sums are exact
FIRST, LENGTH, SHARE = range(3)
ASSESSED, WITH_TOP = range(2)


class Footprint(NamedTuple):
    """The cells that the pixels of a scene lie in."""

    row_starts: Array  # (row + 1): its first run
    runs: Array  # (run, 3): first column, the column after the last, and its place in `cells`
    cells: Array  # rising
    spare: Array  # (cell): how many of its pixels may be missing, if it is to count as assessed


@kernel
def runs_of(cells: Array, top: int) -> Array:
    """Over (run, 4): row, first column, the column after the last, and cell. Cell -1 has none."""
    found, count = np.empty((cells.size, 4), np.int32), 0
    for row in range(len(cells)):
        line, first = cells[row], 0
        for column in range(1, line.size + 1):
            if column == line.size or line[column] != line[first]:
                found[count, 0], found[count, 1] = top + row, first
                found[count, 2], found[count, 3] = column, line[first]
                count, first = count + (line[first] >= 0), column
    return found[:count].copy()


@kernel
def look(detected: Array, footprint: Footprint, totals: Array) -> None:
    """Counts one scene over (cell, ASSESSED or WITH_TOP). With no pixels, all is clear."""
    row_starts, runs, _, spare = footprint
    missing, has_top = np.zeros(len(spare), np.int32), np.zeros(len(spare), np.bool_)
    for row in range(len(detected)):
        line, marks = detected[row], np.int8(0)
        for column in range(line.size):
            marks = np.int8(marks | line[column])
        for run in range(row_starts[row], row_starts[row + 1] if marks else 0):
            unknown, found = 0, False
            for column in range(runs[run, 0], runs[run, 1]):
                mark = line[np.uint32(column)]
                unknown, found = unknown + (mark < 0), found | (mark > 0)
            missing[runs[run, 2]] += unknown
            has_top[runs[run, 2]] |= found
    for cell in range(len(spare)):
        if missing[cell] <= spare[cell]:
            totals[cell, ASSESSED] += 1
            totals[cell, WITH_TOP] += has_top[cell]


@kernel
def slot_runs(cells: Array, totals: Array) -> Array:
    """FIRST, LENGTH and SHARE of the assessed cells. The share is of the scenes that had a top."""
    found, count = np.empty((len(cells), 3), np.int32), 0
    for place, cell in enumerate(cells):
        looks = totals[place, ASSESSED]
        if looks:
            share = (2 * WHOLE * totals[place, WITH_TOP] + looks) // (2 * looks)
            last = found[count - 1]
            if count and last[FIRST] + last[LENGTH] == cell and last[SHARE] == share:
                last[LENGTH] += 1
            else:
                found[count, FIRST], found[count, LENGTH], found[count, SHARE] = cell, 1, share
                count += 1
    return found[:count].copy()


@kernel
def add_runs(
    steps: Array,
    runs: Array,
    month: int,
    hours: Array,
    corner: tuple[int, int],
    width: int,
    degrees: float,
) -> None:
    """`steps` are over (month or 12 + hour, y, x + 1, 2), and are to be summed along x.

    `hours` is each run's solar time in the middle of the global grid's first column.
    """
    hours_a_cell = degrees / 15
    for run in range(len(runs)):
        row, first = divmod(runs[run, FIRST], width)
        y, end, share = row - corner[0], first + runs[run, LENGTH], runs[run, SHARE]
        while first < end:
            hour = int(np.floor(hours[run] + first * hours_a_cell))
            stop = min(max(int(np.ceil((hour + 1 - hours[run]) / hours_a_cell)), first + 1), end)
            for plane in (month, 12 + hour % 24):
                steps[plane, y, first - corner[1], ASSESSED] += 1
                steps[plane, y, stop - corner[1], ASSESSED] -= 1
                steps[plane, y, first - corner[1], WITH_TOP] += share
                steps[plane, y, stop - corner[1], WITH_TOP] -= share
            first = stop
