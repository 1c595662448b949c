"""Scenes of other sizes against mesoscale ones: the real pair's counts, cropped or repeated."""

import shutil
from datetime import UTC, datetime, timedelta
from functools import partial

import h5py
import numpy as np
import xarray

import stormlens
from bench import inputs
from bench.timing import Limit, in_turns, peak_mib, require
from stormlens.archive.window import Window
from stormlens.kernels.geometry import FINE, FULL_DISK_SIDE, latitude_longitude
from tests.support.noaa_files import write_abi
from tests.support.real import real_file, retimed_copy

NOAA_CHUNK_SIDE = 226
DISK_EDGE_RAD = 0.151844


def layouts():
    """Shape, place and local noon of each kind. CONUS lies where the real CONUS file does."""
    with xarray.open_dataset(real_file("abi/other", "*RadC*")) as conus:
        origin, shape = (float(conus["x"][0]), float(conus["y"][0])), conus["Rad"].shape
        longitude = conus["goes_imager_projection"].longitude_of_projection_origin
    in_conus = {"origin": origin, "longitude": longitude, "sector": "C"}
    disk = {"origin": (-DISK_EDGE_RAD, DISK_EDGE_RAD), "longitude": -75.0, "sector": "F"}
    return {
        "mesoscale": ((500, 500), {}, 18),
        "64 x 64": ((64, 64), {}, 18),
        "256 x 256": ((256, 256), {}, 18),
        "CONUS": (shape, in_conus, 21),
        "full disk": ((FULL_DISK_SIDE,) * 2, disk, 17),
    }


def write_scenes(folder, shape, place, hour, count):
    start = datetime(2019, 7, 28, hour, tzinfo=UTC)
    for channel, zoom, source in zip((2, 13), (FINE, 1), inputs.real_pair(), strict=True):
        with h5py.File(source) as file:
            image = file["Rad"]
            real, level, shuffle = image[...], image.compression_opts, image.shuffle
        rows, columns = (np.arange(side * zoom) % len(real) for side in shape)
        counts = real[rows][:, columns]
        if place:
            angles = Window.whole(shape).angles(*place["origin"])
            space = np.isnan(latitude_longitude(*angles, place["longitude"], 0.0)[0])
            counts[space.repeat(zoom, 0).repeat(zoom, 1)] = 4095
        chunks = np.minimum(counts.shape, NOAA_CHUNK_SIDE)
        storage = {"chunksizes": chunks, "complevel": level, "shuffle": shuffle}
        first = write_abi(folder, channel, counts, start, **place, **storage)
        for number in range(1, count):
            retimed_copy(first, folder, start + timedelta(milliseconds=500 * number))


def measure(work, model, pixels, rounds):
    """Each kind gets about so many pixels, and at least four scenes."""
    kinds, sizes = layouts(), {}
    for name, (shape, place, hour) in kinds.items():
        count = min(max(pixels // (shape[0] * shape[1]), 4), 6000)
        write_scenes(work / name / "files", shape, place, hour, count)
        stormlens.ingest_abi(work / name / "files", work / name / "archive")
        sizes[name] = count * shape[0] * shape[1]
    for source in ("archive", "files"):

        def detect(name, _, source=source):
            stormlens.ot_detect(work / name / source, work / "out", model)

        sides = {name: partial(detect, name) for name in kinds}
        took = in_turns(sides, rounds, partial(shutil.rmtree, work / "out", ignore_errors=True))
        for name in list(kinds)[1:]:
            share = sizes[name] / took[name] / (sizes["mesoscale"] / took["mesoscale"])
            least = 0.7 if kinds[name][1] else 0.5
            yield Limit(f"{name} from {source} / mesoscale, pixel rate", share, "x", least=least)
    for name in ("CONUS", "full disk"):
        require_seamless(work / name, model)
        for source in ("archive", "files"):
            detect = "ot", "detect", work / name / source, "--model", model
            peak = peak_mib(*detect, "-o", work / name / f"peak-{source}")
            yield Limit(f"{name} from {source}, peak of all threads", peak, "MiB", most=2048)
        shutil.rmtree(work / name)


def require_seamless(folder, model):
    """Against the first scene as one single tile."""
    first = stormlens.open(folder / "archive")["time"].values[0] + np.timedelta64(1, "ms")
    scenes = []
    for source, tile_size in (("archive", FULL_DISK_SIDE), ("archive", 2048), ("files", 2048)):
        tops, chosen = folder / f"{source}-{tile_size}", {"end": str(first)[:23]}
        stormlens.ot_detect(folder / source, tops, model, tile_size=tile_size, **chosen)
        scenes.append(stormlens.open(tops)["probability"].values)
    require(np.isfinite(scenes[0]).mean() > 0.5, "under half of a large scene was assessed")
    for scene in scenes[1:]:
        require(np.array_equal(scene, scenes[0], equal_nan=True), "tiles show their seams")
