"""How high the sun and the satellite stand over each pixel."""

import math
from typing import NamedTuple

import numpy as np

from stormlens.kernels.elementary import root
from stormlens.kernels.geometry import GROUND, Sines, sight_of, sines, surface_point
from stormlens.kernels.jit import ONE, QUARTER, Array, Index, Real, kernel, scalar

IN_VIEW, LOW_SUN, LIMB, OUTSIDE_BOX = np.arange(4, dtype=np.uint8)
MAX_SATELLITE_ZENITH_DEG = 70.0
MIN_SATELLITE_COSINE = np.float32(math.cos(math.radians(MAX_SATELLITE_ZENITH_DEG)))
WIDEST_PIXEL_DEG = 0.1  # of arc on the ground, short of the limb
J2000_MS = 946_728_000_000


class Lighting(NamedTuple):
    """All that the view of a window's pixels follows from."""

    edges: Sines
    sun: Array  # (scene, 3)
    min_sun_cosine: np.float32


def lighting(
    x_edges: Array, y_edges: Array, time_ms: Array, longitude: Array, max_zenith_deg: float | None
) -> Lighting:
    """The edges are scan angles over (scene, edge). With no limit, the sun is never too low."""
    limit = math.cos(math.radians(max_zenith_deg)) if max_zenith_deg else -2.0
    sun = _sun_directions(time_ms.copy(), longitude.copy())
    return Lighting(sines(x_edges, y_edges), sun, np.float32(limit))


@kernel
def _sun_directions(time_ms: Array, projection_longitude: Array) -> Array:
    directions = np.empty((time_ms.size, 3), np.float32)
    for scene in range(time_ms.size):
        directions[scene] = _sun_direction(time_ms[scene], projection_longitude[scene])
    return directions


@scalar
def _sun_direction(time_ms: int, projection_longitude: float) -> tuple[Real, Real, Real]:
    """Unit vector to the sun, good to 0.01 degrees (Meeus, Astronomical Algorithms, 12 and 25)."""
    days = (time_ms - J2000_MS) / 86_400_000
    centuries = days / 36_525
    anomaly = math.radians(357.52911 + (35_999.05029 - 0.0001537 * centuries) * centuries)
    centre = (
        (1.914602 - 0.004817 * centuries) * math.sin(anomaly)
        + (0.019993 - 0.000101 * centuries) * math.sin(2 * anomaly)
        + 0.000289 * math.sin(3 * anomaly)
    )
    mean_longitude = 280.46646 + (36_000.76983 + 0.0003032 * centuries) * centuries
    ecliptic = math.radians(mean_longitude + centre)
    obliquity = math.radians(23.4392911 - 0.0130042 * centuries)
    sidereal = 280.46061837 + 360.98564736629 * days + 0.000387933 * centuries**2
    turn = math.radians(sidereal + projection_longitude)
    equinox, solstice = math.cos(ecliptic), math.sin(ecliptic) * math.cos(obliquity)
    return (
        np.float32(equinox * math.cos(turn) + solstice * math.sin(turn)),
        np.float32(solstice * math.cos(turn) - equinox * math.sin(turn)),
        np.float32(math.sin(ecliptic) * math.sin(obliquity)),
    )


@scalar
def sun_of(light: Lighting, scene: Index) -> tuple[Real, Real, Real]:
    return light.sun[scene, 0], light.sun[scene, 1], light.sun[scene, 2]


@scalar
def zenith_cosines(sight: tuple[Real, ...], sun: tuple[Real, Real, Real]) -> tuple[Real, Real]:
    """Cosines of the sun's and the satellite's zenith angles."""
    sin_x, cos_x, sin_y, cos_y = sight
    radius2, ratio2 = GROUND
    out, east, north = surface_point(sin_x, cos_x, sin_y, cos_y, radius2, ratio2)
    north *= ratio2  # from the position to the local vertical
    norm = ONE / root(out * out + east * east + north * north)
    return (
        (out * sun[0] + east * sun[1] + north * sun[2]) * norm,
        (out * cos_x * cos_y - east * sin_x - north * cos_x * sin_y) * norm,
    )


