"""Each command's work as a user's own script, from the same input to a written output.

`spread` maps a function over a process for each core. A script imports only what it needs, and
forks after that, since it is also timed from a cold start: python -m bench.scripts CALL.pickle
"""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np


def ingest_abi(spread, output, pairs):
    from bench import peer

    spread(peer.ingest, pairs, _numbered(output, pairs))


def features(spread, output, pairs):
    from bench import peer

    spread(peer.write_features, pairs, _numbered(output, pairs))


def detect(spread, output, pairs, shape, classifier, in_memory=False):
    """`in_memory` stands for an archive that costs nothing to read."""
    from bench import peer

    peer.create_output(output, len(pairs), shape)
    function = peer.detect_memory if in_memory else peer.detect_files
    fixed = ([value] * len(pairs) for value in (classifier, 0.5, output))
    spread(function, pairs[:1] * len(pairs) if in_memory else pairs, *fixed, range(len(pairs)))


def read_infrared(spread, output, pairs):
    from bench import peer

    spread(peer.read_infrared, pairs)


def label(spread, output, radar, cells):
    import eccodes  # noqa: F401

    from bench import peer_radar

    spread(peer_radar.label, radar, [cells] * len(radar), _numbered(output, radar))


def ingest_radar(spread, output, pattern):
    from bench import peer_radar

    (peer_radar.grib_to_zarr if "grib" in pattern else peer_radar.netcdf_to_zarr)(pattern, output)


def train(spread, output, table):
    """On features that are handed to it, with two bags where interpret's default is 14."""
    import joblib
    from interpret.glassbox import ExplainableBoostingClassifier

    pixels, pairs = np.load(table), [(0, 1), (0, 2), (1, 2)]
    fitter = ExplainableBoostingClassifier(
        interactions=pairs, smoothing_rounds=500, outer_bags=2, n_jobs=-1
    )
    joblib.dump(fitter.fit(pixels[:, :3], pixels[:, 3]), output)


def verify(spread, output, detections, archive):
    """The counts by scene, the fractions skill score, and one picture."""
    import xarray
    from matplotlib.figure import Figure
    from scores.spatial import fss_2d_binary

    from bench import peer_radar

    counts = peer_radar.count(detections, archive).to_dataframe()
    said, seen = (xarray.open_zarr(store, group="G16-M1") for store in (detections, archive))
    both = (said["detected"] == 1).load(), (seen["convection"] == 1).load()
    score = fss_2d_binary(*both, window_size=(9, 9), spatial_dims=("y", "x"))
    output.mkdir()
    counts.assign(fss=float(score)).to_csv(output / "counts.csv")
    (figure := Figure()).subplots().plot(counts["tp_count"].to_numpy())
    figure.savefig(output / "hits.png")


def catalog(spread, output, store):
    """Each top's place and coldest pixel, with no tracks and no position on the globe."""
    import pandas as pd
    import skimage.measure  # noqa: F401

    tops = spread(partial(_tops, store), _scenes(store))
    pd.concat(map(pd.DataFrame, tops)).to_parquet(output)


def _tops(store, scene):
    from skimage import measure

    labels = measure.label(_array(store, "detected")[scene] == 1)
    names = ("area", "centroid", "intensity_min")
    return measure.regionprops_table(labels, _kelvin(store, scene), names)


def climatology(spread, output, store):
    """By month and hour, on the scenes' own grid, with one map."""
    import xarray
    from matplotlib.figure import Figure

    detected = xarray.open_zarr(store, group="G16-M1")["detected"]
    counts = xarray.Dataset({"tops": detected == 1, "assessed": detected >= 0})
    sums = counts.groupby(["time.month", "time.hour"]).sum().astype("i4").load()
    output.mkdir()
    sums.to_netcdf(output / "counts.nc")
    (figure := Figure()).subplots().imshow(sums["tops"].sum(["month", "hour"]))
    figure.savefig(output / "map.png")


def contrast(spread, output, store):
    from bench import peer_fields  # noqa: F401

    spread(partial(_contrast, store, output), _scenes(store))


def _contrast(store, output, scene):
    from bench import peer_fields

    _save(output / str(scene), peer_fields.contrast(_kelvin(store, scene), 7, (180, 330)))


def segment(spread, output, store):
    import pandas as pd
    from skimage import feature, measure, segmentation  # noqa: F401

    objects = spread(partial(_segment, store, output), _scenes(store))
    pd.concat(map(pd.DataFrame, objects)).to_parquet(output / "objects.parquet")


def _segment(store, output, scene):
    from bench import peer_fields

    labels, table = peer_fields.objects(_kelvin(store, scene), 235, 10)
    _save(output / str(scene), labels)
    return table


def read_store(spread, output, store):
    """zarr checks each chunk's CRC as it reads."""
    spread(partial(_read_scene, store), _scenes(store))


def _read_scene(store, scene):
    for band in ("visible", "infrared"):
        for part in ("counts", "quality"):
            _array(store, f"{band}_{part}")[scene]


def analyze(spread, output, boxes, predictions):
    from bench import peer_seca

    peer_seca.analyze(boxes, predictions)


def smoothgrad(spread, output, folder, side):
    from bench import peer_seca
    from bench.resnet import ResNet
    from tests.support.networks import Stamps

    batch = max(32768 // side**2, 1)
    peer_seca.captum_loop(folder, output, ResNet if side > 32 else Stamps, batch)


def run_network(spread, output, scenes, shape):
    """The floor: the U-Net on tensors in memory."""
    import torch

    from stormlens.nowcast.unet import UNet

    network, rain = UNet(4, 3).eval(), torch.rand(64, 4, *(-(-side // 4) * 4 for side in shape))
    with torch.no_grad():
        for start in range(0, scenes, len(rain)):
            network(rain[: scenes - start])


@cache
def _array(store, name):
    import zarr

    return zarr.open_array(Path(store, "G16-M1", name), mode="r")


def _scenes(store):
    return range(_array(store, "time").shape[0])


@cache
def _calibration(store):
    names = ("infrared_scale", "infrared_offset", "planck_fk1", "planck_fk2", "planck_bc1")
    return np.float32([_array(store, name)[:] for name in (*names, "planck_bc2")]).T


def _kelvin(store, scene):
    scale, offset, fk1, fk2, bc1, bc2 = _calibration(store)[scene]
    radiance = _array(store, "infrared_counts")[scene] * scale + offset
    return (fk2 / np.log(fk1 / radiance + 1) - bc1) / bc2


def _save(path, image):
    import zarr
    from zarr.codecs import BloscCodec

    zarr.create_array(path, data=image, chunks=image.shape, compressors=BloscCodec(cname="lz4"))


def _numbered(output, items):
    return [output / f"{number}.zarr" for number in range(len(items))]


def _one_thread():
    if peer := sys.modules.get("bench.peer"):
        peer.one_thread()


def _forked(function, *columns):
    if len(columns[0]) == 1:
        return list(map(function, *columns))
    with ProcessPoolExecutor(
        os.cpu_count(), multiprocessing.get_context("fork"), _one_thread
    ) as pool:
        return list(pool.map(function, *columns))


if __name__ == "__main__":
    pickle.loads(Path(sys.argv[1]).read_bytes())(_forked)
