"""The jobs' kernels on CuPy arrays. They are queued on the current stream, and not waited for."""

import cupy
import numpy as np

from stormlens.kernels import ebm
from stormlens.kernels.calibration import KelvinTables
from stormlens.kernels.features import FEATURES
from stormlens.kernels.geometry import sight_of
from stormlens.kernels.gpu.features import view_between
from stormlens.kernels.gpu.jit import gpu_kernel, launch_over, own_pixel, round_like_the_cpu
from stormlens.kernels.gpu.sweep import Results, sweep
from stormlens.kernels.gpu.tally import blank_tally
from stormlens.kernels.illumination import LIMB, Lighting, sun_of, zenith_cosines
from stormlens.kernels.jit import NAN, Array, map_arrays
from stormlens.kernels.overshoot import Detections, Features, Scan

NO_MODEL = ebm.build_tables(len(FEATURES), 0, [])


def no_model() -> ebm.Tables:
    """For a kernel that will not ask it."""
    tables: ebm.Tables = map_arrays(lambda table: cupy.empty(table.shape, table.dtype), NO_MODEL)
    return tables


def find_features(scan: Scan) -> Features:
    results = _results(scan, features=True)
    sweep(scan, no_model(), 0, results)
    return Features(
        results.tally, tuple(values.reshape(scan.tile_shape) for values in results.features)
    )


def detect_by_model(scan: Scan, model: ebm.Tables, highest_no: int) -> Detections:
    tally, _, detected, steps = results = _results(scan, features=False)
    sweep(scan, model, highest_no, results)
    return Detections(tally, detected.reshape(scan.tile_shape), steps.reshape(scan.tile_shape))


def _results(scan: Scan, features: bool) -> Results:
    scenes, height, width = scan.tile_shape
    pixels = scenes * height * width
    return Results(
        blank_tally(scenes),
        cupy.empty((len(FEATURES), pixels if features else 0), np.float32),
        *(cupy.empty(0 if features else pixels, dtype) for dtype in (np.int8, np.uint16)),
    )


def viewed_temperature(scan: Scan, hide_limb: bool = True) -> tuple[Array, Array]:
    kelvin, codes = (cupy.empty(scan.infrared.shape, dtype) for dtype in (np.float32, np.uint8))
    launch_over(_view_temperature, scan.infrared, scan.tables, scan.light, hide_limb, kelvin, codes)
    return kelvin, codes


@gpu_kernel
def _view_temperature(
    counts: Array,
    tables: KelvinTables,
    light: Lighting,
    hide_limb: bool,
    kelvin: Array,
    codes: Array,
) -> None:
    round_like_the_cpu()
    here = scene, row, column = own_pixel()
    if column < counts.shape[2]:
        sun = sun_of(light, scene)
        a = zenith_cosines(sight_of(light.edges, scene, row, column), sun)
        b = zenith_cosines(sight_of(light.edges, scene, row + 1, column), sun)
        c = zenith_cosines(sight_of(light.edges, scene, row, column + 1), sun)
        d = zenith_cosines(sight_of(light.edges, scene, row + 1, column + 1), sun)
        code = codes[here] = view_between((a, c), (b, d), light.min_sun_cosine)
        measured = tables.kelvin[tables.of_scene[scene], counts[here]]
        kelvin[here] = NAN if hide_limb and code == LIMB else measured
