import skimage.morphology
from cupy import _at_once


def reconstruction(seed, mask, method="dilation", footprint=None):
    return _at_once(skimage.morphology.reconstruction, seed, mask, method, footprint)
