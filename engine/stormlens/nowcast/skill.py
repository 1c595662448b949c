"""A network's skill on held-out days, beside persistence and beside itself with a layer blanked."""

from functools import partial

import numpy as np

from stormlens.errors import StormlensError
from stormlens.kernels.counts import count_pairs
from stormlens.kernels.jit import Array
from stormlens.nowcast.days import TEST, Split
from stormlens.nowcast.network import Network
from stormlens.nowcast.sequences import Sequences
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import log, progress
from stormlens.settings import Frozen
from stormlens.verify.scores import COUNTS, skill_scores

FORECASTERS = ("network", "blanked", "persistence")
MOST_PIXELS, FEWEST_FORECASTS, PIXELS_A_TASK = 1 << 24, 32, 1 << 20


class Score(Frozen):
    threshold: float
    forecaster: str
    csi: float | None
    hits: int
    misses: int
    false_alarms: int
    correct_rejections: int
    not_assessed: int


class Skill(Frozen):
    forecasts: int
    held_out: bool
    """False if stormlens trained the network on these very times."""
    scores: list[Score]

    def csi(self, forecaster: str) -> list[float | None]:
        return [score.csi for score in self.scores if score.forecaster == forecaster]

    def mean_csi(self, forecaster: str) -> float:
        """Over the thresholds that were observed."""
        own = (s for s in self.scores if s.forecaster == forecaster and s.hits + s.misses)
        return float(np.mean([score.csi or 0.0 for score in own] or [0.0]))

    def __str__(self) -> str:
        means = (f"{self.mean_csi(name):.3f}" for name in FORECASTERS)
        return "mean CSI {}; {} with the layer blanked; {} for persistence".format(*means)


def reaching(probabilities: Array) -> Array:
    """From those of classes on the last axis, those of reaching each threshold."""
    return probabilities[..., :0:-1].cumsum(axis=-1)[..., ::-1]


def measure_skill(engine: Engine, network: Network, sequences: Sequences, split: Split) -> Skill:
    """`sequences` have targets."""
    edges = np.ravel(network.spec.seen)
    unseen = np.searchsorted(edges, sequences.times, "right") % 2 == 0
    tested = split.roles(sequences.times) == TEST
    chosen = next((mask for mask in (tested & unseen, unseen) if mask.any()), tested)
    pixels = sequences.view.shape[0] * sequences.view.shape[1]
    sample = sequences.take(chosen).spread(max(MOST_PIXELS // pixels, FEWEST_FORECASTS))
    totals = np.zeros((len(network.spec.thresholds), len(FORECASTERS), len(COUNTS)), np.int64)
    parts = sample.split(max(PIXELS_A_TASK // pixels, 1))
    with (
        progress("scoring forecasts", len(sample), "forecasts") as advance,
        engine.map(partial(_count, network), parts) as results,
    ):
        for part, counts in zip(parts, results, strict=True):
            totals += counts
            advance(len(part))
    scores = []
    for threshold, rows in zip(network.spec.thresholds, totals.tolist(), strict=True):
        for name, row in zip(FORECASTERS, rows, strict=True):
            named = dict(zip(COUNTS, row, strict=True))
            csi = skill_scores(named)["csi"]
            known = csi if csi == csi else None
            scores.append(Score(threshold=threshold, forecaster=name, csi=known, **named))
    skill = Skill(forecasts=len(sample), held_out=bool(unseen.any()), scores=scores)
    log.info("on %s %ss: %s", "held-out" if skill.held_out else "training", split.unit, skill)
    return skill


def _count(network: Network, sequences: Sequences) -> Array:
    spec = network.spec
    totals = np.zeros((len(spec.thresholds), len(FORECASTERS), len(COUNTS)), np.int64)
    with network.on(sequences.view.shape) as tiled:
        for _, rain in sequences.batches(tiled.batch):
            inputs, now, later = rain[:, :-1], rain[:, -2], rain[:, -1]
            chances = [reaching(tiled.forecast(inputs, blanked)) for blanked in (False, True)]
            if not np.isfinite(chances[0]).all():
                raise StormlensError(
                    "The network's activations or forecasts are NaN or infinite, although its "
                    "input is finite. Check the weights, and transform, input_mean and input_std."
                )
            known = ~np.isnan(now + later)
            for n, (threshold, cut) in enumerate(zip(spec.thresholds, spec.cuts, strict=True)):
                observed = (later[known] >= threshold).view(np.int8)
                said = [
                    *(chance[..., n][known] >= cut for chance in chances),
                    now[known] >= threshold,
                ]
                totals[n] += [count_pairs(yes.view(np.int8), observed) for yes in said]
            totals[..., -1] += np.count_nonzero(~known)
    return totals
