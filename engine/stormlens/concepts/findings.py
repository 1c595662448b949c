"""The parts of a summary, from the stored steps."""

from typing import Any

import numpy as np

from stormlens.archive.schema import time_text
from stormlens.archive.store import Store
from stormlens.concepts.clustering import MEMBER
from stormlens.concepts.graph import ClusterTest
from stormlens.concepts.labelled import labelled_systems, match_labels
from stormlens.concepts.labels import Labels
from stormlens.concepts.method import Method, Results
from stormlens.concepts.probes import Ridge
from stormlens.concepts.profiles import profile_of
from stormlens.concepts.scoring import Scoring, Tally
from stormlens.concepts.summary import Concept
from stormlens.nowcast.network import TILE, response
from stormlens.settings import Segmenting, part_of


def of_the_run(method: Method, results: Results, archive: Store) -> dict[str, Any]:
    arms = results.arms.load().about
    first = [ClusterTest(**test) for test in results.initial.load().about]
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


def of_the_concepts(
    method: Method, results: Results, scoring: Scoring, tally: Tally, named: dict[int, str]
) -> dict[str, Any]:
    clusterer, probes = scoring.models()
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
            systems=tally.systems[n],
            members=tally.members[n],
            test=test,
            probe=probe,
            influence=influence,
            **profile_of(method.sample.table[strongest == n]),
        )
        for n, (test, probe, influence) in enumerate(zip(*stored, strict=True))
    ]
    cosines = (probes.vectors @ probes.vectors.T).tolist()
    overlapping = tally.overlaps / tally.systems.sum()
    return {"concepts": concepts, "cosines": cosines, "overlapping": overlapping}


def of_the_labels(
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
