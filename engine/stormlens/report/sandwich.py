"""The sandwich picture: cold cloud in colour, over the visible image. It is only for the eye."""

import numpy as np
from PIL import Image

from stormlens.kernels.geometry import FINE
from stormlens.kernels.jit import Array
from stormlens.report.pictures import KELVIN_RANGE, greys, shaded

COLD_K = (200, 240)
COLD_COLOURS = ("#b00020", "#ff7f00", "#ffe600", "#40e0a0", "#30b0ff", "#5060ff")


def sandwich(kelvin: Array, reflectance: Array, sunlit: Array) -> Image.Image:
    """At 0.5 km. Channel 13 stands in for the visible image where that is dark or missing."""
    kelvin, sunlit = (own.repeat(FINE, axis=0).repeat(FINE, axis=1) for own in (kelvin, sunlit))
    picture, visible = greys(kelvin, *KELVIN_RANGE[::-1]), sunlit & np.isfinite(reflectance)
    if visible.any():
        white = max(float(np.quantile(reflectance[visible], 0.999)), 0.05)
        picture[visible] = greys(np.sqrt(reflectance.clip(0)), 0, white**0.5)[visible]
    cold = kelvin <= COLD_K[1]
    shares = (kelvin[cold] - COLD_K[0]) / (COLD_K[1] - COLD_K[0])
    tint = np.asarray(shaded(shares[None], COLD_COLOURS).convert("RGB"))[0] / 255
    picture[cold] = picture[cold] * (0.25 + 0.75 * tint)
    return Image.fromarray(picture)
