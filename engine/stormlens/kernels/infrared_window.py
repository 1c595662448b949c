"""Infrared-window texture (Bedka et al. 2010): a very cold pixel, well below its anvil."""

import math
from typing import NamedTuple

import numpy as np

from stormlens.kernels.elementary import floor, root
from stormlens.kernels.geometry import (
    GROUND,
    ORBIT_RADIUS_M,
    PIXEL_RAD,
    Sines,
    sight_of,
    surface_point,
)
from stormlens.kernels.jit import HALF, ONE, ZERO, Array, Real, also_on_gpu, kernel, scalar

CANDIDATE_K = np.float32(215)
ANVIL_K = np.float32(225)
COLDER_BY_K = np.float32(6.5)
ANVIL_ABOVE_CANDIDATE_K = ANVIL_K - CANDIDATE_K
BLOCK = 8  # pixels along a side that share a tropopause
ANVIL_KM, APART_KM, TOP_KM = 8, 15, 6
DIRECTIONS = 16
FEWEST_SAMPLES = 5
# "Coldest first" could chain across a whole scene. A fixed number of rounds gives the same tops
# unless one hangs on a chain of more than three, and bounds what a tile must see.
ROUNDS = 3
SMALLEST_PIXEL_KM = 2
HALO = math.ceil((ANVIL_KM + (2 * ROUNDS - 1) * APART_KM + TOP_KM) / SMALLEST_PIXEL_KM) + 1

STEP_KM = np.float32(ORBIT_RADIUS_M / 1000 * PIXEL_RAD)
BEARINGS = np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS
RING_EAST = (ANVIL_KM * np.sin(BEARINGS)).astype(np.float32)
RING_NORTH = (ANVIL_KM * np.cos(BEARINGS)).astype(np.float32)
NOTHING, UNDECIDED, TOP = range(3)
# In a pass, each candidate looks for rivals in one state. No pass changes who is such a rival,
# so candidates may go in any order.
PASSES = (UNDECIDED, TOP) * (ROUNDS - 1) + (UNDECIDED,)
Frame = tuple[Real, Real, Real, Real]  # km east and north a column; east and north a row
Vector = tuple[Real, Real, Real]


class Limits(NamedTuple):
    """How warm a candidate may be, in each block of the scene that a window touches."""

    kelvin: Array  # (scene, y, x); NaN where the tropopause is not known
    top: int  # rows and columns of the first block that lie before the window
    left: int


def same_limits(shape: tuple[int, ...], kelvin: Real = CANDIDATE_K) -> Limits:
    scenes, height, width = shape
    blocks = scenes, height // BLOCK + 1, width // BLOCK + 1
    return Limits(np.full(blocks, kelvin, np.float32), 0, 0)


