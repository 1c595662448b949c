"""Where the ABI's fixed grid meets the Earth (GOES-R Product User Guide, sweep axis x).

Vectors are Earth-centred, in units of the satellite's distance from the centre. Their axes point
to the satellite, to the east and to the north.
"""

import math
from typing import NamedTuple

import numpy as np

from stormlens.kernels.elementary import root
from stormlens.kernels.jit import ONE, Array, Index, Real, kernel, scalar

SATELLITE_HEIGHT_M = 35_786_023.0
EQUATORIAL_RADIUS_M = 6_378_137.0
POLAR_RADIUS_M = 6_356_752.31414
ORBIT_RADIUS_M = SATELLITE_HEIGHT_M + EQUATORIAL_RADIUS_M
EARTH_RADIUS_KM = 6371.0  # where a sphere will do
PIXEL_RAD = 56e-6
FULL_DISK_SIDE = 5424
FINE = 4  # 0.5 km pixels along one side of a 2 km pixel


@scalar
def ellipsoid(height_m: float) -> tuple[float, float]:
    """Squared equatorial radius and squared axis ratio of the surface at this height."""
    equatorial, polar = EQUATORIAL_RADIUS_M + height_m, POLAR_RADIUS_M + height_m
    return (equatorial / ORBIT_RADIUS_M) ** 2, (equatorial / polar) ** 2


GROUND = tuple(np.float32(value) for value in ellipsoid(0.0))


class Sines(NamedTuple):
    """Of scan angles, over (scene, place, 2): the sine and the cosine, in float32.

    Taken once a row and a column, they leave only roots and divisions for each pixel.
    """

    x: Array
    y: Array


def sines(x_rad: Array, y_rad: Array) -> Sines:
    return Sines(_sine_and_cosine(x_rad), _sine_and_cosine(y_rad))


@kernel
def _sine_and_cosine(angles: Array) -> Array:
    result = np.empty((*angles.shape, 2), np.float32)
    for place, angle in np.ndenumerate(angles):
        result[place] = math.sin(angle), math.cos(angle)
    return result


@scalar
def sight_of(grid: Sines, scene: Index, row: Index, column: Index) -> tuple[Real, Real, Real, Real]:
    """sin x, cos x, sin y and cos y."""
    x, y = grid.x[scene, column], grid.y[scene, row]
    return x[0], x[1], y[0], y[1]


@scalar
def surface_point(
    sin_x: Real, cos_x: Real, sin_y: Real, cos_y: Real, radius2: Real, ratio2: Real
) -> tuple[Real, Real, Real]:
    """Where a line of sight first meets the ellipsoid; NaN in space."""
    inward, north = cos_x * cos_y, cos_x * sin_y
    stretch = ONE + (ratio2 - ONE) * north * north
    # Arranged so that no two numbers near 1 are subtracted, which float32 could not afford.
    discriminant = stretch * radius2 - (sin_x * sin_x + ratio2 * north * north)
    distance = (inward - root(discriminant)) / stretch
    return ONE - distance * inward, distance * sin_x, distance * north


@scalar
def _degrees(sight: tuple[float, ...], longitude: float, height_m: float) -> tuple[float, float]:
    radius2, ratio2 = ellipsoid(height_m)
    out, east, north = surface_point(sight[0], sight[1], sight[2], sight[3], radius2, ratio2)
    degrees = longitude + math.degrees(math.atan(east / out))
    return (
        math.degrees(math.atan(ratio2 * north / math.sqrt(out * out + east * east))),
        degrees - 360 * np.floor((degrees + 180) / 360),
    )


@kernel
def latitude_longitude(
    x_rad: Array, y_rad: Array, projection_longitude: float, height_m: float
) -> tuple[Array, Array]:
    """Degrees north and east, over (y, x), of the ground under what is seen at `height_m`."""
    sin_x, cos_x = np.sin(x_rad), np.cos(x_rad)
    latitude = np.empty((y_rad.size, x_rad.size))
    longitude = np.empty_like(latitude)
    for row in range(y_rad.size):
        sin_y, cos_y = math.sin(y_rad[row]), math.cos(y_rad[row])
        for column in range(x_rad.size):
            sight = sin_x[column], cos_x[column], sin_y, cos_y
            latitude[row, column], longitude[row, column] = _degrees(
                sight, projection_longitude, height_m
            )
    return latitude, longitude


@kernel
def degrees_under(
    x_rad: Array, y_rad: Array, projection_longitude: Array, height_m: Array
) -> tuple[Array, Array]:
    """As `latitude_longitude`, for points that each have their own satellite and height."""
    latitude, longitude = np.empty(len(x_rad)), np.empty(len(x_rad))
    for n in range(len(x_rad)):
        sight = math.sin(x_rad[n]), math.cos(x_rad[n]), math.sin(y_rad[n]), math.cos(y_rad[n])
        latitude[n], longitude[n] = _degrees(sight, projection_longitude[n], height_m[n])
    return latitude, longitude


def pixel_of(
    latitude: Real, longitude: Real, place: tuple[Real, ...], height_m: float = 0.0
) -> tuple[Array, Array]:
    """The row and column at which a point is seen, in floats; NaN on the far side of the Earth.

    `place` is the scene's x_origin, y_origin and projection longitude.
    """
    x_origin, y_origin, projection_longitude = place
    radius2, ratio2 = ellipsoid(height_m)
    north, east = np.radians(latitude), np.radians(longitude - projection_longitude)
    across = np.sqrt(radius2 / (1 + np.tan(north) ** 2 / ratio2))
    inward, aside, up = 1 - across * np.cos(east), across * np.sin(east), across * np.tan(north)
    inward = np.where(1 - inward > radius2, inward, np.nan)
    x, y = np.arctan2(aside, np.hypot(inward, up / ratio2)), np.arctan2(up / ratio2, inward)
    return np.rint((y_origin - y) / PIXEL_RAD), np.rint((x - x_origin) / PIXEL_RAD)


@kernel
def pixel_areas(x_rad: Array, y_rad: Array) -> Array:
    """The square km of the 2 km pixel at each point."""
    found, (radius2, ratio2) = np.empty(len(x_rad)), ellipsoid(0.0)
    corners = np.empty((3, 3))
    for point in range(len(x_rad)):
        for corner, (right, down) in enumerate(((-0.5, -0.5), (0.5, -0.5), (-0.5, 0.5))):
            x, y = x_rad[point] + right * PIXEL_RAD, y_rad[point] - down * PIXEL_RAD
            sight = math.sin(x), math.cos(x), math.sin(y), math.cos(y)
            corners[corner] = surface_point(*sight, radius2, ratio2)
        normal = np.cross(corners[1] - corners[0], corners[2] - corners[0])
        found[point] = math.sqrt((normal * normal).sum()) * (ORBIT_RADIUS_M / 1000) ** 2
    return found


def scan_angles(x_origin: Real, y_origin: Real, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Scan angles of (possibly fractional) pixel numbers, from the centre of pixel (0, 0)."""
    return (
        np.add.outer(x_origin, columns * PIXEL_RAD),
        np.subtract.outer(y_origin, rows * PIXEL_RAD),
    )


def on_the_globe(latitude: Array, longitude: Array) -> Array:
    """Unit vectors along the first axis, which have no trouble at a pole or the date line."""
    north, east = np.radians(np.broadcast_arrays(latitude, longitude))
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
