"""Infrared-window texture (Bedka et al. 2010): a very cold pixel, well below its anvil."""

import math

import numpy as np

from stormlens.kernels.geometry import ORBIT_RADIUS_M, PIXEL_RAD, ellipsoid, surface_point
from stormlens.kernels.jit import Array, Real, kernel, scalar

CANDIDATE_K = 215.0
ANVIL_K = 225.0
COLDER_BY_K = 6.5
WARMEST_IN_TOP_K = (CANDIDATE_K + ANVIL_K) / 2
ANVIL_KM = 8.0
APART_KM = 15.0
TOP_KM = 6.0
DIRECTIONS = 16
FEWEST_SAMPLES = 5
# "Coldest first" could chain across a whole scene. A fixed number of rounds gives the same tops
# unless one hangs on a chain of more than three, and bounds what a tile must see.
ROUNDS = 3
SMALLEST_PIXEL_KM = 2.0
HALO = math.ceil((ANVIL_KM + (2 * ROUNDS - 1) * APART_KM + TOP_KM) / SMALLEST_PIXEL_KM) + 1

ORBIT_RADIUS_KM = ORBIT_RADIUS_M / 1000
NUDGE = 1e-3  # of a pixel, for slopes by finite differences
RING_EAST = ANVIL_KM * np.sin(np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS)
RING_NORTH = ANVIL_KM * np.cos(np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS)
NOTHING, UNDECIDED, TOP = range(3)
Frame = tuple[float, float, float, float]  # km east and north a column; east and north a row


@scalar
def local_frame(sin_x: Real, cos_x: Real, sin_y: Real, cos_y: Real) -> Frame:
    """How far on the ground one step along a row or down a column goes."""
    radius2, ratio2 = ellipsoid(0.0)
    here = surface_point(sin_x, cos_x, sin_y, cos_y, radius2, ratio2)
    nudge = PIXEL_RAD * NUDGE
    right = surface_point(
        sin_x + nudge * cos_x, cos_x - nudge * sin_x, sin_y, cos_y, radius2, ratio2
    )
    below = surface_point(
        sin_x, cos_x, sin_y - nudge * cos_y, cos_y + nudge * sin_y, radius2, ratio2
    )
    across = math.sqrt(here[0] ** 2 + here[1] ** 2)
    cos_latitude = across / math.sqrt(across**2 + (ratio2 * here[2]) ** 2)
    east, north = ORBIT_RADIUS_KM / NUDGE / across, ORBIT_RADIUS_KM / NUDGE / cos_latitude
    return (
        (here[0] * right[1] - here[1] * right[0]) * east,
        (right[2] - here[2]) * north,
        (here[0] * below[1] - here[1] * below[0]) * east,
        (below[2] - here[2]) * north,
    )


@scalar
def within(frame: Frame, down: int, right: int, distance_km: float) -> bool:
    east, north = frame[0] * right + frame[2] * down, frame[1] * right + frame[3] * down
    return east * east + north * north <= distance_km * distance_km


@scalar
def sample_anvil(kelvin: Array, row: int, column: int, frame: Frame) -> tuple[int, int, float]:
    """On the ring around a pixel: how many samples are anvil, how many missing, and their sum."""
    per_area = 1 / (frame[0] * frame[3] - frame[1] * frame[2])
    anvil, missing, total = 0, 0, 0.0
    for direction in range(DIRECTIONS):
        east, north = RING_EAST[direction], RING_NORTH[direction]
        x = column + math.floor((east * frame[3] - north * frame[2]) * per_area + 0.5)
        y = row + math.floor((north * frame[0] - east * frame[1]) * per_area + 0.5)
        if not (0 <= y < kelvin.shape[0] and 0 <= x < kelvin.shape[1]) or math.isnan(kelvin[y, x]):
            missing += 1
        elif kelvin[y, x] <= ANVIL_K:
            anvil += 1
            total += kelvin[y, x]
    return anvil, missing, total


@scalar
def _span(centre: int, distance_km: float, size: int) -> range:
    reach = int(distance_km / SMALLEST_PIXEL_KM)
    return range(max(centre - reach, 0), min(centre + reach + 1, size))


@scalar
def _has_rival(
    kelvin: Array, state: Array, row: int, column: int, frame: Frame, rival: int
) -> bool:
    """Whether a colder pixel in the state `rival` is near. Ties go north, then west."""
    own = kelvin[row, column]
    for y in _span(row, APART_KM, kelvin.shape[0]):
        for x in _span(column, APART_KM, kelvin.shape[1]):
            if state[y, x] >= rival and (kelvin[y, x], y, x) < (own, row, column):  # noqa: SIM102
                if within(frame, y - row, x - column, APART_KM):
                    return True
    return False


