"""Image files, upright and with their full depth."""

import io
import math
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from stormlens.errors import FileFormatError, UsageError
from stormlens.kernels.jit import Array
from stormlens.readers.sources import Sources, find_local

Images = dict[str, str]  # each file by its id
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
LARGEST_FILE_BYTES, MOST_PIXELS, LONGEST_SIDE = 1 << 30, 80_000_000, 65_500
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def find_images(sources: Sources) -> Images:
    """An id is the file's path below the folder that was named."""
    found: Images = {}
    for image, file in find_local(sources, SUFFIXES):
        if found.setdefault(image, file) != file:
            raise UsageError(
                f"{found[image]} and {file} would both be {image}. Name a folder above both."
            )
        if not image.isprintable() or image != image.strip():
            raise UsageError(f"The name of {file!a} cannot stand in a table. Rename the file.")
    return found


def read_image(file: str) -> bytes:
    try:
        if Path(file).stat().st_size > LARGEST_FILE_BYTES:
            raise FileFormatError(f"is larger than {LARGEST_FILE_BYTES >> 20:,} MiB.")
        return Path(file).read_bytes()
    except OSError as error:
        raise FileFormatError(f"cannot be read: {error.strerror}.") from None


def decode_image(content: bytes) -> Image.Image:
    """As RGB; or, if it is deeper than 8 bits, as grey floats from 0 to 1."""
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        if math.prod(image.size) > MOST_PIXELS or max(image.size) > LONGEST_SIDE:
            raise FileFormatError(
                f"has more than {MOST_PIXELS:,} pixels, or {LONGEST_SIDE:,} a side."
            )
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] in "IF":
            deepest = 1 if image.mode == "F" else 65_535
            return Image.fromarray(np.asarray(image, np.float32) / deepest)
        return image if image.mode == "RGB" else image.convert("RGBA").convert("RGB")
    except UNREADABLE:
        raise FileFormatError("is cut short or damaged, or is not an image.") from None


def size_of(file: str) -> tuple[float, float]:
    """Width and height when upright, from the header; NaN if it cannot be read."""
    try:
        with Image.open(file, formats=FORMATS) as image:
            is_turned = image.format != "TIFF" and image.getexif().get(
                ExifTags.Base.Orientation
            ) in (5, 6, 7, 8)
            return image.size[::-1] if is_turned else image.size
    except UNREADABLE:
        return math.nan, math.nan


def channels_of(image: Image.Image, shape: tuple[int, int], grey: bool) -> Array:
    """Over (channel, y, x), from 0 to 1."""
    own = image.convert("L") if grey and image.mode == "RGB" else image
    values = np.atleast_3d(
        np.asarray(own.resize(shape[::-1], Image.Resampling.BILINEAR), np.float32)
    )
    scaled = values.transpose(2, 0, 1) / np.float32(1 if image.mode == "F" else 255)
    return np.broadcast_to(scaled, (1 if grey else 3, *shape))


def picture_of(content: bytes) -> Image.Image:
    """For the eye. A deep image is stretched over its own range."""
    if (image := decode_image(content)).mode == "RGB":
        return image
    values = np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    return Image.fromarray((values - values.min()) * (255 / (np.ptp(values) or 1))).convert("RGB")
