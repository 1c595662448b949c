"""What an overlap looks like to the network: one system's rain is laid over another's.

A network is not linear, so the mean of two vectors is not the vector of two systems together.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from stormlens.concepts.parts import times_of
from stormlens.concepts.sample import Sample
from stormlens.concepts.systems import cell_boxes, outline_of
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import pool
from stormlens.nowcast.days import TRAINING
from stormlens.nowcast.network import Network
from stormlens.nowcast.sequences import Sequences, evenly
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.engine import Engine, stop_if_unwanted
from stormlens.runtime.progress import progress

BLENDS_A_SYSTEM, TASKS = 8, 8
MOST_BYTES, MOST_BYTES_OF_FRAMES, MOST_PIXELS_READ = 1 << 26, 1 << 26, 1 << 28
MARGIN, LARGEST_SIDE = 24, 384
SMALLEST_SHARE = 1 / 6  # of the rain in a blend, for both parents to count
JITTER_CELLS, TRIES = 0.7, 8


class Cutout(NamedTuple):
    rain: Array
    """Over (frame, y, x), with all else that rains nearby."""
    cells: Array
    """The rows and columns of the system's cells, over (2, cell)."""
    total: float


@dataclass(frozen=True)
class Blending:
    network: Network
    sequences: Sequences
    table: pd.DataFrame
    """Its index has the parents' places in the sample."""
    stride: int
    cells: tuple[int, int]
    count: int
    seed: int


def make_blends(
    engine: Engine, network: Network, sequences: Sequences, sample: Sample, most: int
) -> Tensors:
    """z of each blend, and its parents' places in the sample."""
    view, table, width = sequences.view, sample.table.iloc[sample.rows(TRAINING)], sample.z.shape[1]
    stride, boxes = int(table["cell_pixels"].iloc[0]) // view.factor, cell_boxes(table, view)
    extents = boxes[:, 2:] - boxes[:, :2]
    side = min(np.quantile(extents, 0.95) * stride + MARGIN, LARGEST_SIDE) // stride
    height, across = (int(min(max(side, 4), -(-own // stride))) for own in view.shape)
    table = table.iloc[np.flatnonzero((extents <= (height, across)).all(axis=1))]
    count = min(most, BLENDS_A_SYSTEM * len(table), MOST_BYTES // (4 * width)) // TASKS
    frames = sequences.inputs
    most_times = max(MOST_PIXELS_READ // (frames * view.window.size), 2)
    most_parents = max(MOST_BYTES_OF_FRAMES // (4 * frames * height * across * stride**2), 16)
    tasks, times = [], np.unique(times_of(table))
    for number in range(TASKS if count and len(times) >= 2 * TASKS else 0):
        own = times[number::TASKS]
        parents = table[np.isin(times_of(table), own[evenly(len(own), most_times)])]
        parents = parents.iloc[evenly(len(parents), most_parents)]
        frames_at = sequences.at(times_of(parents))
        tasks.append(Blending(network, frames_at, parents, stride, (height, across), count, number))
    z, pairs = [np.empty((0, width), np.float32)], [np.empty((0, 2), np.int64)]
    with (
        progress("blending systems", count * TASKS, "pairs") as advance,
        engine.map(_blend, tasks) as results,
    ):
        for vectors, parents_of in results:
            z += vectors
            pairs.append(parents_of)
            advance(count)
    return Tensors({"z": np.concatenate(z), "parents": np.concatenate(pairs)}, {})


def _blend(job: Blending) -> tuple[list[Array], Array]:
    random, cutouts = np.random.default_rng(job.seed), _cut_out(job)
    pairs = random.integers(len(cutouts), size=(TRIES * job.count, 2))
    totals = np.array([cutout.total for cutout in cutouts])[pairs]
    even = totals.min(axis=1) >= SMALLEST_SHARE * totals.sum(axis=1)
    pairs = pairs[even & (pairs[:, 0] != pairs[:, 1])][: job.count]
    vectors = []
    with job.network.on((job.cells[0] * job.stride, job.cells[1] * job.stride)) as tiled:
        for start in range(0, len(pairs), tiled.batch):
            stop_if_unwanted()
            some = pairs[start : start + tiled.batch]
            rain = np.stack([cutouts[first].rain for first in some[:, 0]])
            labels = np.zeros((len(some), *job.cells), np.int32)
            boxes = [
                (n, 1, *_lay_over(cutouts[a], cutouts[b], rain[n], labels[n], random))
                for n, (a, b) in enumerate(some)
            ]
            pooled = pool(tiled.activations(rain), labels, np.array(boxes), False)
            vectors.append(np.nan_to_num(pooled.reshape(len(some), -1), posinf=0, neginf=0))
    return vectors, job.table.index.to_numpy()[pairs]


def _lay_over(
    under: Cutout, over: Cutout, rain: Array, labels: Array, random: np.random.Generator
) -> tuple[int, ...]:
    """Centre on centre, give or take a cell. Returns the box of the two."""
    shift = under.cells.mean(axis=1) - over.cells.mean(axis=1) + random.normal(0, JITTER_CELLS, 2)
    moved = over.cells + shift.round().astype(int)[:, None]
    inside = ((moved >= 0) & (moved < np.array(labels.shape)[:, None])).all(axis=0)
    (y, x), (from_y, from_x) = moved[:, inside], over.cells[:, inside]
    _by_cell(rain, labels.shape)[:, y, :, x] += _by_cell(over.rain, labels.shape)[
        :, from_y, :, from_x
    ]
    both = np.hstack([under.cells, moved[:, inside]])
    labels[both[0], both[1]] = 1
    return (*both.min(axis=1), *both.max(axis=1) + 1)


def _by_cell(rain: Array, cells: tuple[int, ...]) -> Array:
    return rain.reshape(len(rain), cells[0], rain.shape[1] // cells[0], cells[1], -1)


def _cut_out(job: Blending) -> list[Cutout]:
    view, cells, stride = job.sequences.view, np.array(job.cells), job.stride
    boxes = cell_boxes(job.table, view)
    times = times_of(job.table)
    rows = job.table.to_dict("records")
    last = -(-np.array(view.shape) // stride) - cells
    corners = ((boxes[:, :2] + boxes[:, 2:] - cells) // 2).clip(0, last)
    cutouts = []
    for (time,), (frames,) in job.sequences.batches(1):
        for n in np.flatnonzero(times == time):
            (top, left), (height, width) = corners[n] * stride, cells * stride
            seen = np.nan_to_num(frames[:, top : top + height, left : left + width])
            rain = np.pad(seen, [(0, 0), (0, height - seen.shape[1]), (0, width - seen.shape[2])])
            own = np.argwhere(outline_of(rows[n])).T + (boxes[n, :2] - corners[n])[:, None]
            cutouts.append(
                Cutout(rain, own, _by_cell(rain, job.cells)[-1, own[0], :, own[1]].sum())
            )
    return cutouts
