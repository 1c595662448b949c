"""The three features of Mitchell et al. (2025), in one pass over the 0.5 km counts."""

import math

import numpy as np

from stormlens.kernels.calibration import linear
from stormlens.kernels.elementary import add_square, floor, log
from stormlens.kernels.geometry import FINE
from stormlens.kernels.illumination import IN_VIEW, LOW_SUN
from stormlens.kernels.jit import NAN, ONE, ZERO, Array, Real, inner_loop, kernel, scalar

FEATURES = ("brightness", "cool_contrast", "temperature")
DARKEST = -0.0014044149232572435
BRIGHTEST = 2.3596193272540766
COOL_K = np.float32(250)

WHITE = np.float32(255)
GREY_GAIN = np.float32(255 / (BRIGHTEST - DARKEST))
GREY_BIAS = np.float32(-255 * DARKEST / (BRIGHTEST - DARKEST))
PER_PAIR = np.float32(1 / 42)
PER_LOG_CONTRAST = np.float32(1 / 7.052267824115893)
REACH = 4  # of the 9x9 mean, from its centre
PER_WINDOW_PIXEL = np.float32(1 / 81)
FINE_CENTRES = tuple(np.float32((pixel + 0.5) / FINE) for pixel in range(FINE))
KEPT_ROWS = 2 * FINE
RUN = 64


@scalar
def between(first: Real, second: Real, share: Real) -> Real:
    return first + (second - first) * share


@scalar
def grey(reflectance: Real, secant: Real) -> Real:
    """Sun-corrected reflectance on the paper's scale of 0 to 255; NaN stays NaN."""
    value = reflectance * secant * GREY_GAIN + GREY_BIAS
    value = ZERO if value <= ZERO else value
    return WHITE if value > WHITE else value


@scalar
def _levels(rows: Array, column: int) -> tuple[Real, Real, Real, Real]:
    first, second = floor(rows[0, column]), floor(rows[1, column])
    return first, second, floor(rows[2, column]), floor(rows[3, column])


@scalar
def _three_pairs(a: tuple[Real, ...], b: tuple[Real, ...], total: Real) -> Real:
    return add_square(add_square(add_square(total, a[0] - b[0]), a[1] - b[1]), a[2] - b[2])


@scalar
def _across(a: tuple[Real, ...], b: tuple[Real, ...]) -> Real:
    """The pairs down column `a`, and those from it to the next column."""
    level = _three_pairs(a, b, (a[3] - b[3]) * (a[3] - b[3]))
    return _three_pairs(a, a[1:], _three_pairs(a, b[1:], _three_pairs(a[1:], b, level)))


@scalar
def squared_differences(rows: Array, left: int) -> Real:
    """Sum over the 42 neighbour pairs of a 4x4 tile: its co-occurrence contrast, with no matrix."""
    a, b = _levels(rows, left), _levels(rows, left + 1)
    c, d = _levels(rows, left + 2), _levels(rows, left + 3)
    return _three_pairs(d, d[1:], _across(a, b)) + (_across(b, c) + _across(c, d))


@scalar
def cool_contrast(differences: Real, kelvin: Real) -> Real:
    scaled = log(ONE + differences * PER_PAIR) * PER_LOG_CONTRAST
    scaled = ONE if scaled > ONE else scaled
    return NAN if math.isnan(differences + kelvin) else ZERO if kelvin > COOL_K else scaled


@scalar
def band_sum(first: Real, second: Real, third: Real, fourth: Real) -> Real:
    return (first + second) + (third + fourth)


@scalar
def masked(code: Real, brightness: Real, contrast: Real, kelvin: Real) -> tuple[Real, Real, Real]:
    """The features, NaN where the view code rules them out. Temperature needs no sun."""
    lit = ZERO if code == IN_VIEW else NAN
    return brightness + lit, contrast + lit, kelvin + (ZERO if code <= LOW_SUN else NAN)


@scalar
def mirrored(position: int, size: int) -> int:
    """Reflect at the edges without repeating the edge pixel."""
    return min(abs(position), 2 * size - 2 - abs(position))


@scalar
def _place(row: int, height: int) -> int:
    return mirrored(row, height) % KEPT_ROWS


@inner_loop
def _refine(corners: Array, fine: Array) -> None:
    for column in range(corners.size - 1):
        for part in range(FINE):
            fine[FINE * column + part] = between(
                corners[column], corners[column + 1], FINE_CENTRES[part]
            )


