"""Every kernel gives the CPU's values, to the last bit. These need only CuPy and numba-cuda."""

import os

import cupy
import numpy as np
import pytest

from stormlens.kernels import ebm
from stormlens.kernels.counts import count_pairs
from stormlens.kernels.features import FEATURES
from stormlens.kernels.gpu import counts, sweep
from stormlens.kernels.gpu import tally as gpu_tally
from stormlens.kernels.illumination import IN_VIEW, LIMB, LOW_SUN
from stormlens.kernels.infrared_window import Limits
from stormlens.kernels.overshoot import detect_by_model, detect_by_texture, find_features
from stormlens.kernels.parts import detect_by_parts, find_extended_features
from stormlens.kernels.tally import NO, YES, absent, tally
from stormlens.runtime.staging import run_on_card
from tests.support.scans import (
    arrays_in,
    at_dusk,
    by_texture,
    centres,
    synthetic_parts,
    synthetic_scan,
    synthetic_tables,
)

SIMULATED = "NUMBA_ENABLE_CUDASIM" in os.environ
MODEL, HALF = synthetic_tables(), ebm.threshold_step(0.5)
ON_THE_LIMB = (0.1419, 0.0)
LARGE = [] if SIMULATED else [(3, 500, 500), (1, 1501, 2503)]


def same_as_cpu(function, *arguments):
    """Returns the outcomes of the tally, so that a test can say what it has covered."""
    ours, expected = run_on_card(function, *arguments), function(*arguments)
    for result, reference in zip(arrays_in(ours), arrays_in(expected), strict=True):
        np.testing.assert_array_equal(result, reference, strict=True)
    return set(np.flatnonzero(arrays_in(ours)[0].sum(axis=(0, 2))))


def boxed_tile(scan, tile):
    labels = np.ascontiguousarray(scan._replace(tile=tile).cropped(scan.labels))
    outside = np.random.default_rng(1).random(labels.shape) < 0.2
    return scan._replace(tile=tile, labels=labels, outside=outside)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 1, 3), (1, 2, 1), (3, 3, 2), (1, 5, 7), *LARGE])
def test_features_and_the_model_up_to_every_edge(shape):
    scan = synthetic_scan(shape, gaps=0.03)
    same_as_cpu(find_features, scan)
    same_as_cpu(detect_by_model, scan, MODEL, HALF)


@pytest.mark.parametrize("shape", [(1, sweep.ROWS + 2, 3), (1, 3, sweep.COLUMNS + 2)])
def test_the_model_across_the_seams_between_blocks(shape):
    scan = synthetic_scan(shape, gaps=0.03)
    assert same_as_cpu(detect_by_model, scan, MODEL, HALF) == {IN_VIEW, NO, YES}


@pytest.mark.parametrize("tile", [(1, 5, 1, 8), (2, 6, 0, 4), (3, 4, 8, 9)])
def test_a_tile_with_its_halo_and_a_box(tile):
    scan = boxed_tile(synthetic_scan((2, 6, 9), gaps=0.05), tile)
    same_as_cpu(find_features, scan)
    same_as_cpu(detect_by_model, scan, MODEL, HALF)


def test_the_limb_a_low_sun_and_space():
    scan = synthetic_scan((1, 3, 30), origin=ON_THE_LIMB, max_zenith=80)
    assert same_as_cpu(find_features, scan) == {LIMB, NO}
    dusk = at_dusk(synthetic_scan((1, 3, 30), origin=(0.135, 0.0)))
    assert same_as_cpu(find_features, dusk) == {LOW_SUN, NO}
    space = synthetic_scan((1, 3, 30), origin=(0.151, 0.0))
    assert same_as_cpu(detect_by_model, space, MODEL, HALF) == {LIMB}


def test_no_channel_2_and_no_labels():
    scan = synthetic_scan((2, 3, 4))._replace(visible=absent(np.uint16), labels=absent(np.int8))
    assert same_as_cpu(find_features, scan) == {IN_VIEW}
    assert same_as_cpu(detect_by_model, scan, MODEL, HALF) == {IN_VIEW}


