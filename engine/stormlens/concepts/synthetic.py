"""Synthetic radar with planted rain mechanisms, for the demo and as a test with a known answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from stormlens.kernels.jit import Array

SIDE, PIXEL_KM = 128, 4.0
FRAMES, STEP_MINUTES = 10, 5  # of an event
HALF = SIDE // 2
OVERLAPS = (
    ("front", "cells"),
    ("drizzle", "cells"),
    ("orographic", "front"),
    ("cyclone", "orographic"),
    ("cyclone", "front"),
)
OVERLAP_SHARE = 0.15
MEAN_MM_H = (1.0, 4.0)  # one range for all, so that intensity tells none apart
DRY_SHARE = 0.05  # of a pattern's peak
Random = np.random.Generator


class Axes(NamedTuple):
    """Pixels from a system's centre, along the wind and across it, and frames from mid-event."""

    along: Array
    across: Array
    time: Array


def _bump(distance: Array, width: float) -> Array:
    return np.asarray(np.exp(-0.5 * (distance / width) ** 2))


def _plateau(distance: Array, radius: float) -> Array:
    return np.asarray(0.5 - 0.5 * np.tanh((distance - radius) / 2))


def _cells(random: Random, at: Axes) -> Array:
    """Small showers that grow and decay as they drift."""
    along, rain = at.along - random.uniform(0.3, 0.8) * at.time, np.zeros((), np.float32)
    for _ in range(random.integers(12, 19)):
        place = 13 * np.sqrt(random.random()) * np.exp(2j * np.pi * random.random())
        life = _bump(at.time - random.uniform(-7, 7), random.uniform(3, 6))
        size = random.uniform(0.8, 1.3)
        rain = rain + life * _bump(np.hypot(along - place.real, at.across - place.imag), size)
    return rain


def _front(random: Random, at: Axes) -> Array:
    """A long fast band, sharp ahead and trailing behind."""
    ahead = at.along - random.uniform(0.9, 1.4) * at.time + random.uniform(0, 0.01) * at.across**2
    width = random.uniform(2.2, 3.2)
    band = np.where(ahead > 0, _bump(ahead, 1.0), _bump(ahead, width))
    return np.asarray(band * _plateau(abs(at.across), random.uniform(16, 22)))


def _cyclone(random: Random, at: Axes) -> Array:
    """Spiral arms that turn about an eye."""
    along = at.along - random.uniform(0.1, 0.3) * at.time
    radius, angle = np.hypot(along, at.across), np.arctan2(at.across, along)
    turned = angle + random.uniform(0.12, 0.2) * at.time + random.uniform(0, np.pi)
    arms = (0.5 + 0.5 * np.cos(2 * turned - radius * random.uniform(0.55, 0.75))) ** 1.5
    return np.asarray(arms * (1 - _bump(radius, 2)) * _plateau(radius, random.uniform(12, 16)))


def _orographic(random: Random, at: Axes) -> Array:
    """Rain that stays over ridges."""
    ridges = 0.55 + 0.45 * np.cos(at.along * random.uniform(1.0, 1.4) + random.uniform(0, 6))
    extent = _plateau(np.hypot(at.along * 1.2, at.across), random.uniform(11, 15))
    return np.asarray(ridges * extent * (1 + random.uniform(-0.02, 0.02) * at.time))


def _drizzle(random: Random, at: Axes) -> Array:
    """A wide, even sheet."""
    along = (at.along - random.uniform(0.3, 0.8) * at.time) * random.uniform(0.85, 1.15)
    return _plateau(np.hypot(along, at.across), random.uniform(11, 15))


MECHANISMS: dict[str, Callable[[Random, Axes], Array]] = {
    "cells": _cells,
    "front": _front,
    "cyclone": _cyclone,
    "orographic": _orographic,
    "drizzle": _drizzle,
}


class System(NamedTuple):
    mechanisms: tuple[str, ...]
    centre: tuple[float, float]
    """Row and column at mid-event."""
    mean_mm_h: float


def plant(seed: int, number: int) -> list[System]:
    """An event's systems: one in three or four quarters of the grid."""
    random, systems = np.random.default_rng([seed, number]), []
    for quarter in random.permutation(4)[: random.integers(3, 5)]:
        row, column = HALF * (np.array(divmod(quarter, 2)) + 0.5) + random.uniform(-3, 3, 2)
        mixed, mean = random.random() < OVERLAP_SHARE, np.exp(random.uniform(*np.log(MEAN_MM_H)))
        names = random.choice(OVERLAPS) if mixed else random.choice(list(MECHANISMS), 1)
        systems.append(System(tuple(names.tolist()), (row, column), mean))
    return systems


def event(seed: int, number: int) -> Array:
    """mm/h over (mechanism, frame, y, x). Each has its own wind, from 210 to 330 degrees."""
    random = np.random.default_rng([seed, number, 1])
    rain = np.zeros((len(MECHANISMS), FRAMES, SIDE, SIDE), np.float32)
    time = np.arange(FRAMES, dtype=np.float32)[:, None, None] - (FRAMES - 1) / 2
    for system in plant(seed, number):
        top, left = np.divmod(system.centre, HALF)[0].astype(int) * HALF
        within = np.mod(system.centre, HALF)
        y, x = (np.mgrid[:HALF, :HALF] - within[:, None, None]).astype(np.float32)
        for name in system.mechanisms:
            wind = np.exp(1j * random.uniform(-np.pi / 3, np.pi / 3)).item()
            axes = Axes(x * wind.real + y * wind.imag, y * wind.real - x * wind.imag, time)
            pattern = MECHANISMS[name](random, axes)
            noise = ndimage.gaussian_filter(random.standard_normal(pattern.shape), (2, 1.5, 1.5))
            pattern = pattern * np.exp(0.15 * noise / noise.std())
            pattern = np.maximum(pattern - DRY_SHARE * pattern.max(), 0)
            quarter = rain[list(MECHANISMS).index(name), :, top : top + HALF, left : left + HALF]
            quarter[:] = pattern * system.mean_mm_h / pattern[pattern > 0].mean()
    return rain
