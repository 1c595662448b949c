"""Where the pixels of a radar grid lie. Rows run from north to south, and columns to the east."""

from typing import Literal

import numpy as np
from pydantic import JsonValue

from stormlens.kernels.geometry import EARTH_RADIUS_KM, on_the_globe
from stormlens.kernels.jit import Array, Real
from stormlens.settings import Frozen

MOST_ANCHORS = 17  # along a side
KM_A_UNIT = {"km": 1.0, "m": 1e-3}
SAME_PLACE_PIXELS = 0.25


def anchor_places(side: int) -> Array:
    return np.unique(np.linspace(0, side - 1, MOST_ANCHORS).round().astype(int))


class Plane(Frozen):
    shape: tuple[int, int]
    """Of the source files."""
    y: tuple[float, float]
    """Of the source's first row, and from row to row."""
    x: tuple[float, float]
    units: Literal["km", "m", "degrees", "rotated degrees", "pixels"]
    mapping: dict[str, JsonValue] | None = None
    """The source's CF grid mapping."""
    anchors: tuple[tuple[tuple[float, ...], ...], ...] | None = None
    """Latitudes and longitudes at up to 17 evenly spread rows and columns."""
    corner: tuple[int, int] = (0, 0)
    """The source's row and column at which the archive begins."""

    @property
    def is_located(self) -> bool:
        return self.units == "degrees" or self.anchors is not None

    def coordinates(self, rows: Real, columns: Real) -> tuple[Array, Array]:
        """y and x."""
        top, left = self.corner
        return self.y[0] + (rows + top) * self.y[1], self.x[0] + (columns + left) * self.x[1]

    def degrees(self, rows: Array, columns: Array, crossed: bool = False) -> tuple[Array, Array]:
        """Latitude and longitude of points; if `crossed`, of all rising rows by all columns."""
        if self.anchors is None:
            y, x = self.coordinates(rows[:, None] if crossed else rows, columns)
            known = 1 if self.is_located else np.nan
            north, east = np.broadcast_arrays(y * known, (x * known + 180) % 360 - 180)
            return north, east
        from scipy.interpolate import RectBivariateSpline

        knots = [anchor_places(side) - at for side, at in zip(self.shape, self.corner, strict=True)]
        orders = {name: min(len(k) - 1, 3) for name, k in zip(("kx", "ky"), knots, strict=True)}
        beyond = [edge for k in knots for edge in (k[0] - 1, k[-1] + 1)]
        x, y, z = (
            RectBivariateSpline(*knots, part, beyond, **orders)(rows, columns, grid=crossed)
            for part in on_the_globe(*np.array(self.anchors))
        )
        return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))

    def pixel_km(self, rows: Array, columns: Array) -> Array:
        """Height and width on the ground of the pixels at these points, over (2, point)."""
        if not self.is_located:
            sizes = np.abs([[self.y[1]], [self.x[1]]]) * KM_A_UNIT[self.units]
            return np.asarray(sizes.repeat(len(rows), axis=1))
        spans = [
            on_the_globe(*self.degrees(rows + down, columns + right))
            - on_the_globe(*self.degrees(rows - down, columns - right))
            for down, right in ((0.5, 0), (0, 0.5))
        ]
        return np.asarray(np.linalg.norm(spans, axis=1) * EARTH_RADIUS_KM)

    def pixels_at(self, latitude: Array, longitude: Array) -> Array:
        """Rows and columns over (2, point), by Newton's method. NaN for a point off the grid."""
        wanted, corner = on_the_globe(latitude, longitude).T, np.array(self.corner)[:, None]
        ends = -0.5 - corner, np.array(self.shape)[:, None] - 0.5 - corner
        places = np.mean(ends, axis=0).repeat(len(wanted), axis=1)
        for _ in range(12):
            here, *beside = (
                on_the_globe(*self.degrees(*(places + np.array(step)[:, None]))).T
                for step in ((0, 0), (0.25, 0), (0, 0.25))
            )
            slopes = np.stack([4 * (there - here) for there in beside], axis=-1)
            moves = (np.linalg.pinv(slopes) @ (wanted - here)[..., None])[..., 0].T
            places = (places + moves).clip(*ends)
        near = np.linalg.norm(wanted - here, axis=1) * EARTH_RADIUS_KM < self.usual_km()
        return np.where(near, places, np.nan)

    def usual_km(self) -> float:
        """The side of a pixel in the middle of the source."""
        middle = np.array(self.shape)[:, None] / 2 - np.array(self.corner)[:, None]
        return float(np.sqrt(self.pixel_km(*middle).prod()))

    def difference(self, other: "Plane") -> str:
        """In words that follow "it has"; empty if the two are one grid."""
        if other.shape != self.shape:
            return "{} x {} pixels, not {} x {}".format(*other.shape, *self.shape)
        if other.is_located != self.is_located:
            return f"{'a' if other.is_located else 'no'} position on the globe"
        one, two = (plane.model_copy(update={"corner": (0, 0)}) for plane in (self, other))
        if one == two:
            return ""
        apart_km = np.linalg.norm(one._corners_km() - two._corners_km(), axis=0).max()
        same = apart_km < SAME_PLACE_PIXELS * self.usual_km()
        return "" if same else f"pixels that lie up to {apart_km:,.1f} km from the others'"

    def _corners_km(self) -> Array:
        rows, columns = np.array([[0, 0, 1, 1], [0, 1, 0, 1]]) * (np.array(self.shape)[:, None] - 1)
        if self.is_located:
            return on_the_globe(*self.degrees(rows, columns)) * EARTH_RADIUS_KM
        return np.multiply(self.coordinates(rows, columns), KM_A_UNIT[self.units])
