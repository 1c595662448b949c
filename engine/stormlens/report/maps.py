"""Maps of a latitude-longitude grid, drawn with no plotting library and no download.

outlines.npz has Natural Earth's coasts, large lakes and borders (public domain) where GOES can see
them: longitude and latitude in hundredths of a degree, and where each line starts.
"""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from stormlens.kernels.jit import Array
from stormlens.report.pictures import BLANK, picture_url, shaded

GRATICULE, BORDER, COAST, NOTICE = range(BLANK + 1, BLANK + 5)
LINE_COLOURS = ("#9aa3ad", "#66707a", "#10161c", "#a33a00")
LEAST_SPAN_DEG = 12  # so that a small grid still shows some border


@cache
def _outlines() -> dict[str, Array]:
    with np.load(Path(__file__).with_name("outlines.npz")) as file:
        return dict(file)


class Atlas:
    """Several fields on one grid. Its lines are drawn once."""

    def __init__(self, south_north: Array, west_east: Array, side: int, synthetic: bool) -> None:
        """The arrays are the edges of the cells, rising."""
        west_east = west_east - 360 * (west_east[0] >= 90)
        (self._south, self._north), (self._west, self._east) = map(_span, (south_north, west_east))
        wide = (self._east - self._west) * math.cos(math.radians(np.mean(south_north)))
        scale = side / max(wide, self._north - self._south)
        self._size = max(round(wide * scale), 1), max(round((self._north - self._south) * scale), 1)
        # Each pixel's cell, in a field that has a blank one added on every side.
        across, down = self._size
        self._rows = np.searchsorted(south_north, np.linspace(self._north, self._south, down))
        self._columns = np.searchsorted(west_east, np.linspace(self._west, self._east, across))
        self._lines = self._draw_lines(side > 500, synthetic)
        self._has_line = Image.fromarray(np.asarray(self._lines) > 0)

    def picture(self, shares: Array, stops: Sequence[str]) -> str:
        """`shares` are of the colour scale, from 0 to 1; NaN where a cell was not assessed."""
        pixels = np.pad(shares, 1, constant_values=np.nan)[self._rows].take(self._columns, axis=1)
        picture = shaded(pixels, stops, LINE_COLOURS)
        picture.paste(self._lines, mask=self._has_line)
        return picture_url(picture)

    def _place(self, east: Array | float, north: Array | float) -> Array:
        across = (east - self._west) / (self._east - self._west) * (self._size[0] - 1)
        down = (self._north - north) / (self._north - self._south) * (self._size[1] - 1)
        return np.stack([across, down], axis=-1)

    def _draw_lines(self, is_large: bool, synthetic: bool) -> Image.Image:
        # Text in a palette picture has no smooth edges, which would be other colours' numbers.
        pen = ImageDraw.Draw(picture := Image.new("P", self._size))
        pen.font = ImageFont.load_default(17 if is_large else 12)
        if is_large:
            self._draw_graticule(pen)
        outlines = _outlines()
        for name, colour in (("borders", BORDER), ("coasts", COAST)):
            points, starts = self._place(*(outlines[name].T / 100)), outlines[f"{name}_starts"]
            lowest, highest = (end.reduceat(points, starts) for end in (np.minimum, np.maximum))
            near = (highest >= 0) & (lowest <= self._size)
            ends = np.append(starts[1:], len(points))
            for line in np.flatnonzero(near.all(axis=1)):
                pen.line(points[starts[line] : ends[line]].ravel().tolist(), colour)
        if synthetic:
            pen.text((self._size[0] - 4, 3), "synthetic data", NOTICE, anchor="ra")
        return picture

    def _draw_graticule(self, pen: ImageDraw.ImageDraw) -> None:
        for north in _round_degrees(self._south, self._north):
            y = self._place(self._west, north)[1]
            pen.line((0, y, self._size[0], y), GRATICULE)
            pen.text((3, y - 1), f"{abs(north)}°{'NS'[north < 0]}", COAST, anchor="ld")
        for east in _round_degrees(self._west, self._east):
            x, degrees = self._place(east, self._north)[0], (east + 180) % 360 - 180
            pen.line((x, 0, x, self._size[1]), GRATICULE)
            name = f"{abs(degrees)}°{'EW'[degrees < 0]}"
            pen.text((x + 3, self._size[1] - 1), name, COAST, anchor="ld")


def _round_degrees(low: float, high: float) -> range:
    step = next(step for step in (2, 5, 10, 20, 30, 60) if (high - low) / step <= 7)
    return range(math.ceil(low / step) * step, math.ceil(high), step)


def _span(edges: Array) -> tuple[float, float]:
    margin = max((LEAST_SPAN_DEG - (edges[-1] - edges[0])) / 2, 0.03 * (edges[-1] - edges[0]))
    return float(edges[0] - margin), float(edges[-1] + margin)
