"""An even sample of the systems, of a bounded size. All later steps but two work on it."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from stormlens.archive.tables import table_bytes
from stormlens.concepts.extract import Extracted
from stormlens.concepts.parts import SEGMENTS, Part, times_of
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.nowcast.days import TEST, TRAINING, VALIDATION, Split
from stormlens.nowcast.sequences import evenly
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.engine import Engine

MOST = {TRAINING: 20_000, VALIDATION: 6000, TEST: 6000}
FEWEST = {TRAINING: 100, VALIDATION: 20, TEST: 20}
WIDEST_IN_FULL, SMALLEST_SHARE = 1024, 0.15  # wider vectors are fewer


@dataclass(frozen=True)
class Sample:
    """In the order of time."""

    stored: Tensors

    @property
    def z(self) -> Array:
        return self.stored.arrays["z"]

    @property
    def days(self) -> Array:
        """The start of each one's day, or shorter period."""
        return self.stored.arrays["days"]

    def rows(self, role: int) -> Array:
        return np.flatnonzero(self.stored.arrays["roles"] == role)

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.read_parquet(pa.BufferReader(self.stored.arrays["table"].tobytes()))


def draw_sample(engine: Engine, parts: list[Extracted], width: int, split: Split) -> Tensors:
    filled = [done.part for done in parts if done.systems]
    roles = engine.all(partial(_roles, split), filled)
    every, chosen = np.concatenate([np.empty(0, np.int8), *roles]), []
    share = min(max(WIDEST_IN_FULL / width, SMALLEST_SHARE), 1)
    counts = np.bincount(every, minlength=len(MOST))
    for role, most in MOST.items():
        if counts[role] < FEWEST[role]:
            raise StormlensError(
                f"There are too few rain systems: {counts[TRAINING]:,} on training {split.unit}s, "
                f"{counts[VALIDATION]:,} to validate and {counts[TEST]:,} held out, where "
                f"{FEWEST[TRAINING]}, {FEWEST[VALIDATION]} and {FEWEST[TEST]} are needed. Ingest "
                "more wet frames, lower min_pixels, or choose a layer that responds to rain."
            )
        chosen.append(np.flatnonzero(every == role)[evenly(counts[role], int(most * share))])
    picks = np.sort(np.concatenate(chosen))
    table, z = fetch(engine, filled, [len(some) for some in roles], picks, width)
    if not z.std(axis=0).any():
        raise StormlensError("Every system has the same activations. Choose another layer.")
    arrays = {"z": z, "roles": every[picks], "days": split.starts(times_of(table))}
    return Tensors(arrays | {"table": np.frombuffer(table_bytes(table), np.uint8)}, {})


def fetch(
    engine: Engine, parts: list[Part], counts: list[int], picks: Array, width: int
) -> tuple[pd.DataFrame, Array]:
    """Rows and z of the systems at rising places among those of all the parts."""
    starts = np.cumsum([0, *counts])
    cuts = np.searchsorted(picks, starts)
    tasks = [
        (part, picks[first:last] - start)
        for part, start, first, last in zip(parts, starts, cuts, cuts[1:], strict=False)
        if last > first
    ]
    tables, z, done = [], np.empty((len(picks), width), np.float32), 0
    with engine.map(partial(_rows, width), tasks) as results:
        for table, vectors in results:
            z[done : done + len(table)] = vectors
            tables.append(table)
            done += len(table)
    return pd.concat(tables, ignore_index=True), z


def _roles(split: Split, part: Part) -> Array:
    return split.roles(times_of(part.table(SEGMENTS, ["time"]))).astype(np.int8)


def _rows(width: int, task: tuple[Part, Array]) -> tuple[pd.DataFrame, Array]:
    part, rows = task
    return part.table(SEGMENTS).iloc[rows], part.vectors("z", width, rows)
