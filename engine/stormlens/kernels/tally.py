"""A detector's pixels, counted over (scene, outcome, label).

An outcome is NO, YES, or the view code of a pixel that was not assessed: one that was in view
lacked data. A label is 0, 1 or UNLABELLED.
"""

import numpy as np

from stormlens.kernels.illumination import IN_VIEW, OUTSIDE_BOX
from stormlens.kernels.jit import Array, Real, also_on_gpu, kernel, scalar

NO, YES = int(OUTSIDE_BOX) + 1, int(OUTSIDE_BOX) + 2
UNLABELLED = 2
OUTCOMES, LABELS = YES + 1, UNLABELLED + 1
PLACES = OUTCOMES * LABELS
NOT_KNOWN = np.int8(-1)
STRIP = 4096


def absent(dtype: type) -> Array:
    """Pixels of no scene. A GPU kernel cannot be given None."""
    return np.empty((0, 0, 0), dtype)


@scalar
def tally_place(detected: Real, code: Real, label: Real) -> Real:
    outcome = np.uint8(code if detected < 0 else np.uint8(NO + (detected > 0)))
    return np.uint8(outcome * LABELS + np.uint8(UNLABELLED if label < 0 else label > 0))


@also_on_gpu
def tally(detected: Array, codes: Array, labels: Array) -> Array:
    """Detections and labels are 1, 0 or -1. Codes and labels may be absent."""
    flat = (np.ravel(pixels) for pixels in (detected, codes, labels))
    return _tally(len(detected), *flat).reshape(-1, OUTCOMES, LABELS)


@kernel
def _tally(scenes: int, detected: Array, codes: Array, labels: Array) -> Array:
    """A histogram cannot vectorise, but a strip holds few kinds of pixel, and counting one can."""
    totals, size = np.zeros((scenes, PLACES), np.int64), detected.size // scenes
    in_view, unlabelled = np.full(STRIP, IN_VIEW), np.full(STRIP, NOT_KNOWN)
    places = np.empty(STRIP, np.uint8)
    for scene in range(scenes):
        end = (scene + 1) * size
        for start in range(scene * size, end, STRIP):
            said = detected[start : min(start + STRIP, end)]
            view = codes[start:] if codes.size else in_view
            seen = labels[start:] if labels.size else unlabelled
            kinds = np.uint32(0)
            for pixel in range(said.size):
                places[pixel] = tally_place(said[pixel], view[pixel], seen[pixel])
            for pixel in range(said.size):
                kinds = np.uint32(kinds | np.uint32(1 << (places[pixel] & 31)))
            for place in range(PLACES):
                count = np.uint16(0)
                for pixel in range(said.size if kinds >> place & 1 else 0):
                    count = np.uint16(count + (places[pixel] == np.uint8(place)))
                totals[scene, place] += count
    return totals
