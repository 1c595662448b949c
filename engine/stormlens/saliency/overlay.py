"""What annotators see: the salient areas in their true colours, outlined, and the rest dimmed."""

import numpy as np
from PIL import Image, ImageFilter

from stormlens.kernels.jit import Array
from stormlens.report.pictures import jpeg_bytes, rim

BRIGHTEST, SALIENT_SHARE = 0.995, 0.1  # of the pixels
BLUR_OF_SIDE, DIMMED, OUTLINE = 0.012, 0.4, (255, 214, 0)
MOST_SAMPLED = 1 << 14


def overlay(picture: Image.Image, saliency: Array, is_noisy: bool) -> bytes:
    """Gradients are speckled, so they are blurred first. Only positive saliency counts."""
    values = np.fmax(saliency, 0)
    sample = values.ravel()[:: values.size // MOST_SAMPLED | 1]
    top = np.sort(sample)[int(BRIGHTEST * len(sample))] or values.max() or 1
    levels = Image.fromarray((np.fmin(values * (255 / top), 255)).astype(np.uint8))
    if is_noisy:
        levels = levels.filter(ImageFilter.GaussianBlur(BLUR_OF_SIDE * max(levels.size)))
    counts = np.cumsum(levels.histogram())
    least = min(np.searchsorted(counts, (1 - SALIENT_SHARE) * counts[-1]), 254)
    salient = np.asarray(levels.resize(picture.size, Image.Resampling.BILINEAR)) > least
    shown = Image.blend(Image.new("RGB", picture.size), picture, DIMMED)
    shown.paste(picture, mask=Image.fromarray(salient))
    shown.paste(OUTLINE, mask=Image.fromarray(rim(~salient, beyond=True)))
    return jpeg_bytes(shown)
