"""How high the sun and the satellite stand over each pixel."""

import math

import numpy as np

from stormlens.kernels.geometry import ellipsoid, surface_point
from stormlens.kernels.jit import ONE, QUARTER, Array, Real, kernel, scalar

IN_VIEW, LOW_SUN, LIMB, OUTSIDE_BOX = np.arange(4, dtype=np.uint8)
MAX_SATELLITE_ZENITH_DEG = 70.0
MIN_SATELLITE_COSINE = np.float32(math.cos(math.radians(MAX_SATELLITE_ZENITH_DEG)))
J2000_MS = 946_728_000_000


@scalar
def sun_direction(time_ms: int, projection_longitude: float) -> tuple[Real, Real, Real]:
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
def zenith_cosines(
    sin_x: Real, cos_x: Real, sin_y: Real, cos_y: Real, sun: tuple[Real, Real, Real]
) -> tuple[Real, Real]:
    """Cosines of the sun's and the satellite's zenith angles."""
    radius2, ratio2 = ellipsoid(0.0)
    out, east, north = surface_point(
        sin_x, cos_x, sin_y, cos_y, np.float32(radius2), np.float32(ratio2)
    )
    north *= np.float32(ratio2)  # from the position to the local vertical
    norm = ONE / np.sqrt(out * out + east * east + north * north)
    return (
        (out * sun[0] + east * sun[1] + north * sun[2]) * norm,
        (out * cos_x * cos_y - east * sin_x - north * cos_x * sin_y) * norm,
    )


@scalar
def view_code(sun_cosine: Real, satellite_cosine: Real, min_sun_cosine: Real) -> Real:
    code = IN_VIEW if sun_cosine >= min_sun_cosine else LOW_SUN
    return code if satellite_cosine >= MIN_SATELLITE_COSINE else LIMB


@scalar
def _centre(corners: Array, column: int) -> Real:
    left = corners[0, column] + corners[1, column]
    return (left + (corners[0, column + 1] + corners[1, column + 1])) * QUARTER


@kernel
def illuminate(
    x_edges: Array,
    y_edges: Array,
    time_ms: Array,
    projection_longitude: Array,
    min_sun_cosine: float,
) -> tuple[Array, Array]:
    """The sun's secant at every pixel corner, and a view code for every pixel.

    The edges are scan angles over (scene, edge). Sines are taken once a row and a column, which
    leaves only square roots and divisions in the vectorised inner loop.
    """
    scenes, height, width = time_ms.size, y_edges.shape[1] - 1, x_edges.shape[1] - 1
    secant = np.empty((scenes, height + 1, width + 1), np.float32)
    view = np.empty((scenes, height, width), np.uint8)
    solar, orbital = np.empty((2, width + 1), np.float32), np.empty((2, width + 1), np.float32)
    limit = np.float32(min_sun_cosine)
    for scene in range(scenes):
        sun = sun_direction(time_ms[scene], projection_longitude[scene])
        sin_x = np.sin(x_edges[scene]).astype(np.float32)
        cos_x = np.cos(x_edges[scene]).astype(np.float32)
        for edge in range(height + 1):
            sin_y = np.float32(math.sin(y_edges[scene, edge]))
            cos_y = np.float32(math.cos(y_edges[scene, edge]))
            solar_row, orbital_row = solar[edge % 2], orbital[edge % 2]
            for column in range(width + 1):
                solar_row[column], orbital_row[column] = zenith_cosines(
                    sin_x[column], cos_x[column], sin_y, cos_y, sun
                )
            secant_row = secant[scene, edge]
            for column in range(width + 1):
                secant_row[column] = ONE / solar_row[column]
            if edge:
                codes = view[scene, edge - 1]
                for column in range(width):
                    codes[column] = view_code(
                        _centre(solar, column), _centre(orbital, column), limit
                    )
    return secant, view
