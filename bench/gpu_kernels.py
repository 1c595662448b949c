"""The GPU's kernels on scenes that are already on the card. It needs only CuPy and numba-cuda."""

import statistics
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np

from bench import peer_cupy
from bench.timing import Row
from stormlens.kernels import cells, ebm
from stormlens.kernels.flood import flood
from stormlens.kernels.jit import map_arrays
from stormlens.kernels.overshoot import detect_by_model, detect_by_texture, find_features
from stormlens.kernels.parts import detect_by_parts, find_extended_features
from stormlens.kernels.texture import texture_of
from stormlens.runtime import staging
from tests.support import scans
from tests.support.fields import cell_rule, texture_plan

HIGHEST_NO = ebm.threshold_step(0.5)
PEER_BATCHES = (2, 8, 32)


def card_seconds(function, repeats):
    """The median, by events on the card, after a warm-up. Calls queue up behind each other."""
    function()
    events = [cupy.cuda.Event() for _ in range(repeats + 1)]
    function()
    for event in events:
        event.record()
        function()
    cupy.cuda.get_current_stream().synchronize()
    return statistics.median(map(cupy.cuda.get_elapsed_time, events, events[1:])) / 1000


def stacked(sample, scenes):
    """Distinct scenes on the card, from one: its counts, shifted."""
    shape = (scenes, *sample.infrared.shape[1:])
    scan = map_arrays(cupy.asarray, scans.blank_scan(shape, sample))
    shifts = np.random.default_rng(0).integers(0, 500, (scenes, 2)).tolist()

    def shifted(counts, zoom):
        counts = cupy.asarray(counts[0])
        return cupy.stack([cupy.roll(counts, (y * zoom, x * zoom), (0, 1)) for y, x in shifts])

    return scan._replace(infrared=shifted(sample.infrared, 1), visible=shifted(sample.visible, 4))


def fields(sample, scenes, repeats):
    """On the scene's infrared counts, with a marker at each of their smoothed minima."""
    counts = sample.infrared[0].astype(np.float32)
    rule = cell_rule(sigma=2, limit=1e9)
    smooth, shape = cells.depth_of(counts, rule), counts.shape
    markers, limits = (
        cells.lowest_apart(smooth, 5)[0],
        (float(counts.min()), float(counts.max()) + 1),
    )
    contrast = texture_plan()._replace(features=np.array([0]), sums=3)
    for work, function, arrays in (
        (
            "nine features",
            lambda a: texture_of(a, limits, texture_plan(), (-3, -3), shape),
            [counts],
        ),
        ("contrast", lambda a: texture_of(a, limits, contrast, (-3, -3), shape), [counts]),
        ("watershed", lambda a, b: flood(a, b, a[:0, :0, :0].astype(bool), 1), [smooth, markers]),
    ):
        on_card = [cupy.asarray(np.stack([array] * scenes)) for array in arrays]
        expected, found = function(*(array[None] for array in arrays)), function(*on_card).get()
        np.testing.assert_array_equal(found[..., -1:, :, :], expected, work)
        took = card_seconds(lambda f=function, a=on_card: f(*a), repeats)
        yield Row(f"{work} / aim on an H100", scenes * counts.size / 1e6 / took, 1000, "Mpixel/s")


def speed(sample, scenes, repeats):
    scan, model = stacked(sample, scenes), map_arrays(cupy.asarray, scans.synthetic_tables())
    _, detected, steps = detect_by_model(scan, model, HIGHEST_NO)
    if float((detected >= 0).mean()) < 0.99:
        raise AssertionError("under 99% of the pixels were assessed")
    fused = scenes / card_seconds(lambda: detect_by_model(scan, model, HIGHEST_NO), repeats)
    yield Row(
        "fused features and model / CuPy arrays",
        fused,
        _peer_rate(sample, scenes, model, repeats),
        "scenes/s",
        must=5,
    )
    moved = sum(array.nbytes for array in (scan.infrared, scan.visible, detected, steps)) / scenes
    copy = cupy.empty_like(scan.visible)
    took = card_seconds(lambda: copy.data.copy_from_async(scan.visible.data, copy.nbytes), repeats)
    yield Row(
        "its bytes read and written / a copy's",
        fused * moved / 1e9,
        2 * copy.nbytes / took / 1e9,
        "GB/s",
        must=0.2,
        aim="0.5x",
    )
    texture = map_arrays(cupy.asarray, scans.by_texture(scan.infrared.shape))
    parts = map_arrays(cupy.asarray, scans.synthetic_parts())
    for work, function in (
        ("features alone", lambda: find_features(scan)),
        ("infrared-window tops", lambda: detect_by_texture(scan, *texture)),
        ("extended features and model", lambda: detect_by_parts(scan, *parts)),
    ):
        yield Row(work, scenes / card_seconds(function, repeats), None, "scenes/s")


def _peer_rate(sample, most_scenes, model, repeats):
    """At the batch size that suits it best."""
    terms, rates = peer_cupy.as_arrays(cupy, scans.synthetic_terms()), []
    for scenes in {min(size, most_scenes) for size in PEER_BATCHES}:
        scan = stacked(sample, scenes)

        def peer(scan=scan):
            return peer_cupy.detect(cupy, scan, terms, HIGHEST_NO)

        if float((peer()[0] != detect_by_model(scan, model, HIGHEST_NO).detected).mean()) > 1e-3:
            raise AssertionError("the peer's detections disagree")
        rates.append(scenes / card_seconds(peer, repeats))
    return max(rates)


def agreement(sample):
    """Every value of a whole scene, against the CPU's."""
    for work, function, more in (
        ("features", find_features, ()),
        ("model", detect_by_model, (scans.synthetic_tables(), HIGHEST_NO)),
        ("infrared window", detect_by_texture, scans.by_texture(sample.infrared.shape)),
        ("extended features", find_extended_features, ()),
        ("extended model", detect_by_parts, scans.synthetic_parts()),
    ):
        ours, cpu = staging.run_on_card(function, sample, *more), function(sample, *more)
        same = [
            ((a == b) | ((a != a) & (b != b))).ravel()
            for a, b in zip(scans.arrays_in(ours), scans.arrays_in(cpu), strict=True)
        ]
        equal = np.concatenate(same)
        yield Row(f"{work}: values equal to the CPU's / all", equal.sum(), equal.size, "", must=1)


def memory(side):
    """Twice as many threads as lanes, each with a whole full disk as one tile."""
    shape = (1, side, side)
    scan = scans.blank_scan(shape, scans.synthetic_scan((1, 1, 1)))._replace(
        infrared=np.full(shape, 900, np.uint16),
        visible=np.full((1, 4 * side, 4 * side), 1600, np.uint16),
    )
    for pool in (cupy.get_default_memory_pool(), staging.MEMORY):
        pool.free_all_blocks()
    with ThreadPoolExecutor(2 * staging.LANES) as threads:
        runs = [
            threads.submit(lambda: staging.run_on_card(find_features, scan).tally.sum())
            for _ in range(2 * staging.LANES)
        ]
    if any(run.result() != side * side for run in runs):
        raise AssertionError("pixels of the full disk went uncounted")
    held = staging.MEMORY.total_bytes() / 2**30
    staging.MEMORY.free_all_blocks()
    yield Row(f"a small card / memory held for {side} x {side} scenes", 16, held, "GiB", must=1)