@inner_loop
def _grey_rows(counts: Array, calibration: Array, top: Array, bottom: Array, rows: Array) -> None:
    gain, bias = calibration[0], calibration[1]
    for part in range(FINE):
        source, target, share = counts[part], rows[part], FINE_CENTRES[part]
        for column in range(source.size):
            secant = between(top[column], bottom[column], share)
            target[column] = grey(linear(source[column], gain, bias), secant)


@inner_loop
def _add_rows(kept: Array, first: int, height: int, total: Array) -> None:
    """The sum of four rows, mirrored where they lie outside the scene."""
    a, b = kept[_place(first, height)], kept[_place(first + 1, height)]
    c, d = kept[_place(first + 2, height)], kept[_place(first + 3, height)]
    for column in range(total.size):
        total[column] = band_sum(a[column], b[column], c[column], d[column])


@inner_loop
def _brightness_row(above: Array, own: Array, next_row: Array, sums: Array, result: Array) -> None:
    """A window's nine rows are the band above, the pixel's own band, and one row more."""
    width = own.size
    inner = sums[REACH : REACH + width]
    for column in range(width):
        inner[column] = above[column] + own[column] + next_row[column]
    for step in range(1, REACH + 1):
        sums[REACH - step] = inner[mirrored(-step, width)]
    sums[REACH + width] = inner[mirrored(width, width)]
    for column in range(result.size):
        total = ZERO
        for step in range(2 * REACH + 1):
            total += sums[FINE * column + step]
        result[column] = total * PER_WINDOW_PIXEL


@inner_loop
def _contrast_row(rows: Array, brightness: Array, kelvin: Array, result: Array) -> None:
    """Most of the sky is warm. A run of warm pixels with no gap near them is all zero."""
    for start in range(0, result.size, RUN):
        stop = start + RUN
        run, cloud, lit = result[start:stop], kelvin[start:stop], brightness[start:stop]
        is_needed = False
        for column in range(run.size):
            is_needed |= not cloud[column] + ZERO * lit[column] > COOL_K
            run[column] = ZERO
        if is_needed:
            first = max(start, 0)  # spares Numba a test for counting from the end
            for column in range(run.size):
                run[column] = squared_differences(rows, FINE * (first + column))
            for column in range(run.size):
                run[column] = cool_contrast(run[column], cloud[column])


@inner_loop
def _mask_row(view: Array, brightness: Array, contrast: Array, kelvin: Array) -> None:
    for column in range(view.size):
        brightness[column], contrast[column], kelvin[column] = masked(
            view[column], brightness[column], contrast[column], kelvin[column]
        )


@kernel
def paper_features(
    visible: Array, calibration: Array, secant: Array, view: Array, kelvin: Array
) -> tuple[Array, Array, Array]:
    """Brightness, cool_contrast and temperature over (scene, y, x). `kelvin` is masked in place.

    Each count is read once. Only eight rows of grey values exist at a time, so they stay in
    cache, and every inner loop runs along a row, so it vectorises.
    """
    scenes, height, width = kelvin.shape
    brightness, contrast = np.empty_like(kelvin), np.empty_like(kelvin)
    kept = np.empty((KEPT_ROWS, FINE * width), np.float32)
    bands = kept.reshape(2, FINE, FINE * width)
    edges = np.empty((2, FINE * width), np.float32)
    band_sums = np.empty((2, FINE * width), np.float32)
    sums = np.empty(FINE * width + REACH + 1, np.float32)
    for scene in range(scenes):
        counts = visible[scene].reshape(height, FINE, FINE * width)
        _refine(secant[scene, 0], edges[0])
        for ahead in range(height + 1):
            if ahead < height:
                top, bottom = edges[ahead % 2], edges[1 - ahead % 2]
                _refine(secant[scene, ahead + 1], bottom)
                _grey_rows(counts[ahead], calibration[scene], top, bottom, bands[ahead % 2])
            if ahead > 0:  # the 9x9 mean reaches one fine row into the next band
                row = ahead - 1
                here = (scene, row)
                above, own = band_sums[1 - row % 2], band_sums[row % 2]
                if row == 0:
                    _add_rows(kept, -FINE, FINE * height, above)
                _add_rows(kept, FINE * row, FINE * height, own)
                next_row = kept[_place(FINE * ahead, FINE * height)]
                _brightness_row(above, own, next_row, sums, brightness[here])
                _contrast_row(bands[row % 2], brightness[here], kelvin[here], contrast[here])
                _mask_row(view[here], brightness[here], contrast[here], kelvin[here])
    return brightness, contrast, kelvin
