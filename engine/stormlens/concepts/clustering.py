"""Step 3, second half: multi-label deep clustering. Its embedding is the space `soft`.

Rounds of training alternate with new pseudo-labels. A blend of two systems has the labels of both,
and that is what teaches the model to give a real overlap several.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stormlens.concepts.autoencoder import HIDDEN, Encoder, encoder_of, masked, shuffled
from stormlens.concepts.graph import ClusterTest, Graph, neighbours
from stormlens.concepts.initial import require_clusters
from stormlens.concepts.sample import Sample
from stormlens.concepts.stages import Stage
from stormlens.kernels.jit import Array
from stormlens.nowcast import compute
from stormlens.nowcast.days import TRAINING
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.device import Device
from stormlens.runtime.engine import stop_if_unwanted

ROUNDS, SYSTEMS_A_STEP, LEARNING_RATE = 4, 192, 3e-3
BLENDS_A_STEP = (384, 96, 96, 96)
SHARPNESS, MIDPOINT = 14.0, 0.35  # of membership, over the cosine with a concept's prototype
MASK = 0.1
SILHOUETTE_WEIGHT = 5.5  # from about 8, it draws even noise into tight clusters
VOTERS, SMALLEST_CORE, MOST_DOUBT = 20, 0.4, 0.25
MEMBER = 0.5


class Clusterer(nn.Module):
    sharpness: Tensor

    def __init__(self, encoder: Encoder, concepts: int, dimensions: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.register_buffer("sharpness", torch.tensor(SHARPNESS))
        self.head = nn.Sequential(
            nn.Linear(encoder.last.out_features, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, dimensions)
        )
        self.prototypes = nn.Parameter(torch.eye(concepts, dimensions))
        self.bias = nn.Parameter(torch.full((concepts,), -SHARPNESS * MIDPOINT))

    def forward(self, prepared: Tensor) -> tuple[Tensor, Tensor]:
        """`soft`, and the logits of membership."""
        soft = functional.normalize(self.head(self.encoder(prepared)).float())
        return soft, self.sharpness * soft @ functional.normalize(self.prototypes).T + self.bias

    @torch.no_grad()
    def score(self, z: Array) -> tuple[Array, Array]:
        """`soft`, and memberships."""
        found = [self(self.encoder.prepared(some)) for some in torch.from_numpy(z).split(4096)]
        soft, logits = (torch.cat(parts) for parts in zip(*found, strict=True))
        return soft.numpy(), logits.sigmoid().numpy()

    @torch.no_grad()
    def regroup(self, weights: Array) -> None:
        """New concepts as means of the present ones, by weights over (new, present)."""
        shares = functional.normalize(torch.from_numpy(weights).to(self.bias), p=1)
        self.prototypes = nn.Parameter(shares @ functional.normalize(self.prototypes))
        self.bias = nn.Parameter(shares @ self.bias)


def clusterer_of(stored: Tensors) -> Clusterer:
    build = partial(Clusterer, encoder_of(stored), *stored.arrays["prototypes"].shape)
    model = compute.seeded(0, build)
    compute.set_weights(model, {name: stored.arrays[name] for name in model.state_dict()})
    return model


@dataclass(frozen=True)
class Clustering:
    result: Stage
    sample: Stage
    autoencoder: Stage
    initial: Stage
    blends: Stage
    is_control: bool
    """That learns from the shuffled sample, and keeps all its clusters."""
    steps: int
    neighbourhood: float
    seed: int
    unit: str
    device: Device


def train_clusterer(job: Clustering) -> None:
    with compute.torch_threads():
        learner, tests, dropped = _Learner(job), list[ClusterTest](), list[ClusterTest]()
        for _ in range(ROUNDS):
            learner.train()
        while graph := learner.graph:
            count, labels = len(learner.model.bias), learner.strongest()[graph.nodes]
            numbers = graph.merges(labels, count)
            tests = graph.tests(numbers[labels], numbers.max() + 1)
            require_clusters(tests, job.unit)
            dropped += [test for test in tests if not test.passes]
            kept = sorted(
                (n for n, t in enumerate(tests) if t.passes), key=lambda n: -tests[n].share
            )
            learner.model.regroup(numbers == np.array(kept)[:, None])
            tests = [tests[n] for n in kept]
            if len(kept) == count:
                break
            learner.begin(1)
            learner.train()
        about = {"tests": tests, "dropped": dropped}
        plain = {name: [test.model_dump() for test in some] for name, some in about.items()}
        job.result.save(Tensors(compute.weights_of(learner.model), plain))


class _Learner:
    def __init__(self, job: Clustering) -> None:
        sample, encoder = Sample(job.sample.load()), encoder_of(job.autoencoder.load())
        rows, self._device = sample.rows(TRAINING), compute.torch_device(job.device)
        z, days = (shuffled(sample.z) if job.is_control else sample.z)[rows], sample.days[rows]
        del sample
        blends = dict(job.blends.load().arrays)
        parents = np.searchsorted(rows, blends["parents"]).reshape(-1, 2)
        if job.is_control:  # no rain has these vectors, so each feature is either parent's
            first_parent = np.random.default_rng(0).integers(2, size=blends["z"].shape, dtype=bool)
            blends["z"] = np.where(first_parent, z[parents[:, 0]], z[parents[:, 1]])
        labels, pre = job.initial.load().arrays["labels"][rows], encoder.pre(z)
        first = labels[:, None] == np.arange(labels.max() + 1)
        self.graph = None if job.is_control else Graph(pre, days, job.neighbourhood)
        sure = _cores(first, parents, np.vstack([pre, encoder.pre(blends["z"])]), days)
        self._first = (
            torch.from_numpy(first).float().to(self._device),
            labels >= 0 if job.is_control else sure,
        )
        dimensions = max(encoder.last.out_features, first.shape[1])
        self.model = compute.seeded(
            job.seed, partial(Clusterer, encoder, first.shape[1], dimensions)
        )
        self._systems, self._blends = (
            encoder.prepared(torch.from_numpy(some)).to(self._device) for some in (z, blends["z"])
        )
        self.model.to(self._device)
        self._parents, self._random = parents, np.random.default_rng(job.seed)
        self._steps, self._round = job.steps // ROUNDS, 0
        self.begin(ROUNDS)

    def begin(self, rounds: int) -> None:
        self._descent = compute.Descent(self.model, LEARNING_RATE, rounds * self._steps)

    @torch.no_grad()
    def _memberships(self) -> Tensor:
        return torch.cat([self.model(some)[1].sigmoid() for some in self._systems.split(4096)])

    def strongest(self) -> Array:
        return self._memberships().argmax(1).cpu().numpy()

    def train(self) -> None:
        targets, sure = self._first
        if self._round:
            now = self._memberships()
            targets = ((now >= MEMBER) | (now == now.amax(1, keepdim=True))).float()
            sure = np.ones(len(now), bool)
        systems, blends = np.flatnonzero(sure), np.flatnonzero(sure[self._parents].all(axis=1))
        of_blends = targets[torch.from_numpy(self._parents)].amax(1)
        count = BLENDS_A_STEP[min(self._round, ROUNDS - 1)] * bool(len(blends))
        for _ in range(self._steps):
            stop_if_unwanted()
            own = self._random.choice(systems, SYSTEMS_A_STEP)
            mixed = self._random.choice(blends, count)
            shown, _ = masked(
                torch.cat([self._systems[own], self._blends[mixed]]), MASK, self._random
            )
            soft, logits = self.model(shown)
            self._descent.step(
                self._loss(soft, logits, torch.cat([targets[own], of_blends[mixed]]))
            )
        self._round += 1

    def _loss(self, soft: Tensor, logits: Tensor, wanted: Tensor) -> Tensor:
        aims = functional.normalize(wanted @ functional.normalize(self.model.prototypes))
        loss = functional.binary_cross_entropy_with_logits(logits, wanted) * wanted.shape[1]
        loss = loss - (soft * aims).sum(1).mean()
        single = (wanted[:SYSTEMS_A_STEP].sum(1) == 1).nonzero()[:, 0]
        if self._round and len(single) > 2:
            loss = loss - SILHOUETTE_WEIGHT * _silhouette(soft[single], logits[single].sigmoid())
        return loss


def _cores(members: Array, parents: Array, points: Array, days: Array) -> Array:
    """The systems whose neighbours, among systems and blends, most agree with their label.

    The rest may be overlaps, which would teach the model that an overlap has one label.
    """
    others = np.append(days, np.full(len(parents), days.min() - 1))
    near = neighbours(points[: len(days)], points, VOTERS, (days, others))
    votes = np.vstack([members, members[parents].any(axis=1)])[near].mean(axis=1)
    doubt, core = abs(votes - members).max(axis=1), np.zeros(len(days), bool)
    for own in members.T:
        core[own] = doubt[own] <= max(np.quantile(doubt[own], SMALLEST_CORE), MOST_DOUBT)
    return core


def _silhouette(soft: Tensor, memberships: Tensor) -> Tensor:
    """The soft silhouette of a batch of unit vectors, in a form that has a gradient."""
    shares = functional.normalize(memberships, p=1)
    distances = (2 - 2 * soft @ soft.T).clamp(min=1e-6).sqrt()
    own = distances @ shares / (shares.sum(0) - shares).clamp(min=1e-9)
    nearest, second = own.topk(2, largest=False).values.split(1, dim=1)
    rival = torch.where(own == nearest, second, nearest)
    return (shares * (rival - own) / torch.maximum(own, rival).clamp(min=1e-9)).sum(1).mean()
