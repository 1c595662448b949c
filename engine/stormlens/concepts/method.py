"""The steps of a discovery, in the paper's order. Each is stored, and made only if it is new."""

import time
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from stormlens.concepts.arms import compare_arms
from stormlens.concepts.autoencoder import (
    Autoencoding,
    Training,
    encoder_of,
    shuffled,
    train_autoencoder,
)
from stormlens.concepts.blends import make_blends
from stormlens.concepts.clustering import MEMBER, Clustering, clusterer_of, train_clusterer
from stormlens.concepts.extract import Extracted, Extraction, extract
from stormlens.concepts.influence import judge_influence, take_gradients
from stormlens.concepts.initial import Grouping, initial_clusters, require_clusters
from stormlens.concepts.kmeans import kmeans, nearest_centres
from stormlens.concepts.probes import fit_probes
from stormlens.concepts.sample import Sample, draw_sample
from stormlens.concepts.stages import Stage, Stages
from stormlens.kernels.jit import Array
from stormlens.nowcast.days import TRAINING, Split
from stormlens.nowcast.network import Network
from stormlens.nowcast.sequences import Sequences
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import waiting
from stormlens.settings import Discover, Segmenting, part_of


class Pair(NamedTuple):
    real: Stage
    control: Stage


class Results(NamedTuple):
    parts: list[Extracted]
    sample: Stage
    blends: Stage
    autoencoder: Stage
    initial: Stage
    clusterer: Stage
    probes: Stage
    influence: Stage
    arms: Stage


