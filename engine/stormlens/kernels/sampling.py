"""Lottery tickets for pixels. The lowest tickets are a uniform sample, however work is split."""

import numpy as np

from stormlens.kernels.features import COOL_K
from stormlens.kernels.jit import Array, Real, kernel, scalar

CONVECTIVE, COOL, WARM = STRATA = range(3)
NOT_DRAWN = -1


@scalar
def scramble(value: Real) -> Real:
    """The SplitMix64 step (Steele, Lea and Flood 2014)."""
    value = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def draw(
    labels: Array,
    kelvin: Array,
    time_ms: Array,
    top: int,
    left: int,
    seed: int,
    cutoffs: Array,
) -> tuple[Array, Array, Array]:
    """Each stratum's size, and the stratum and ticket of each pixel at or under its cutoff.

    Pixels labelled -1 take no part. A ticket depends only on the seed, the time and the place.
    """
    population = np.zeros(len(cutoffs), np.int64)
    strata = np.full(labels.shape, NOT_DRAWN, np.int8)
    tickets = np.empty(labels.shape, np.uint64)
    for scene in range(labels.shape[0]):
        of_scene = scramble(scramble(seed) ^ np.uint64(time_ms[scene]))
        for row in range(labels.shape[1]):
            of_row = scramble(of_scene ^ np.uint64(top + row))
            for column in range(labels.shape[2]):
                here = (scene, row, column)
                if labels[here] < 0:
                    continue
                stratum = CONVECTIVE if labels[here] else COOL if kelvin[here] <= COOL_K else WARM
                population[stratum] += 1
                ticket = scramble(of_row ^ np.uint64(left + column))
                if ticket <= cutoffs[stratum]:
                    strata[here], tickets[here] = stratum, ticket
    return population, strata, tickets
