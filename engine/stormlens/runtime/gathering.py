"""Rows from an archive, a part of a day at a time. The output's folder keeps each part."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from hashlib import sha256
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stormlens.archive.scenes import StoredScenes
from stormlens.archive.storage import NOTES, Storage
from stormlens.archive.tables import read_keyed, save_keyed
from stormlens.archive.window import Shape
from stormlens.kernels.jit import Array
from stormlens.readers.noaa_folders import HOUR_MS
from stormlens.runtime.batches import batch_size
from stormlens.runtime.device import Device
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import progress
from stormlens.runtime.selection import Selection
from stormlens.settings import Run
from stormlens.version import __version__

KEPT = f"{NOTES}/rows"
HOURS_UP_TO_PIXELS = {24: 256**2, 3: 1536**2}


class Portion(NamedTuple):
    name: str
    key: str
    """Changes with all that decides its rows."""
    scenes: int
    tasks: Callable[[], Iterable[Any]]
    """At least one."""


class Gathered(NamedTuple):
    table: pd.DataFrame
    anew: int
    """Scenes that were read."""


def part_names(times_ms: Array, shape: Shape) -> Array:
    """By the hour at which each time's part begins."""
    hours = next((h for h, most in HOURS_UP_TO_PIXELS.items() if shape[0] * shape[1] <= most), 1)
    starts = (times_ms // (hours * HOUR_MS) * hours).astype("datetime64[h]")
    return np.asarray(starts.astype("U13"))


def fingerprints_of(sources: Sequence[Array], salt: str) -> Array:
    """Of scenes, from index rows. Those hold checksums, so they change whenever the pixels do."""
    columns = [rows[name] for rows in sources for name in rows.dtype.names or ()]
    salted = np.full(len(sources[0]), int(sha256(salt.encode()).hexdigest()[:15], 16))
    table = pd.DataFrame(dict(enumerate([salted, *columns])))
    return pd.util.hash_pandas_object(table, index=False).to_numpy().view(np.int64)


def key_of_scenes(fingerprints: Array) -> str:
    return sha256(__version__.encode() + fingerprints.tobytes()).hexdigest()


def portions_of(
    selected: Selection,
    fingerprints: Array,
    settings: Run,
    factor: int,
    prepare: Callable[[StoredScenes], StoredScenes] = lambda scenes: scenes,
) -> Iterator[Portion]:
    """Their tasks are scenes: `factor` mesoscale ones' worth, unless the user chose."""

    def tasks(some: Selection, size: int) -> Iterator[StoredScenes]:
        return (scenes for slab in some for scenes in prepare(slab).split(size))

    for index, slots in selected.sectors:
        own, fingerprints = np.split(fingerprints, [len(slots)])
        sector, size = index.sector, batch_size(index.sector.shape, settings, Device(), factor)
        names, firsts = np.unique(
            part_names(index.column("time")[slots], sector.shape), return_index=True
        )
        cut = (np.split(values, firsts[1:]) for values in (slots, own))
        for name, some, prints in zip(names, *cut, strict=False):
            work = partial(tasks, Selection([(index, some)]), size)
            yield Portion(f"{sector.name}_{name}", key_of_scenes(prints), len(some), work)


def tagged(function: Callable[[Any], Any], task: tuple[Any, Any]) -> tuple[Any, Any]:
    """A task is a tag and an item, and the tag comes back with the result."""
    return task[0], function(task[1])


def gather(
    engine: Engine,
    folder: Storage,
    label: str,
    portions: Sequence[Portion],
    function: Callable[[Any], pd.DataFrame],
) -> Gathered:
    """Only the portions that are new or changed are worked out."""
    files, tables = [f"{KEPT}/{own.name}.parquet" for own in portions], {}
    for number, (file, own) in enumerate(zip(files, portions, strict=True)):
        if (kept := read_keyed(folder, file)) and kept[1] == own.key:
            tables[number] = kept[0]
    stale = {n: own for n, own in enumerate(portions) if n not in tables}
    tasks = ((number, task) for number, own in stale.items() for task in own.tasks())
    anew = sum(own.scenes for own in stale.values())
    with (
        progress(label, anew) as advance,
        engine.map(partial(tagged, function), tasks) as results,
    ):
        for number, found in groupby(results, lambda result: result[0]):
            tables[number] = pd.concat([table for _, table in found], ignore_index=True)
            columns = {str(name): own for name, own in tables[number].items()}
            save_keyed(folder, files[number], columns, portions[number].key)
            advance(portions[number].scenes)
    return Gathered(pd.concat([tables[n] for n in range(len(portions))], ignore_index=True), anew)
