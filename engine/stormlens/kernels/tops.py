"""From detected pixels to tops, and from tops to tracks."""

import math

import numpy as np

from stormlens.kernels.geometry import EARTH_RADIUS_KM, Sines, on_the_globe, sight_of
from stormlens.kernels.infrared_window import (
    ANVIL_K,
    ANVIL_KM,
    CANDIDATE_K,
    FEWEST_SAMPLES,
    SMALLEST_PIXEL_KM,
    TOP_KM,
    Frame,
    local_frame,
    sample_anvil,
    span,
    squared_km,
)
from stormlens.kernels.jit import Array, Real, kernel, scalar

ROW, COLUMN, PIXELS, AREA, COLDEST, ANVIL, PEAK = MEASURES = tuple(range(7))
JOINING_KM = 2 * TOP_KM  # the pixels of one top need not touch
ANVIL_ABOVE_A_WARM_TOP_K = np.float32(25)
RING_REACH = ANVIL_KM // SMALLEST_PIXEL_KM
TAKEN, CENTRE = 2, 3


@kernel
def _patches(marks: Array, counts: Array, kelvin: Array, steps: Array) -> Array:
    """MEASURES of each patch of pixels that touch, but area and anvil. They become TAKEN."""
    (height, width), detected, busy = marks.shape, 0, np.zeros(len(marks), np.int32)
    for row in range(height):
        line, count = marks[row], np.int32(0)
        for column in range(width):
            count = np.int32(count + (line[column] == 1))
        busy[row], detected = count, detected + int(count)
    found, waiting = np.zeros((detected, len(MEASURES))), np.empty((detected, 2), np.int64)
    patches = 0
    for row in range(height):
        for column in range(width if busy[row] else 0):
            if marks[row, column] != 1:
                continue
            coldest, peak = (kelvin[counts[row, column]], row, column), 0
            marks[row, column], waiting[0, 0], waiting[0, 1], done, known = TAKEN, row, column, 0, 1
            while done < known:
                y, x = waiting[done, 0], waiting[done, 1]
                if (kelvin[counts[y, x]], y, x) < coldest:
                    coldest = kelvin[counts[y, x]], y, x
                peak, done, busy[y] = (
                    max(peak, steps[y, x] if steps.size else 0),
                    done + 1,
                    busy[y] - 1,
                )
                for near_y in range(max(y - 1, 0), min(y + 2, height)):
                    for near_x in range(max(x - 1, 0), min(x + 2, width)):
                        if marks[near_y, near_x] == 1:
                            marks[near_y, near_x] = TAKEN
                            waiting[known, 0], waiting[known, 1], known = near_y, near_x, known + 1
            own, patches = found[patches], patches + 1
            own[COLDEST], own[ROW], own[COLUMN] = coldest
            own[PIXELS], own[PEAK] = known, peak
    return found[:patches]


@scalar
def _nearest_centre(marks: Array, row: int, column: int, frame: Frame) -> int:
    """Its place in the flat scene, or -1."""
    best, place = np.float32(JOINING_KM**2), -1
    for y in span(row, JOINING_KM, marks.shape[0]):
        for x in span(column, JOINING_KM, marks.shape[1]):
            if marks[y, x] == CENTRE and squared_km(frame, y - row, x - column) < best:
                best, place = squared_km(frame, y - row, x - column), y * marks.shape[1] + x
    return place


@scalar
def _anvil_temperature(around: Array, frame: Frame) -> Real:
    own, samples, excess = around[RING_REACH, RING_REACH], 0, np.float32(0)
    if own <= CANDIDATE_K:
        samples, _, excess = sample_anvil(around, RING_REACH, RING_REACH, frame, ANVIL_K)
    if samples < FEWEST_SAMPLES:
        warmest = own + ANVIL_ABOVE_A_WARM_TOP_K
        samples, _, excess = sample_anvil(around, RING_REACH, RING_REACH, frame, warmest)
    return own + excess / samples if samples >= FEWEST_SAMPLES else math.nan


