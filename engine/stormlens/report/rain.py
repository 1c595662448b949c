"""A small picture of rain, with one system's outline."""

import imagecodecs
import numpy as np
from matplotlib.colors import to_rgba_array

from stormlens.kernels.jit import Array
from stormlens.report.pictures import png_url, rim

COLOURS_FROM_MM_H = {
    0.0: "#ffffff",
    0.1: "#cfe3f5",
    0.3: "#8fbfe6",
    1.0: "#3f8fd0",
    2.0: "#1b9e77",
    5.0: "#f0d43a",
    10.0: "#e8851c",
    20.0: "#c21f39",
}
UNSEEN, OUTLINE = "#b8b8b8", "#111111"
LEGEND = {f"{rate:g}": colour for rate, colour in COLOURS_FROM_MM_H.items() if rate} | {
    "no radar": UNSEEN
}
_PALETTE = (
    (to_rgba_array([*COLOURS_FROM_MM_H.values(), UNSEEN, OUTLINE])[:, :3] * 255)
    .round()
    .astype(np.uint8)
)


def rain_colours(rain: Array) -> Array:
    """Over (y, x, 3)."""
    shades = np.searchsorted(list(COLOURS_FROM_MM_H), rain, "right") - 1
    shades[np.isnan(rain)] = -2
    return np.asarray(_PALETTE[shades])


def rain_picture(rain: Array, inside: Array) -> str:
    """As a data URL."""
    colours = rain_colours(rain)
    colours[rim(inside)] = _PALETTE[-1]
    return png_url(imagecodecs.png_encode(colours))
