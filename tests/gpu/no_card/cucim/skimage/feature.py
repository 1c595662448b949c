import skimage.feature
from cupy import _at_once


def peak_local_max(image, *, threshold_abs=None, exclude_border=True, footprint=None):
    options = {"threshold_abs": threshold_abs, "exclude_border": exclude_border}
    return _at_once(skimage.feature.peak_local_max, image, footprint=footprint, **options)