@scalar
def _is_rim(kelvin: Array, row: int, column: int) -> bool:
    """Whether a missing pixel has a neighbour with a value, which most of space has not."""
    above, below = max(row - 1, 0), min(row + 1, kelvin.shape[0] - 1)
    left, right = max(column - 1, 0), min(column + 1, kelvin.shape[1] - 1)
    return not (
        math.isnan(kelvin[above, column])
        and math.isnan(kelvin[below, column])
        and math.isnan(kelvin[row, left])
        and math.isnan(kelvin[row, right])
    )


@kernel
def _find_candidates(
    kelvin: Array, x_rad: Array, y_rad: Array, detected: Array
) -> list[tuple[int, int, Frame, float]]:
    """Pixels that pass the anvil test, with their anvil's mean. Marks the rest 0, or -1."""
    sin_x, cos_x, sin_y, cos_y = np.sin(x_rad), np.cos(x_rad), np.sin(y_rad), np.cos(y_rad)
    candidates = []
    for row in range(kelvin.shape[0]):
        values, marks, cold = kelvin[row], detected[row], 0
        for column in range(values.size):
            marks[column] = -1 if math.isnan(values[column]) else 0
            cold += values[column] <= CANDIDATE_K
        for column in range(values.size if cold else 0):
            if not values[column] <= CANDIDATE_K:
                continue
            frame = local_frame(sin_x[column], cos_x[column], sin_y[row], cos_y[row])
            anvil, missing, total = sample_anvil(kelvin, row, column, frame)
            if anvil < FEWEST_SAMPLES <= anvil + missing:
                marks[column] = -1  # the missing samples would have decided
            elif anvil >= FEWEST_SAMPLES and total / anvil - values[column] >= COLDER_BY_K:
                candidates.append((row, column, frame, total / anvil))
    return candidates


@kernel
def _doubt_beside_gaps(kelvin: Array, x_rad: Array, y_rad: Array, detected: Array) -> None:
    """A missing pixel may have been a top's centre, so the cold pixels near it are not assessed."""
    height, width = kelvin.shape
    for row in range(height):
        if detected[row].min() >= 0:
            continue
        for column in range(width):
            if not math.isnan(kelvin[row, column]) or not _is_rim(kelvin, row, column):
                continue
            for y in _span(row, TOP_KM, height):
                for x in _span(column, TOP_KM, width):
                    if detected[y, x] == 0 and kelvin[y, x] < WARMEST_IN_TOP_K:
                        across, down = x_rad[x], y_rad[y]
                        frame = local_frame(
                            math.sin(across), math.cos(across), math.sin(down), math.cos(down)
                        )
                        detected[y, x] = -1 if within(frame, row - y, column - x, TOP_KM) else 0


@kernel
def detect_tops(kelvin: Array, x_rad: Array, y_rad: Array) -> Array:
    """1, 0 or -1 (not assessed) over (scene, y, x). Pixels that see space must be NaN."""
    detected = np.empty(kelvin.shape, np.int8)
    for scene in range(kelvin.shape[0]):
        image, marks = kelvin[scene], detected[scene]
        candidates = _find_candidates(image, x_rad[scene], y_rad[scene], marks)
        _doubt_beside_gaps(image, x_rad[scene], y_rad[scene], marks)
        state = np.zeros(image.shape, np.uint8)
        for row, column, _, _ in candidates:
            state[row, column] = UNDECIDED
        for _ in range(ROUNDS):
            for row, column, frame, _ in candidates:
                if state[row, column] == UNDECIDED and _has_rival(
                    image, state, row, column, frame, TOP
                ):
                    state[row, column] = NOTHING
            for row, column, frame, _ in candidates:
                if state[row, column] == UNDECIDED and not _has_rival(
                    image, state, row, column, frame, UNDECIDED
                ):
                    state[row, column] = TOP
        for row, column, frame, anvil_mean in candidates:
            if state[row, column] == TOP:
                halfway = (image[row, column] + anvil_mean) / 2
                for y in _span(row, TOP_KM, image.shape[0]):
                    for x in _span(column, TOP_KM, image.shape[1]):
                        if image[y, x] < halfway and within(frame, y - row, x - column, TOP_KM):
                            marks[y, x] = 1
    return detected
