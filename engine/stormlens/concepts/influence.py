"""TCAV (Kim et al. 2018): whether more of a concept makes the network forecast more of a class."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from stormlens.concepts.parts import times_of
from stormlens.concepts.probes import Ridge, linear_part
from stormlens.concepts.sample import Sample
from stormlens.concepts.systems import redrawn
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import PATCHES, pool
from stormlens.nowcast.days import TRAINING
from stormlens.nowcast.network import Network
from stormlens.nowcast.sequences import Sequences, evenly
from stormlens.nowcast.tensors import Tensors
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import progress
from stormlens.settings import Frozen

MOST_PIXELS, FEWEST_TIMES, PIXELS_A_TASK, MOST_BYTES = 1 << 23, 16, 1 << 19, 1 << 26
FEWEST_SYSTEMS, LEVEL = 5, 0.05


class Influence(Frozen):
    """Of one concept on one class. The figures are None with too few held-out systems."""

    systems: int
    tcav: float | None = None
    """Share of its systems in which the concept's direction adds to the class's area."""
    effect: float | None = None
    """The mean cosine between that direction and the gradient of the area."""
    random: tuple[float, float] | None = None
    """The middle 95% of the effects of random concepts."""
    p_value: float | None = None
    q_value: float | None = None
    """By Benjamini and Hochberg, over all concepts and classes."""
    significant: bool = False


def take_gradients(
    engine: Engine, network: Network, sequences: Sequences, sample: Sample
) -> Tensors:
    """Over (system, class, feature), for systems of the days that no probe is fitted on."""
    table, pixels = sample.table.drop(sample.rows(TRAINING)), np.prod(sequences.view.shape).item()
    times = np.unique(times_of(table))
    times = times[evenly(len(times), max(MOST_PIXELS // pixels, FEWEST_TIMES))]
    table = table[np.isin(times_of(table), times)]
    each = 4 * sample.z.shape[1] * (len(network.spec.thresholds) + 1)
    table = table.iloc[evenly(len(table), max(MOST_BYTES // each, 200))]
    groups = sequences.at(times_of(table)).split(max(PIXELS_A_TASK // pixels, 1))
    tasks = [(group, table[np.isin(times_of(table), group.times)]) for group in groups]
    found = []
    with (
        progress("taking gradients", len(table), "systems") as advance,
        engine.map(partial(_gradients, network), tasks) as results,
    ):
        for result in results:
            found.append(result)
            advance(len(result))
    if not np.isfinite(gradients := np.concatenate(found)).all():
        raise StormlensError(
            f"The forecast's gradients at {network.spec.layer} are NaN or infinite."
        )
    return Tensors({"gradients": gradients, "rows": table.index.to_numpy()}, {})


def _gradients(network: Network, task: tuple[Sequences, pd.DataFrame]) -> Array:
    (sequences, table), classes, found = task, len(network.spec.thresholds) + 1, []
    with network.on(sequences.view.shape) as tiled:
        for times, rain in sequences.batches(tiled.batch):
            own, maps = table[np.isin(times_of(table), times)], tiled.gradients(rain)
            systems = redrawn(
                own, np.searchsorted(times, times_of(own)), sequences.view, maps.shape[:3]
            )
            sums = pool(maps, *systems, True).reshape(len(own), PATCHES, classes, -1).swapaxes(1, 2)
            found.append(
                linear_part(sums.reshape(len(own) * classes, -1)).reshape(len(own), classes, -1)
            )
    return np.concatenate(found)


def judge_influence(
    z: Array, trained_on: Array, gradients: Array, members: Array, directions: int, seed: int
) -> list[list[Influence]]:
    """By concept and class. `trained_on` are the members among `z`, in the order of time.

    A random concept has the same labels, moved along time. So it is as large and as lasting as
    the real one, and its probe has as much chance to find a direction that matters.
    """
    ridge, random, found = Ridge(z), np.random.default_rng(seed), []
    units = gradients / np.maximum(np.linalg.norm(gradients, axis=2, keepdims=True), 1e-30)
    for labels, own in zip(trained_on.T, members.T, strict=True):
        if own.sum() < FEWEST_SYSTEMS:
            found.append([Influence(systems=own.sum())] * gradients.shape[1])
            continue
        cosines, usual = units[own] @ ridge.directions(labels[:, None])[0], units[own].mean(axis=0)
        shifts = random.integers(len(z) // 20, len(z) - len(z) // 20, directions)
        moved = (
            np.stack([np.roll(labels, n) for n in some], 1)
            for some in np.array_split(shifts, -(-directions // 128))
        )
        by_chance = np.vstack([ridge.directions(some) @ usual.T for some in moved])
        found.append([_influence(*pair) for pair in zip(cosines.T, by_chance.T, strict=True)])
    tested = [one.p_value for row in found for one in row if one.p_value]
    q_values = iter(stats.false_discovery_control(tested).tolist() if tested else [])

    def corrected(one: Influence) -> Influence:
        q_value = next(q_values) if one.p_value else None
        return one.model_copy(update={"q_value": q_value, "significant": (q_value or 1) <= LEVEL})

    return [[corrected(one) for one in row] for row in found]


def _influence(cosines: Array, by_chance: Array) -> Influence:
    low, high = np.quantile(by_chance, [0.025, 0.975])
    return Influence(
        systems=len(cosines),
        tcav=(cosines > 0).mean() + (cosines == 0).mean() / 2,
        effect=cosines.mean(),
        random=(low, high),
        p_value=(1 + (abs(by_chance) >= abs(cosines.mean())).sum()) / (1 + len(by_chance)),
    )
