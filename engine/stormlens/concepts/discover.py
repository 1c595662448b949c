"""`concepts discover`: from a radar archive and a network to an atlas of its concepts."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.holding import holding
from stormlens.archive.schema import time_text
from stormlens.archive.storage import PathLike, Storage
from stormlens.archive.store import Store, open_store, reference_to
from stormlens.concepts import names
from stormlens.concepts.atlas import atlas_page
from stormlens.concepts.clustering import MEMBER
from stormlens.concepts.folders import claim, folder_at, require_own_folder
from stormlens.concepts.graph import ClusterTest
from stormlens.concepts.labels import Labels, labelled_systems, match_labels, read_labels
from stormlens.concepts.method import Method, Results
from stormlens.concepts.parts import stored_parts
from stormlens.concepts.probes import Ridge
from stormlens.concepts.profiles import profile_of
from stormlens.concepts.scoring import Scoring, score_parts
from stormlens.concepts.stages import Stages, key_of
from stormlens.concepts.subject import Subject
from stormlens.concepts.summary import SUMMARY, Concept, Discovery, Models, read_summary
from stormlens.errors import StormlensError
from stormlens.nowcast.compute import torch_threads
from stormlens.nowcast.days import split_days
from stormlens.nowcast.network import TILE, response
from stormlens.nowcast.sequences import require_sequences
from stormlens.nowcast.skill import Skill, measure_skill
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import select_stored
from stormlens.settings import Compute, Discover, Segmenting, parse, part_of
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
    chosen, store, place = (
        parse(Discover, settings),
        open_store(archive, "radar"),
        folder_at(output),
    )
    require_own_folder(place, KIND)
    names.read_names(place, None)
    with torch_threads(None):
        subject = Subject.of(store, chosen, weights)
        sequences = require_sequences(store, chosen, subject.view, subject.spec)
        split = split_days(sequences, chosen.network_seed)
        targets = require_sequences(store, chosen, subject.view, subject.spec, with_target=True)
        marks = read_labels(labels, subject.view.plane, subject.spec.frame_step) if labels else None
        with holding(place) as folder, start_engine(chosen, [archive]) as engine:
            claim(folder, KIND)
            stages = Stages(folder)
            network, weights_at = subject.stored(engine, stages, chosen.workers)

            def score() -> Tensors:
                if subject.lesson and subject.lesson.spec.layer == network.spec.layer:
                    return Tensors({}, weights_at.load().about["skill"])
                measured = measure_skill(engine, network, targets, split)
                log.info("on held-out %ss: %s", split.unit, measured)
                return Tensors({}, measured.model_dump())

            skill = Skill(
                **stages.made("skill", score, network.key, targets.digest(), split).load().about
            )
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
    scoring, before = Scoring(results.clusterer, results.probes), _earlier(folder)
    tally = score_parts(method.engine, scoring, results.parts)
    clusterer, count = scoring.models()[0], len(tally) // 2
    named = names.names_of(folder, count, scoring.key)
    recorded = method.settings.model_dump(mode="json", exclude=set(Compute.model_fields))
    recorded["network"], source = method.network.spec.factory, reference_to(archive, folder.root)
    decided = (
        [stage.name for stage in results[1:]],
        skill,
        recorded,
        source,
        named,
        labels and labels.key,
    )
    key = key_of(__version__, *decided)
    if not (before and before.key == key and folder.has(ATLAS)):
        models = Models(
            network=weights,
            clusterer=results.clusterer.name,
            probes=results.probes.name,
            sample=results.sample.name,
        )
        about = {
            "key": key,
            "archive": source,
            "settings": recorded,
            "models": models,
            "skill": skill,
        }
        before = Discovery(
            **about,
            **_of_the_run(method, results, archive),
            **_of_the_concepts(method, results, scoring, tally, named),
            **_of_the_labels(method, results, scoring, labels),
        )
        page = atlas_page(
            method.engine, archive, before, method.sample, clusterer, results.arms.load(), labels
        )
        folder.put({ATLAS: page.encode()})
        folder.put({SUMMARY: before.model_dump_json(indent=1).encode()})
        stages.took("atlas", started)
    names.hand_over(folder, count, scoring.key)
    for part in set(stored_parts(folder)) - {done.part for done in results.parts}:
        part.delete()
    stages.drop_others()
    return before


def _earlier(folder: Storage) -> Discovery | None:
    with suppress(StormlensError):
        return read_summary(folder)
    return None


def _of_the_run(method: Method, results: Results, archive: Store) -> dict[str, Any]:
    arms, first = (
        results.arms.load().about,
        [ClusterTest(**t) for t in results.initial.load().about],
    )
    later = results.clusterer.load().about
    dropped = [*(test for test in first if not test.passes), *later["dropped"]]
    shape = min(method.sequences.view.shape[0], TILE), min(method.sequences.view.shape[1], TILE)
    ours, theirs = (arms[name]["silhouette"] for name in ("soft", "ace"))
    return {
        "synthetic": archive.manifest.synthetic,
        "first": time_text(method.times[0]),
        "last": time_text(method.times[-1]),
        "network": method.network.spec,
        "network_key": method.network.key,
        "probed_shape": shape,
        "response": response(method.network, shape),
        "segmenting": part_of(Segmenting, method.settings),
        "split": method.split,
        "classes": method.network.spec.class_names(),
        **{
            n: sum(getattr(done, n) for done in results.parts)
            for n in ("scenes", "assessed", "systems")
        },
        "sampled": len(method.sample.z),
        "blends": len(results.blends.load().arrays["z"]),
        "curve": results.autoencoder.load().about["curve"],
        "merged": method.settings.clusters - len(dropped) - len(later["tests"]),
        "dropped": dropped,
        "arms": arms,
        "silhouette_gain": None if None in (ours, theirs) else ours - theirs,
    }


def _of_the_concepts(
    method: Method, results: Results, scoring: Scoring, tally: Any, named: dict[int, str]
) -> dict[str, Any]:
    (clusterer, probes), (systems, members) = scoring.models(), tally[:-1].reshape(2, -1).tolist()
    strongest = clusterer.score(method.sample.z)[1].argmax(axis=1)
    stored = (
        results.clusterer.load().about["tests"],
        results.probes.load().about,
        results.influence.load().about,
    )
    concepts = [
        Concept(
            number=n + 1,
            name=named.get(n + 1, ""),
            systems=systems[n],
            members=members[n],
            test=test,
            probe=probe,
            influence=influence,
            **profile_of(method.sample.table[strongest == n]),
        )
        for n, (test, probe, influence) in enumerate(zip(*stored, strict=True))
    ]
    cosines = (probes.vectors @ probes.vectors.T).tolist()
    return {"concepts": concepts, "cosines": cosines, "overlapping": tally[-1] / sum(systems)}


def _of_the_labels(
    method: Method, results: Results, scoring: Scoring, labels: Labels | None
) -> dict[str, Any]:
    if not labels:
        return {"labels": [], "label_cosines": []}
    parts, sample = [done.part for done in results.parts], method.sample
    _, z, marked = labelled_systems(method.engine, labels, parts, sample.z.shape[1])
    matches = match_labels(labels.names, marked, scoring.models()[0].score(z)[1] >= MEMBER)
    marked = marked[:, marked.any(axis=0)]
    vectors = Ridge(z).directions(marked) if len(matches) > 1 and len(z) > 2 else np.empty((0, 0))
    return {"labels": matches, "label_cosines": (vectors @ vectors.T).tolist()}
