"""`concepts discover`: from a radar archive and a network to an atlas of its concepts."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stormlens.archive.describe import counted
from stormlens.archive.folders import claim, folder_at, require_own_folder
from stormlens.archive.holding import holding
from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import Store, open_store, reference_to
from stormlens.concepts import findings, names
from stormlens.concepts.atlas import atlas_page
from stormlens.concepts.labels import Labels, read_labels
from stormlens.concepts.method import Method, Results
from stormlens.concepts.parts import stored_parts
from stormlens.concepts.scoring import Scoring, score_parts
from stormlens.concepts.stages import Stages, key_of
from stormlens.concepts.subject import Subject
from stormlens.concepts.summary import SUMMARY, Discovery, Models, read_summary
from stormlens.errors import StormlensError
from stormlens.nowcast.compute import torch_threads
from stormlens.nowcast.skill import Skill
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log, waiting
from stormlens.runtime.selection import select_stored
from stormlens.settings import Compute, Discover, parse
from stormlens.version import __version__

ATLAS, KIND = "index.html", "discovery"


@dataclass(frozen=True)
class Discovered:
    """What `concepts discover` did."""

    folder: str
    summary: Discovery
    seconds: dict[str, float]
    """Of each step that this run had to make."""


def concepts_discover(
    archive: PathLike,
    output: PathLike,
    weights: PathLike | None = None,
    labels: PathLike | None = None,
    **settings: Any,
) -> Discovered:
    """Write the atlas and all that it rests on to `output`. Settings: `settings.Discover`."""
    chosen = parse(Discover, settings)
    store = open_store(archive, "radar")
    place = folder_at(output)
    require_own_folder(place, KIND)
    names.read_names(place, None)
    with torch_threads(None):
        subject = Subject.of(store, chosen, weights)
        sequences, _, split = subject.material
        plane, step = sequences.view.plane, subject.spec.frame_step
        marks = read_labels(labels, plane, step) if labels else None
        with holding(place) as folder, start_engine(chosen, [archive]) as engine:
            claim(folder, KIND)
            stages = Stages(folder)
            network, weights_at = subject.stored(engine, stages, chosen.workers)
            skill = subject.skill(engine, stages, network, weights_at)
            times = select_stored(store, chosen).column("time")
            method = Method(engine, stages, network, times, sequences, split, chosen)
            summary = _publish(method, method.run(), store, weights_at.name, skill, marks)
    log.info("%s in %s", counted(len(summary.concepts), "concept"), folder.place(ATLAS))
    return Discovered(folder.root, summary, stages.seconds)


def _publish(
    method: Method,
    results: Results,
    archive: Store,
    weights: str,
    skill: Skill,
    labels: Labels | None,
) -> Discovery:
    stages, folder, started = method.stages, method.stages.storage, time.perf_counter()
    scoring = Scoring(results.clusterer, results.probes)
    tally = score_parts(method.engine, scoring, results.parts)
    count = len(tally.systems)
    named = names.names_of(folder, count, scoring.key)
    recorded = method.settings.model_dump(mode="json", exclude=set(Compute.model_fields))
    recorded["network"], source = method.network.spec.factory, reference_to(archive, folder.root)
    steps = [stage.name for stage in results[1:]]
    key = key_of(__version__, steps, skill, recorded, source, named, labels and labels.key)
    found = _earlier(folder)
    if not (found and found.key == key and folder.has(ATLAS)):
        models = Models(
            network=weights,
            clusterer=results.clusterer.name,
            probes=results.probes.name,
            sample=results.sample.name,
        )
        with waiting("drawing the atlas"):
            found = Discovery(
                key=key,
                archive=source,
                settings=recorded,
                models=models,
                skill=skill,
                **findings.of_the_run(method, results, archive),
                **findings.of_the_concepts(method, results, scoring, tally, named),
                **findings.of_the_labels(method, results, scoring, labels),
            )
            clusterer, arms = scoring.models()[0], results.arms.load()
            page = atlas_page(method.engine, archive, found, method.sample, clusterer, arms, labels)
        folder.put({ATLAS: page.encode()})
        folder.put({SUMMARY: found.model_dump_json(indent=1).encode()})
        stages.took("atlas", started)
    names.hand_over(folder, count, scoring.key)
    for part in set(stored_parts(folder)) - {done.part for done in results.parts}:
        part.delete()
    stages.drop_others()
    return found


def _earlier(folder: Storage) -> Discovery | None:
    with suppress(StormlensError):
        return read_summary(folder)
    return None
