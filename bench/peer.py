"""What a capable user would write without stormlens.

As a script: python -m bench.peer C02.nc C13.nc CLASSIFIER.joblib OUT.zarr
"""

import sys
import warnings
from functools import cache

import cv2
import dask
import joblib
import numpy as np
import xarray
import zarr
from pyorbital.astronomy import cos_zen
from satpy import Scene

LOW, HIGH = -0.0014044149232572435, 2.3596193272540766
LOG_CONTRAST = 7.052267824115893
_lonlats = {}
load_classifier = cache(joblib.load)


def one_thread():
    """Scenes run side by side, one a core."""
    dask.config.set(scheduler="synchronous")
    cv2.setNumThreads(1)
    zarr.config.set({"threading.max_workers": 1})
    warnings.simplefilter("ignore")


def load(paths):
    scene = Scene([str(path) for path in paths], reader="abi_l1b")
    scene.load(["C02", "C13"])
    return scene


def read(paths):
    scene = load(paths)
    visible, kelvin = dask.compute(scene["C02"].data / 100, scene["C13"].data)
    return visible, kelvin, scene["C02"].attrs["area"], scene.start_time


def grey_values(reflectance, area, time):
    if area not in _lonlats:
        _lonlats[area] = area.get_lonlats(dtype=np.float32)
    cosine = cos_zen(time, *_lonlats[area]).astype(np.float32, copy=False)
    return 255 * np.clip((reflectance / cosine - LOW) / (HIGH - LOW), 0, 1), cosine


def closed_form_contrast(grey):
    height, width = grey.shape[0] // 4, grey.shape[1] // 4
    tiles = grey.astype(np.uint8).reshape(height, 4, width, 4).transpose(1, 3, 0, 2)
    tiles = np.ascontiguousarray(tiles, dtype=np.float32)
    total = np.zeros((height, width), np.float32)
    for a, b in (
        (tiles[:, 1:], tiles[:, :-1]),
        (tiles[1:], tiles[:-1]),
        (tiles[1:, 1:], tiles[:-1, :-1]),
        (tiles[1:, :-1], tiles[:-1, 1:]),
    ):
        difference = a - b
        total += np.einsum("ijyx,ijyx->yx", difference, difference)
    return total / 42


def features(reflectance, kelvin, area, time):
    grey, cosine = grey_values(reflectance, area, time)
    brightness = cv2.blur(grey, (9, 9), borderType=cv2.BORDER_REFLECT_101)[::4, ::4]
    contrast = np.minimum(np.log1p(closed_form_contrast(grey)) / LOG_CONTRAST, 1)
    return np.stack([brightness, contrast * (kelvin <= 250), kelvin], axis=-1), cosine[2::4, 2::4]


def create_output(path, scenes, shape=(500, 500)):
    group = zarr.open_group(path, mode="w")
    for name, dtype in (("probability", "float32"), ("detected", "int8")):
        group.create_array(name, shape=(scenes, *shape), chunks=(1, *shape), dtype=dtype)


def detect(loaded, classifier, threshold, output, number, max_zenith=65):
    table, cosine = features(*loaded)
    probability = load_classifier(classifier).predict_proba(table.reshape(-1, 3))[:, 1]
    probability = probability.reshape(cosine.shape).astype(np.float32)
    probability[cosine < np.cos(np.radians(max_zenith))] = np.nan
    group = zarr.open_group(output)
    group["probability"][number] = probability
    group["detected"][number] = np.where(np.isnan(probability), -1, probability > threshold)


def detect_files(paths, *arguments):
    detect(read(paths), *arguments)


@cache
def _in_memory(paths):
    return read(paths)


def detect_memory(paths, *arguments):
    """Each process reads its scene once, before the clock starts."""
    detect(_in_memory(paths), *arguments)


def ingest(paths, output):
    scene = load(paths)
    visible = scene["C02"].rename(y="y_fine", x="x_fine")
    bands = {"reflectance": visible, "temperature": scene["C13"]}
    plain = {name: (band.dims, band.data) for name, band in bands.items()}
    xarray.Dataset(plain).to_zarr(output, mode="w", consolidated=False)


def read_infrared(paths):
    """The least that any infrared method on satpy must do."""
    scene = Scene([str(paths[-1])], reader="abi_l1b")
    scene.load(["C13"])
    return scene["C13"].values.min()


def write_features(paths, output):
    zarr.save_array(output, features(*read(paths))[0], mode="w")


if __name__ == "__main__":
    visible_file, infrared_file, classifier_file, store = sys.argv[1:]
    create_output(store, 1)
    detect_files((visible_file, infrared_file), classifier_file, 0.5, store, 0, 80)
