"""Rows from an archive, a part of a day at a time. The report's folder keeps each part."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import pandas as pd

from stormlens.archive.folders import claim
from stormlens.archive.storage import NOTES, Storage
from stormlens.concepts.parts import Part
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import progress
from stormlens.seca.files import KIND

KEPT = f"{NOTES}/rows"


class Portion(NamedTuple):
    name: str
    key: str
    """Changes with all that decides its rows."""
    scenes: int
    tasks: Callable[[], Iterable[Any]]
    """At least one."""


def _tagged(
    function: Callable[[Any], pd.DataFrame], task: tuple[int, Any]
) -> tuple[int, pd.DataFrame]:
    return task[0], function(task[1])


def gather(
    engine: Engine,
    folder: Storage,
    label: str,
    portions: Sequence[Portion],
    function: Callable[[Any], pd.DataFrame],
) -> pd.DataFrame:
    """Only the portions that are new or changed are worked out."""
    parts, tables = [Part(folder, own.name) for own in portions], {}
    for number, (part, own) in enumerate(zip(parts, portions, strict=True)):
        if (kept := part.find(KEPT)) and kept[1] == own.key:
            tables[number] = kept[0]
    stale = {n: own for n, own in enumerate(portions) if n not in tables}
    tasks = ((number, task) for number, own in stale.items() for task in own.tasks())
    claim(folder, KIND)
    with (
        progress(label, sum(own.scenes for own in stale.values())) as advance,
        engine.map(partial(_tagged, function), tasks) as results,
    ):
        for number, found in groupby(results, lambda result: result[0]):
            tables[number] = pd.concat([table for _, table in found], ignore_index=True)
            parts[number].save_table(KEPT, dict(tables[number].items()), portions[number].key)
            advance(portions[number].scenes)
    return pd.concat([tables[number] for number in range(len(portions))], ignore_index=True)