@dataclass
class Method:
    engine: Engine
    stages: Stages
    network: Network
    times: Array
    sequences: Sequences
    split: Split
    settings: Discover

    def run(self) -> Results:
        parts = self.segment_activations()
        blends = self.blend_systems()
        autoencoders = self.train_autoencoders(parts)
        initial = self.cluster_initially(autoencoders.real)
        clusterers = self.cluster_deeply(autoencoders, initial, blends)
        probes, influence = self.fit_probes(clusterers.real), self.test_influence(clusterers.real)
        arms = self.compare_arms(autoencoders.real, initial, clusterers)
        found = blends, autoencoders.real, initial, clusterers.real, probes, influence, arms
        return Results(parts, self._sampled, *found)

    @cached_property
    def sample(self) -> Sample:
        return Sample(self._sampled.load())

    def segment_activations(self) -> list[Extracted]:
        started = time.perf_counter()
        job = Extraction.of(
            self.engine, self.network, self.sequences, part_of(Segmenting, self.settings)
        )
        parts = extract(self.engine, job, self.stages.storage, self.times, self.sequences)
        if any(done.is_new for done in parts):
            self.stages.took("segments", started)
        draw = partial(draw_sample, self.engine, parts, job.width, self.split)
        self._sampled = self.stages.made("sample", draw, [done.key for done in parts], self.split)
        return parts

    def blend_systems(self) -> Stage:
        def blend() -> Tensors:
            return make_blends(
                self.engine, self.network, self.sequences, self.sample, self.settings.blends
            )

        return self.stages.made("blends", blend, self._sampled.name, self.settings.blends)

    def train_autoencoders(self, parts: list[Extracted]) -> Pair:
        chosen = part_of(Autoencoding, self.settings)
        real = self.stages.stage("autoencoder", self._sampled.name, chosen)
        control = self.stages.stage("autoencoder", real.name, "control")
        sources = {real: [(done.part, done.systems) for done in parts], control: None}

        def train(missing: list[Stage]) -> None:
            jobs = (
                Training(s, self._sampled, sources[s], self.split, chosen, self.engine.device)
                for s in missing
            )
            with waiting("training the autoencoder"):
                self.engine.all(train_autoencoder, jobs)

        self.stages.made_in_tasks(sources, train)
        return Pair(real, control)

    def cluster_initially(self, autoencoder: Stage) -> Stage:
        chosen = part_of(Grouping, self.settings)

        def cluster() -> Tensors:
            pre = encoder_of(autoencoder.load()).pre(self.sample.z)
            with waiting("finding the initial clusters"):
                labels, tests = initial_clusters(self.engine, pre, self.sample, chosen)
            require_clusters(tests, self.split.unit)
            return Tensors({"labels": labels}, [test.model_dump() for test in tests])

        return self.stages.made("initial", cluster, autoencoder.name, chosen)

    def cluster_deeply(self, autoencoders: Pair, initial: Stage, blends: Stage) -> Pair:
        """The control has as many clusters. It is trained alongside, in the hope that none goes."""
        chosen = self.settings
        real = self.stages.stage("clusterer", initial.name, blends.name, chosen.cluster_steps)
        rest = (
            chosen.cluster_steps,
            chosen.neighbourhood,
            chosen.seed,
            self.split.unit,
            self.engine.device,
        )
        jobs = {
            real: Clustering(real, self._sampled, autoencoders.real, initial, blends, False, *rest)
        }

        def control_for(count: int) -> Clustering:
            cut = partial(self._cut_control, autoencoders.control, count)
            first = self.stages.made("initial", cut, autoencoders.control.name, count)
            control = self.stages.stage("clusterer", first.name, blends.name, chosen.cluster_steps)
            jobs[control] = Clustering(
                control, self._sampled, autoencoders.control, first, blends, True, *rest
            )
            return jobs[control]

        def train(missing: list[Stage]) -> None:
            with waiting("deep clustering" if real in missing else "clustering the control anew"):
                self.engine.all(train_clusterer, [jobs[stage] for stage in missing])

        if not real.find():
            likely = control_for(int(initial.load().arrays["labels"].max()) + 1)
            self.stages.made_in_tasks([real, likely.result], train)
            self.stages.forget(likely.result, likely.initial)
        control = control_for(len(real.load().arrays["bias"])).result
        self.stages.made_in_tasks([control], train)
        return Pair(real, control)

    def fit_probes(self, clusterer: Stage) -> Stage:
        def fit() -> Tensors:
            with threadpool_limits(1):  # the bits of a factorisation depend on the threads
                probes, scores = fit_probes(self.sample, self._members(clusterer))
            return Tensors(probes._asdict(), [score.model_dump() for score in scores])

        # By content: this name stands for the concepts in names.csv and in what `apply` wrote.
        contents = clusterer.load().sha256(), self.sample.stored.sha256()
        return self.stages.made("probes", fit, *contents)

    def test_influence(self, clusterer: Stage) -> Stage:
        def take() -> Tensors:
            return take_gradients(self.engine, self.network, self.sequences, self.sample)

        def judge() -> Tensors:
            taken = gradients.load().arrays
            members = self._members(clusterer)
            rows = self.sample.rows(TRAINING)
            given = self.sample.z[rows], members[rows], taken["gradients"], members[taken["rows"]]
            with threadpool_limits(1), waiting("testing the concepts' influence"):
                found = judge_influence(*given, self.settings.directions, self.settings.seed)
            return Tensors({}, [[one.model_dump() for one in row] for row in found])

        gradients = self.stages.made("gradients", take, self._sampled.name)
        decided = gradients.name, clusterer.load().sha256(), self.settings.directions
        return self.stages.made("influence", judge, *decided, self.settings.seed)

    def compare_arms(self, autoencoder: Stage, initial: Stage, clusterers: Pair) -> Stage:
        def compare() -> Tensors:
            stored = (stage.load() for stage in (autoencoder, initial, *clusterers))
            with waiting("comparing with simpler ways to cluster"):
                return compare_arms(
                    self.engine, self.sample, part_of(Grouping, self.settings), *stored
                )

        return self.stages.made(
            "arms", compare, clusterers.real.name, clusterers.real.load().sha256()
        )

    def _members(self, clusterer: Stage) -> Array:
        return clusterer_of(clusterer.load()).score(self.sample.z)[1] >= MEMBER

    def _cut_control(self, autoencoder: Stage, count: int) -> Tensors:
        pre = encoder_of(autoencoder.load()).pre(shuffled(self.sample.z))
        (centres,) = kmeans(
            self.engine, pre[self.sample.rows(TRAINING)], count, [self.settings.seed]
        )
        return Tensors({"labels": nearest_centres(pre, centres)[0]}, {})
