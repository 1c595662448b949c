import skimage.measure
from cupy import _at_once


def label(label_image, *, return_num=False, connectivity=None):
    return _at_once(skimage.measure.label, label_image, None, return_num, connectivity)


def regionprops_table(label_image, intensity_image=None, properties=()):
    table = _at_once(skimage.measure.regionprops_table, label_image, intensity_image, properties)
    return table | {"intensity_mean": table["intensity_mean"].astype("float32")}  # as cuCIM's is
