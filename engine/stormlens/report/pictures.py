"""Small pictures from arrays, with no plotting library."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor

from stormlens.kernels.jit import Array

SIDE = 144
KELVIN_RANGE = (195, 305)
UNSEEN = (70, 40, 70)
SHADES = BLANK = 250  # of a palette, which leaves room for lines and marks
NOT_ASSESSED = np.array((190, 190, 190), np.uint8)


def png_url(content: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(content).decode()}"


def jpeg_bytes(picture: Image.Image) -> bytes:
    picture.save(stream := io.BytesIO(), "JPEG", quality=90, subsampling=0)
    return stream.getvalue()


def jpeg_url(picture: Image.Image) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg_bytes(picture)).decode()}"


def greys(values: Array, black: float, white: float) -> Array:
    """Over (y, x, 3)."""
    shades = np.nan_to_num((values - black) * (255 / (white - black or 1))).clip(0, 255)
    colours = np.stack([shades.astype(np.uint8)] * 3, axis=-1)
    colours[np.isnan(values)] = UNSEEN
    return colours


def rim(inside: Array, beyond: bool = False) -> Array:
    """The pixels of a shape that touch its outside. `beyond` the picture, it may go on."""
    wider = np.full((inside.shape[0] + 2, inside.shape[1] + 2), beyond)
    wider[1:-1, 1:-1] = inside
    across = wider[:, :-2] & wider[:, 1:-1] & wider[:, 2:]
    return np.asarray(inside & ~(across[:-2] & across[1:-1] & across[2:]))


def _palette(stops: Sequence[str]) -> Array:
    """Over (shade, 3), evenly through these colours."""
    colours = np.array([ImageColor.getrgb(stop) for stop in stops])
    places = np.linspace(0, 1, len(stops))
    shades = [np.interp(np.linspace(0, 1, SHADES), places, channel) for channel in colours.T]
    return np.rint(shades).astype(np.uint8).T


def shaded(shares: Array, stops: Sequence[str], more: Sequence[str] = ()) -> Image.Image:
    """`shares` are of the colour scale, from 0 to 1; NaN is grey. `more` colours follow BLANK."""
    numbers = np.nan_to_num(np.rint(shares.clip(0, 1) * (SHADES - 1)), nan=BLANK)
    picture = Image.fromarray(numbers.astype(np.uint8))
    colours = np.vstack([_palette(stops), NOT_ASSESSED, *map(ImageColor.getrgb, more)])
    picture.putpalette(colours.astype(np.uint8).tobytes())
    return picture


def picture_url(picture: Image.Image) -> str:
    picture.save(stream := io.BytesIO(), "PNG", compress_level=1 if picture.mode == "P" else 6)
    return png_url(stream.getvalue())
