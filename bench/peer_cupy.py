"""Features and the model in whole-array operations, as a CuPy user would write them.

It takes the same counts, sines and temperature tables as the fused kernel, and stays in float32.
NumPy can run it too, which is how the tests hold it to the kernels.
"""

import numpy as np

from stormlens.kernels import features as paper
from stormlens.kernels.ebm import MISSING_PROBABILITY, PROBABILITY_STEPS
from stormlens.kernels.geometry import GROUND
from stormlens.kernels.illumination import MIN_SATELLITE_COSINE


def sun(xp, light):
    """Secants at the pixels' corners, and whether each pixel can be assessed."""
    sin_x, cos_x = (light.edges.x[:, None, :, part] for part in range(2))
    sin_y, cos_y = (light.edges.y[:, :, None, part] for part in range(2))
    radius2, ratio2 = GROUND
    inward, rise = cos_x * cos_y, cos_x * sin_y
    stretch = 1 + (ratio2 - 1) * rise**2
    distance = (inward - xp.sqrt(stretch * radius2 - sin_x**2 - ratio2 * rise**2)) / stretch
    up = 1 - distance * inward, distance * sin_x, distance * rise * ratio2
    length = xp.sqrt(sum(part**2 for part in up))
    solar = sum(part * light.sun[:, axis, None, None] for axis, part in enumerate(up)) / length
    orbital = (up[0] * inward - up[1] * sin_x - up[2] * rise) / length

    def centre(corners):
        rows = corners[:, 1:] + corners[:, :-1]
        return (rows[:, :, 1:] + rows[:, :, :-1]) / 4

    in_view = (centre(solar) >= light.min_sun_cosine) & (centre(orbital) >= MIN_SATELLITE_COSINE)
    return 1 / solar, in_view


def grey_values(xp, scan, secant):
    scenes, height, width = scan.infrared.shape
    shares = xp.asarray(np.float32(paper.FINE_CENTRES))
    across = secant[:, :, :-1, None] + (secant[:, :, 1:] - secant[:, :, :-1])[..., None] * shares
    across = across.reshape(scenes, height + 1, 1, 4 * width)
    fine = across[:, :-1] + (across[:, 1:] - across[:, :-1]) * shares[:, None]
    gain, bias = (scan.visible_calibration[:, part, None, None] for part in range(2))
    grey = scan.visible * (gain * paper.GREY_GAIN)
    grey += bias * paper.GREY_GAIN
    grey *= fine.reshape(grey.shape)
    grey += paper.GREY_BIAS
    return xp.where(scan.visible == 65535, np.float32(np.nan), grey.clip(0, 255))


def brightness(xp, grey):
    """Sums are taken only where a 2 km pixel needs them."""
    _, height, width = grey.shape
    padded = xp.pad(grey, ((0, 0), (4, 1), (4, 1)), "reflect")
    rows = sum(padded[:, step : step + height - 3 : 4] for step in range(9))
    return sum(rows[:, :, step : step + width - 3 : 4] for step in range(9)) / 81


def contrast(xp, grey, kelvin):
    scenes, height, width = kelvin.shape
    tiles = xp.floor(grey).reshape(scenes, height, 4, width, 4).transpose(2, 4, 0, 1, 3).copy()
    total = 0
    for first, second in (
        (tiles[1:], tiles[:-1]),
        (tiles[:, 1:], tiles[:, :-1]),
        (tiles[1:, 1:], tiles[:-1, :-1]),
        (tiles[1:, :-1], tiles[:-1, 1:]),
    ):
        squares = xp.square(first - second)
        total = total + sum(squares.reshape(-1, *kelvin.shape))
    scaled = xp.minimum(xp.log1p(total / 42) * paper.PER_LOG_CONTRAST, 1)
    return scaled * (kelvin <= 250)


def detect(xp, scan, terms, highest_no):
    """Detections and probability steps. `terms` holds float32 arrays of `xp`."""
    secant, in_view = sun(xp, scan.light)
    grey = grey_values(xp, scan, secant)
    kelvin = scan.tables.kelvin[scan.tables.of_scene[:, None, None], scan.infrared]
    features = brightness(xp, grey), contrast(xp, grey, kelvin), kelvin
    logit = 0
    for numbers, cuts, scores in terms:
        bins = (
            xp.searchsorted(c, features[n], "right") for n, c in zip(numbers, cuts, strict=True)
        )
        logit = logit + scores[tuple(bins)]
    assessed = in_view & ~xp.isnan(sum(features))
    steps = (PROBABILITY_STEPS / (1 + xp.exp(-logit)) + 0.5).astype(np.uint16)
    detected = xp.where(assessed, (steps > highest_no).view(np.int8), np.int8(-1))
    return detected, xp.where(assessed, steps, MISSING_PROBABILITY)


def as_arrays(xp, terms):
    return [
        (numbers, [xp.asarray(one, np.float32) for one in cuts], xp.asarray(scores, np.float32))
        for numbers, cuts, scores in terms
    ]