@scalar
def limit_at(limits: Limits, scene: int, row: int, column: int) -> Real:
    return limits.kelvin[scene, (row + limits.top) // BLOCK, (column + limits.left) // BLOCK]


@scalar
def warmest_anvil(limit: Real) -> Real:
    """Under a cold tropopause, anvils are no colder than elsewhere."""
    return limit + ANVIL_ABOVE_CANDIDATE_K if limit > CANDIDATE_K else ANVIL_K


@scalar
def warmest_in_top(limit: Real) -> Real:
    return (limit + warmest_anvil(limit)) * HALF


@scalar
def local_frame(sight: tuple[Real, ...]) -> Frame:
    """How far on the ground one step along a row or down a column goes."""
    sin_x, cos_x, sin_y, cos_y = sight
    radius2, ratio2 = GROUND
    out, east, north = surface_point(sin_x, cos_x, sin_y, cos_y, radius2, ratio2)
    up, ray = (out, east, ratio2 * north), (-cos_x * cos_y, sin_x, cos_x * sin_y)
    range_km = (out - ONE) / ray[0] * STEP_KM
    right = _on_ground(up, ray, (sin_x * cos_y, cos_x, -sin_x * sin_y), range_km)
    below = _on_ground(up, ray, (-cos_x * sin_y, ZERO, -cos_x * cos_y), range_km)
    return right[0], right[1], below[0], below[1]


@scalar
def _on_ground(up: Vector, ray: Vector, turn: Vector, range_km: Real) -> tuple[Real, Real]:
    """Km east and north that a ray's foot moves: with the turn, then along the ray to ground."""
    along = _dot(up, turn) / _dot(up, ray)
    move = turn[0] - along * ray[0], turn[1] - along * ray[1], turn[2] - along * ray[2]
    scale = range_km / root(up[0] * up[0] + up[1] * up[1])
    return (up[0] * move[1] - up[1] * move[0]) * scale, move[2] * root(_dot(up, up)) * scale


@scalar
def _dot(a: Vector, b: Vector) -> Real:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@scalar
def squared_km(frame: Frame, rows: int, columns: int) -> Real:
    down, right = np.float32(rows), np.float32(columns)
    east, north = frame[0] * right + frame[2] * down, frame[1] * right + frame[3] * down
    return east * east + north * north


@scalar
def _within(frame: Frame, rows: int, columns: int, distance_km: int) -> bool:
    return bool(squared_km(frame, rows, columns) <= np.float32(distance_km * distance_km))


@scalar
def span(centre: int, distance_km: int, size: int) -> range:
    reach = distance_km // SMALLEST_PIXEL_KM
    return range(max(centre - reach, 0), min(centre + reach + 1, size))


@scalar
def sample_anvil(
    kelvin: Array, row: int, column: int, frame: Frame, warmest: Real
) -> tuple[int, int, Real]:
    """On the ring around a pixel: the anvil samples, the missing ones, and the anvil's excess.

    The excess sums differences from the pixel, which float32 holds exactly.
    """
    per_area = ONE / (frame[0] * frame[3] - frame[1] * frame[2])
    anvil, missing, excess = 0, 0, ZERO
    for direction in range(DIRECTIONS):
        east, north = RING_EAST[direction], RING_NORTH[direction]
        x = column + int(floor((east * frame[3] - north * frame[2]) * per_area + HALF))
        y = row + int(floor((north * frame[0] - east * frame[1]) * per_area + HALF))
        if not (0 <= y < kelvin.shape[0] and 0 <= x < kelvin.shape[1]) or math.isnan(kelvin[y, x]):
            missing += 1
        elif kelvin[y, x] <= warmest:
            anvil += 1
            excess += kelvin[y, x] - kelvin[row, column]
    return anvil, missing, excess


@scalar
def _is_rim(kelvin: Array, row: int, column: int) -> bool:
    """Whether a pixel is missing, but has a neighbour with a value, which most of space has not."""
    above, below = max(row - 1, 0), min(row + 1, kelvin.shape[0] - 1)
    left, right = max(column - 1, 0), min(column + 1, kelvin.shape[1] - 1)
    return math.isnan(kelvin[row, column]) and not (
        math.isnan(kelvin[above, column])
        and math.isnan(kelvin[below, column])
        and math.isnan(kelvin[row, left])
        and math.isnan(kelvin[row, right])
    )


@scalar
def is_beside_gap(kelvin: Array, row: int, column: int, frame: Frame) -> bool:
    """A missing pixel may have been a top's centre, so the cold pixels near it are not assessed."""
    for y in span(row, TOP_KM, kelvin.shape[0]):
        for x in span(column, TOP_KM, kelvin.shape[1]):
            if _is_rim(kelvin, y, x) and _within(frame, y - row, x - column, TOP_KM):
                return True
    return False


@scalar
def anvil_test(kelvin: Array, row: int, column: int, frame: Frame, limit: Real) -> tuple[int, int]:
    """A cold pixel's first state, and its mark: -1 where the missing samples would have decided."""
    anvil, missing, excess = sample_anvil(kelvin, row, column, frame, warmest_anvil(limit))
    passes = anvil >= FEWEST_SAMPLES and excess >= COLDER_BY_K * np.float32(anvil)
    return UNDECIDED if passes else NOTHING, -1 if anvil < FEWEST_SAMPLES <= anvil + missing else 0


@scalar
def next_state(kelvin: Array, state: Array, row: int, column: int, frame: Frame, rival: int) -> int:
    """A colder top nearby drops an undecided pixel; with no colder candidate, it is a top."""
    own = kelvin[row, column]
    for y in span(row, APART_KM, kelvin.shape[0]):
        for x in span(column, APART_KM, kelvin.shape[1]):
            # Ties go north, then west.
            if state[y, x] >= rival and (kelvin[y, x], y, x) < (own, row, column):  # noqa: SIM102
                if _within(frame, y - row, x - column, APART_KM):
                    return NOTHING if rival == TOP else UNDECIDED
    return UNDECIDED if rival == TOP else TOP


@scalar
def mark_top(kelvin: Array, marks: Array, row: int, column: int, frame: Frame, limit: Real) -> None:
    """Marks the pixels around a top's centre that are colder than halfway to its anvil."""
    anvil, _, excess = sample_anvil(kelvin, row, column, frame, warmest_anvil(limit))
    for y in span(row, TOP_KM, kelvin.shape[0]):
        for x in span(column, TOP_KM, kelvin.shape[1]):
            cold = (kelvin[y, x] - kelvin[row, column]) * np.float32(2 * anvil) < excess
            if cold and _within(frame, y - row, x - column, TOP_KM):
                marks[y, x] = 1


@kernel
def _find_candidates(
    kelvin: Array, grid: Sines, limits: Limits, scene: int, state: Array, detected: Array
) -> list[tuple[int, int, Frame]]:
    """Pixels that pass the anvil test. Rows with nothing cold, or with no gap near, are skipped."""
    candidates, (height, width) = [], kelvin.shape
    gaps, colds = np.zeros(height, np.int32), np.zeros(height, np.int32)
    highest, has_holes = ZERO, False
    for limit in limits.kelvin[scene].flat:
        highest, has_holes = limit if limit > highest else highest, has_holes or math.isnan(limit)
    warmest = warmest_in_top(highest)
    for row in range(height):
        values, marks, missing, cold = kelvin[row], detected[row], np.int32(0), np.int32(0)
        for column in range(width):
            marks[column] = -1 if math.isnan(values[column]) else 0
            missing = np.int32(missing + math.isnan(values[column]))
            cold = np.int32(cold + (values[column] < warmest))
        gaps[row], colds[row] = missing, cold
        for column in range(width if has_holes else 0):
            if math.isnan(limit_at(limits, scene, row, column)):
                marks[column] = -1
    for row in range(height):
        values, marks, near = kelvin[row], detected[row], span(row, TOP_KM, height)
        gap_is_near = gaps[near.start : near.stop].any()
        for column in range(width if colds[row] else 0):
            if not values[column] < warmest:
                continue
            limit = limit_at(limits, scene, row, column)
            is_cold = values[column] <= limit
            may_be_doubted = gap_is_near and values[column] < warmest_in_top(limit)
            if not (is_cold or may_be_doubted):
                continue
            frame = local_frame(sight_of(grid, scene, row, column))
            if is_cold:
                state[row, column], marks[column] = anvil_test(kelvin, row, column, frame, limit)
            if state[row, column]:
                candidates.append((row, column, frame))
            if may_be_doubted and is_beside_gap(kelvin, row, column, frame):
                marks[column] = -1
    return candidates


@also_on_gpu
@kernel
def detect_tops(kelvin: Array, centres: Sines, limits: Limits) -> Array:
    """1, 0 or -1 (not assessed) over (scene, y, x). Pixels that see space must be NaN."""
    detected = np.empty(kelvin.shape, np.int8)
    for scene in range(kelvin.shape[0]):
        image, marks, state = kelvin[scene], detected[scene], np.zeros(kelvin.shape[1:], np.uint8)
        candidates = _find_candidates(image, centres, limits, scene, state, marks)
        for rival in PASSES:
            for row, column, frame in candidates:
                if state[row, column] == UNDECIDED:
                    state[row, column] = next_state(image, state, row, column, frame, rival)
        for row, column, frame in candidates:
            if state[row, column] == TOP:
                mark_top(image, marks, row, column, frame, limit_at(limits, scene, row, column))
    return detected