@kernel
def measure_tops(
    marks: Array, counts: Array, kelvin: Array, steps: Array, centres: Sines, scene: int
) -> Array:
    """MEASURES of one scene's tops, coldest first. `kelvin` is by count, and `steps` may be empty.

    Temperatures are looked up only around the tops. `marks` are the detections, and are spoilt.
    """
    patches, (height, width) = _patches(marks, counts, kelvin, steps), marks.shape
    tops, count = np.empty_like(patches), 0
    top_at = np.empty(marks.size, np.int32)  # set only at centres, so few pages are touched
    around = np.empty((2 * RING_REACH + 1, 2 * RING_REACH + 1), np.float32)
    for number in np.argsort(patches[:, COLDEST], kind="mergesort"):
        patch = patches[number]
        row, column = int(patch[ROW]), int(patch[COLUMN])
        frame = local_frame(sight_of(centres, scene, row, column))
        patch[AREA] = patch[PIXELS] * abs(frame[0] * frame[3] - frame[1] * frame[2])
        place = _nearest_centre(marks, row, column, frame)
        if place >= 0:
            top = tops[top_at[place]]
            top[PIXELS], top[AREA] = top[PIXELS] + patch[PIXELS], top[AREA] + patch[AREA]
            top[PEAK] = max(top[PEAK], patch[PEAK])
            continue
        for down, right in np.ndindex(around.shape):
            y, x = row + down - RING_REACH, column + right - RING_REACH
            inside = 0 <= y < height and 0 <= x < width
            around[down, right] = kelvin[counts[y, x]] if inside else math.nan
        patch[ANVIL], marks[row, column] = _anvil_temperature(around, frame), CENTRE
        for measure in range(len(MEASURES)):
            tops[count, measure] = patch[measure]
        top_at[row * width + column], count = count, count + 1
    return tops[:count].copy()


def points_km(latitude: Array, longitude: Array) -> Array:
    """On a sphere, over (point, 3). Up to 500 km, a chord is within 0.03% of its arc."""
    return np.ascontiguousarray(EARTH_RADIUS_KM * on_the_globe(latitude, longitude).T)


@scalar
def _apart(a: Array, b: Array) -> float:
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)


@kernel
def link_tracks(minutes: Array, points: Array, gap: float, km: float, km_a_minute: float) -> Array:
    """For tops sorted by time and then northwards, the place of the first top of each one's track.

    A scene's tops are paired with the ends of tracks in the scene before, nearest first. What is
    left is paired with the scene before that, and so on.
    """
    firsts, north = np.arange(len(minutes)), points[:, 2].copy()
    follows, is_followed = np.zeros(len(minutes), np.bool_), np.zeros(len(minutes), np.bool_)
    start = 0
    while start < len(minutes):
        stop, end = np.searchsorted(minutes, minutes[start], "right"), start
        while end and minutes[start] - minutes[end - 1] <= gap:
            begin = np.searchsorted(minutes, minutes[end - 1])
            reach, pairs = km + km_a_minute * (minutes[start] - minutes[begin]), []
            for later in range(start, stop):
                if follows[later]:
                    continue
                earlier = begin + np.searchsorted(north[begin:end], north[later] - reach)
                while earlier < end and north[earlier] <= north[later] + reach:
                    apart = _apart(points[earlier], points[later])
                    if apart <= reach and not is_followed[earlier]:
                        pairs.append((apart, earlier, later))
                    earlier += 1
            for number in np.argsort(np.array([pair[0] for pair in pairs]), kind="mergesort"):
                _, earlier, later = pairs[number]
                if not (is_followed[earlier] or follows[later]):
                    is_followed[earlier], follows[later], firsts[later] = (
                        True,
                        True,
                        firsts[earlier],
                    )
            end = begin
        start = stop
    return firsts


@kernel
def match_points(
    minutes: Array, points: Array, their_minutes: Array, theirs: Array, within: tuple[float, float]
) -> tuple[Array, Array, Array]:
    """Each point's nearest of theirs within so many km and minutes, or -1; its distance; and how
    many points each of theirs has so near. Theirs are sorted by time."""
    nearest, km = np.full(len(minutes), -1), np.full(len(minutes), np.inf)
    counts = np.zeros(len(theirs), np.int64)
    for own in range(len(minutes)):
        first = np.searchsorted(their_minutes, minutes[own] - within[1])
        for other in range(
            first, np.searchsorted(their_minutes, minutes[own] + within[1], "right")
        ):
            apart = _apart(points[own], theirs[other])
            if apart <= within[0]:
                counts[other] += 1
                if apart < km[own]:
                    nearest[own], km[own] = other, apart
    return nearest, km, counts
