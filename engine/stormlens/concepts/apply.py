"""`concepts apply`: the systems in new scenes, and the concepts that they belong to."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.folders import claim, folder_at, require_own_folder
from stormlens.archive.holding import holding
from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import open_store
from stormlens.concepts import names
from stormlens.concepts.extract import Extraction, extract
from stormlens.concepts.parts import SCENES, Part, times_of
from stormlens.concepts.scoring import Scoring, score_parts
from stormlens.concepts.subject import discovered_network, view_for
from stormlens.concepts.summary import read_summary
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.nowcast.compute import torch_threads
from stormlens.nowcast.sequences import find_sequences, lack_of_sequences
from stormlens.runtime.engine import start_engine
from stormlens.runtime.gathering import part_names
from stormlens.runtime.progress import log
from stormlens.runtime.selection import select_stored
from stormlens.settings import Apply, parse

KIND = "application"


@dataclass(frozen=True)
class Applied:
    """What `concepts apply` did. Counts are over all the days that it touched."""

    folder: str
    written: int
    """Scenes in the parts that this run wrote."""
    unchanged: int
    not_assessed: int
    """Scenes without a whole sequence before them."""
    systems: dict[int, int]
    """By their strongest concept."""
    seconds: float

    def __str__(self) -> str:
        return (
            f"{counted(self.written, 'scene')} written to {self.folder} in {self.seconds:.1f} s; "
            f"{self.unchanged:,} already up to date; {self.not_assessed:,} lack a whole sequence; "
            f"{counted(sum(self.systems.values()), 'system')}"
        )


def concepts_apply(
    discovery: PathLike, archive: PathLike, output: PathLike, **settings: Any
) -> Applied:
    """Score an archive's scenes with a discovery's concepts. Settings: `settings.Apply`."""
    chosen, started, source = parse(Apply, settings), time.perf_counter(), folder_at(discovery)
    found, store, place = read_summary(source), open_store(archive, "radar"), folder_at(output)
    scoring = Scoring.of(source, found.models)
    named = names.names_of(source, len(found.concepts), scoring.key)
    view = view_for(store, chosen, found.network)
    recorded = {
        "concepts": scoring.key,
        "synthetic": store.manifest.synthetic,
        "grid": view.key,
    }
    require_own_folder(place, KIND, recorded)
    wanted = select_stored(store, chosen).column("time")
    if not len(find_sequences(store, wanted, view, found.network)):
        lack = lack_of_sequences(store, wanted, found.network)
        raise StormlensError(f"{lack}, as the network needs. Check for gaps.")
    with torch_threads(None), holding(place) as folder, start_engine(chosen, [archive]) as engine:
        network = discovered_network(source, found, chosen.network, engine.device)
        times = _with_earlier(folder, wanted, store.index(None).sector.shape)
        sequences = find_sequences(store, times, view, found.network)
        job = Extraction.of(engine, network, sequences, found.segmenting)
        claim(folder, KIND, recorded)
        parts = extract(engine, job, folder, times, sequences)
        systems = score_parts(engine, scoring, parts).systems.tolist()
        folder.put({names.NAMES: names.names_file(named, len(systems))})
    written = sum(done.scenes for done in parts if done.is_new)
    counts = (
        written,
        len(times) - written,
        len(times) - sum(done.assessed for done in parts),
        dict(enumerate(systems, 1)),
    )
    log.info("%s", applied := Applied(folder.root, *counts, time.perf_counter() - started))
    return applied


def _with_earlier(folder: Storage, times: Array, shape: tuple[int, int]) -> Array:
    """A part is written whole, so it keeps the scenes that earlier windows gave it."""
    parts = (Part(folder, str(name)) for name in np.unique(part_names(times, shape)))
    tables = (found[0] for part in parts if (found := part.find(SCENES, ["time"])))
    return np.unique(np.concatenate([times, *map(times_of, tables)]))
