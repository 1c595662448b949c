"""Texture, watershed and objects as a capable user would get them from other tools."""

import os
import subprocess

import numpy as np
from scipy import ndimage

ORFEO = "otbcli_HaralickTextureExtraction"


def orfeo(image, value_range, folder):
    """A call that takes the eight simple features at one angle, on one thread."""
    import tifffile

    tifffile.imwrite(source := folder / f"{image.size}.tif", image)
    numbers = {"xrad": 3, "yrad": 3, "xoff": 1, "yoff": 0, "nbbin": 32}
    numbers |= dict(zip(("min", "max"), value_range, strict=True))
    options = [
        word for name, value in numbers.items() for word in (f"-parameters.{name}", str(value))
    ]
    command = [ORFEO, "-in", source, "-texture", "simple", *options, "-out", folder / "orfeo.tif"]
    environment = os.environ | {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1"}
    return lambda: subprocess.run(command, env=environment, check=True, capture_output=True)


def contrast(image, window, value_range, levels=32):
    """In float32, with no care for edges or missing pixels."""
    low, high = value_range
    grey = np.clip(np.floor((image - low) * (levels / (high - low))), 0, levels - 1)
    total, pairs, (height, width) = np.zeros_like(grey), 0, grey.shape
    for down, first, second in (
        (0, grey[:, :-1], grey[:, 1:]),
        (1, grey[:-1], grey[1:]),
        (1, grey[:-1, :-1], grey[1:, 1:]),
        (1, grey[:-1, 1:], grey[1:, :-1]),
    ):
        size = window - down, window - (width - first.shape[1])
        means = ndimage.uniform_filter(np.square(first - second), size)
        total[: height - down, : first.shape[1]] += means * (size[0] * size[1])
        pairs += size[0] * size[1]
    return total / pairs


def by_scikit_image(image, markers, mask):
    from skimage import segmentation

    return segmentation.watershed(image, markers, mask=mask)


def by_simple_itk(image, markers):
    """A call that floods images which are already in ITK's own form. It has no mask."""
    import SimpleITK

    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    pair = [SimpleITK.GetImageFromArray(array) for array in (image, markers.astype(np.uint32))]
    return lambda: SimpleITK.MorphologicalWatershedFromMarkers(*pair, markWatershedLine=False)


def objects(kelvin, below, distance=None, prominence=None):
    from skimage import feature, measure, morphology, segmentation

    smooth = ndimage.gaussian_filter(kelvin, 1)
    cold = smooth <= below
    if prominence:
        peaks = morphology.h_minima(smooth, prominence) * cold
    else:
        peaks = np.zeros(kelvin.shape, bool)
        found = feature.peak_local_max(-smooth, distance, -below, exclude_border=False)
        peaks[tuple(found.T)] = True
    labels = segmentation.watershed(smooth, measure.label(peaks), mask=cold)
    names = ("area", "centroid", "bbox", "intensity_min", "intensity_mean")
    return labels, measure.regionprops_table(labels, kelvin, names)