@scalar
def view_code(solar: tuple[Real, ...], orbital: tuple[Real, ...], min_sun_cosine: Real) -> Real:
    """From the zenith cosines at a pixel's two left corners and its two right ones."""
    code = IN_VIEW if _centre(solar) >= min_sun_cosine else LOW_SUN
    return code if _centre(orbital) >= MIN_SATELLITE_COSINE else LIMB


@scalar
def _centre(corners: tuple[Real, ...]) -> Real:
    return ((corners[0] + corners[1]) + (corners[2] + corners[3])) * QUARTER


@scalar
def _corners(rows: Array, column: int) -> tuple[Real, ...]:
    return rows[0, column], rows[1, column], rows[0, column + 1], rows[1, column + 1]


@kernel
def illuminate(light: Lighting) -> tuple[Array, Array]:
    """The sun's secant at every pixel corner, and a view code for every pixel."""
    x, y = light.edges
    scenes, height, width = len(x), y.shape[1] - 1, x.shape[1] - 1
    secant = np.empty((scenes, height + 1, width + 1), np.float32)
    view = np.empty((scenes, height, width), np.uint8)
    solar, orbital = np.empty((2, width + 1), np.float32), np.empty((2, width + 1), np.float32)
    for scene in range(scenes):
        sun, limit = sun_of(light, scene), light.min_sun_cosine
        sin_x, cos_x = x[scene, :, 0].copy(), x[scene, :, 1].copy()
        for edge in range(height + 1):
            sin_y, cos_y = y[scene, edge]
            solar_row, orbital_row = solar[edge % 2], orbital[edge % 2]
            for column in range(width + 1):
                sight = sin_x[column], cos_x[column], sin_y, cos_y
                solar_row[column], orbital_row[column] = zenith_cosines(sight, sun)
            secant_row = secant[scene, edge]
            for column in range(width + 1):
                secant_row[column] = ONE / solar_row[column]
            if edge:
                codes = view[scene, edge - 1]
                for column in range(width):
                    codes[column] = view_code(
                        _corners(solar, column), _corners(orbital, column), limit
                    )
    return secant, view


@kernel
def sun_may_reach(light: Lighting, step: int, step_pixels: float) -> Array:
    """False for the scenes in which the sun is surely too low everywhere.

    It looks at every `step`-th corner. Those lie `step_pixels` apart, which sets the margin.
    """
    x, y = light.edges
    margin = math.radians(step_pixels * WIDEST_PIXEL_DEG)
    limit = math.cos(min(math.acos(light.min_sun_cosine) + margin, math.pi))
    lit = np.zeros(len(x), np.bool_)
    for scene in range(len(x)):
        for row, column in np.ndindex((y.shape[1] - 1) // step + 1, (x.shape[1] - 1) // step + 1):
            sight = sight_of(light.edges, scene, row * step, column * step)
            if zenith_cosines(sight, sun_of(light, scene))[0] >= limit:
                lit[scene] = True
                break
    return lit


def sun_may_be_low(light: Lighting, step: int, step_pixels: float) -> Array:
    """False for the scenes in which it is surely high enough everywhere."""
    opposite = light._replace(sun=-light.sun, min_sun_cosine=-light.min_sun_cosine)
    return sun_may_reach(opposite, step, step_pixels)


@kernel
def zenith_angles(x_rad: Array, y_rad: Array, time_ms: Array, projection_longitude: Array) -> Array:
    """Of the sun and of the satellite in degrees, over (2, point)."""
    cosines = np.empty((2, len(x_rad)))
    for n in range(len(x_rad)):
        x, y = np.float32(x_rad[n]), np.float32(y_rad[n])
        sight = math.sin(x), math.cos(x), math.sin(y), math.cos(y)
        cosines[:, n] = zenith_cosines(sight, _sun_direction(time_ms[n], projection_longitude[n]))
    return np.degrees(np.arccos(np.minimum(cosines, 1)))