def test_a_model_with_no_pair_and_crowded_cuts():
    cuts = np.append(np.linspace(40, 70, 2000), 1e6)  # one cell holds them all
    model = ebm.build_tables(3, 0.1, [([0], [cuts], np.sin(np.arange(2002.0)))])
    assert same_as_cpu(detect_by_model, synthetic_scan((1, 3, 20), seed=3), model, HALF) == {
        NO,
        YES,
    }


@pytest.mark.parametrize("shape", [(2, 14, 23), (1, 9, 131), *LARGE])
def test_crowded_tops_beside_gaps(shape):
    scan = synthetic_scan(shape, gaps=0.01, spread_k=0)
    assert same_as_cpu(detect_by_texture, scan, *by_texture(shape)) >= {IN_VIEW, NO, YES}


def test_tops_under_an_uneven_tropopause_with_holes():
    shape = (1, 14, 23) if SIMULATED else (2, 500, 500)
    kelvin = np.random.default_rng(0).choice([210, 216, 225, np.nan], (shape[0], 64, 64))
    scan, limits = synthetic_scan(shape, gaps=0.01, spread_k=3), Limits(np.float32(kelvin), 3, 5)
    assert same_as_cpu(detect_by_texture, scan, centres(shape), limits) == {IN_VIEW, NO, YES}


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 2), (1, 2, sweep.COLUMNS), *LARGE])
def test_extended_features_and_both_parts_at_dusk(shape):
    scan = at_dusk(synthetic_scan(shape, gaps=0.002))
    same_as_cpu(find_extended_features, scan)
    same_as_cpu(detect_by_parts, scan, *synthetic_parts())


def test_parts_in_a_tile_with_a_box_on_the_limb_and_without_channel_2():
    day, night = synthetic_parts(FEATURES)
    scan = at_dusk(synthetic_scan((1, 8, 30), origin=ON_THE_LIMB))
    scan = boxed_tile(scan, (3, 6, 2, 27))
    assert LIMB in same_as_cpu(find_extended_features, scan)
    assert LOW_SUN not in same_as_cpu(detect_by_parts, scan, day, night)
    same_as_cpu(detect_by_parts, scan._replace(visible=absent(np.uint16)), day, night)
    dusk = at_dusk(synthetic_scan((1, 2, 9)))
    assert LOW_SUN in same_as_cpu(detect_by_parts, dusk, synthetic_parts()[0], None)


def test_tops_in_a_tile_on_the_limb():
    shape = (1, 16, 24)
    scan = boxed_tile(synthetic_scan(shape, origin=ON_THE_LIMB, spread_k=0), (1, 15, 2, 21))
    assert same_as_cpu(detect_by_texture, scan, *by_texture(shape, ON_THE_LIMB)) >= {LIMB, NO, YES}


@pytest.mark.parametrize("shape", [(3, 1, 1), (2, 1, gpu_tally.BLOCK + 1), *LARGE])
def test_the_tally(shape):
    random = np.random.default_rng(0)
    detected, labels = random.integers(-1, 2, (2, *shape), np.int8)
    same_as_cpu(tally, detected, random.integers(0, 4, shape, np.uint8), labels)
    same_as_cpu(tally, detected, absent(np.uint8), absent(np.int8))


@pytest.mark.parametrize(
    ("size", "dtype"), [(0, "f4"), (1, "f8"), (999, "i1"), (counts.BLOCK + 1, "f4")]
)
def test_counts_on_the_default_stream(size, dtype):
    values = [0, 1, 2] if dtype == "i1" else [0, 1, np.nan, 0.5]
    forecast, observed = np.random.default_rng(0).choice(values, (2, size)).astype(dtype)
    ours = count_pairs(cupy.asarray(forecast), cupy.asarray(observed))
    assert ours.tolist() == count_pairs(forecast, observed).tolist()
