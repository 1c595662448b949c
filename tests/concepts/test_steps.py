"""Single steps, on inputs whose answers are known."""

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stormlens.archive.disk import Disk
from stormlens.archive.plane import Plane
from stormlens.archive.window import Window
from stormlens.concepts import parts
from stormlens.concepts.graph import Graph, neighbours
from stormlens.concepts.influence import judge_influence
from stormlens.concepts.probes import fit_probes
from stormlens.concepts.sample import Sample
from stormlens.concepts.systems import Systems, describe, find_systems, measure_rain
from stormlens.kernels.radar import PATCHES, coarsen, pool
from stormlens.nowcast.sequences import View
from stormlens.nowcast.spec import Spec
from stormlens.nowcast.tensors import Tensors
from stormlens.settings import Segmenting

SPEC = Spec(frames=4, frame_step=5, lead=30, thresholds=(1,), cuts=(0.5,), pixel_km=2)
VIEW = View(Plane(shape=(96, 96), y=(0, -2), x=(0, 2), units="km"), Window.whole((96, 96)), 1)


def bump(row, column, down=6.0, across=6.0, side=96):
    y, x = np.indices((side, side))
    return np.exp(-0.5 * (((y - row) / down) ** 2 + ((x - column) / across) ** 2), dtype=np.float32)


@pytest.mark.parametrize(("down", "across"), [(0, 0), (-1.5, 2.2), (3, -0.4)])
def test_the_profile_gives_a_planted_motion_shape_and_growth(down, across):
    rain = np.float32(
        [[5 * 1.1**t * bump(48 + down * t, 48 + across * t, 3, 9) for t in range(-3, 1)]]
    )
    systems = Systems(np.ones((1, 24, 24), np.int32), np.array([[0, 1, 0, 0, 24, 24]]))
    found = describe(
        np.zeros(1, int), systems.boxes, measure_rain(rain, systems, 4, SPEC), VIEW, 4, SPEC
    )
    assert (found["north_km_h"], found["east_km_h"]) == pytest.approx(
        (-24 * down, 24 * across), abs=6
    )
    assert found["elongation"] == pytest.approx(3, rel=0.05)
    assert found["growth_per_h"] == pytest.approx(12 * np.log(1.1), rel=0.05)
    assert found["area_km2"] == 4 * (rain[0, -1] >= 0.1).sum() and found["peak_rate"] == 5


def test_joined_rain_is_split_at_the_activations_saddle_and_frames_stay_apart():
    two = (bump(12, 6, 3, 3, 24) + bump(12, 17, 3, 3, 24))[..., None]
    rain = np.ones((3, 96, 96), np.float32)
    rain[1], rain[2, :, :48] = 0, np.nan
    labels, boxes = find_systems(np.stack([two] * 3), rain, 4, Segmenting())
    assert boxes[:, 0].tolist() == [0, 0, 2] and labels[0, 12, 10] != labels[0, 12, 13]
    assert not labels[1].any() and not labels[2, :, :12].any()


def test_a_vector_has_bin_means_spread_and_extremes():
    values = np.random.default_rng(0).random((1, 8, 9, 2), np.float32)
    labels = np.ones((1, 8, 9), np.int32)
    labels[0, 1:3, 3:5] = 0
    (patches,) = pool(values, labels, np.array([[0, 1, 1, 3, 7, 9]]), False)
    box = values[0, 1:7, 3:]
    own = box[labels[0, 1:7, 3:] == 1]
    bins = box.reshape(3, 2, 3, 2, 2).mean(axis=(1, 3)).reshape(9, 2)
    np.testing.assert_allclose(
        patches, [own.mean(0), *bins[1:], own.std(0), own.max(0), own.min(0)], rtol=1e-5
    )


def test_a_block_is_the_mean_of_what_radar_saw():
    frames = np.float32([[[1, 3, np.nan, np.nan, 9], [np.nan, 5, np.nan, 2, 9]]])
    np.testing.assert_array_equal(coarsen(frames, 2), [[[3, np.nan]]])


def blobs(random, count=900):
    truth = random.integers(3, size=count)
    points = (6 * np.eye(8)[truth] + random.normal(size=(count, 8))).astype(np.float32)
    return points, truth, np.sort(random.integers(30, size=count))


def test_halves_of_a_group_merge_and_separate_groups_do_not():
    points, truth, days = blobs(np.random.default_rng(0))
    graph, halves = Graph(points, days, 0.08), 2 * truth + (points[:, 7] > 0)
    assert graph.merges(halves).tolist() == [0, 0, 1, 1, 2, 2]
    links = networkx.MultiGraph(
        (a, b) for a, near in enumerate(neighbours(points, points, 72, (days, days))) for b in near
    )
    expected = networkx.community.modularity(links, [np.flatnonzero(halves == n) for n in range(6)])
    assert graph.modularity(halves) == pytest.approx(expected)


def test_one_days_cluster_and_random_ones_are_dropped():
    random = np.random.default_rng(0)
    points, truth, days = blobs(random)
    points[days == 4] += 9
    graph = Graph(points, days, 0.05)
    assert [test.passes for test in graph.tests(np.where(days == 4, 3, truth))] == [True] * 3 + [
        False
    ]
    assert (
        np.mean([t.passes for _ in range(40) for t in graph.tests(random.integers(5, size=900))])
        < 0.12
    )


def test_probes_are_calibrated_and_point_along_the_concept():
    random = np.random.default_rng(0)
    z = random.normal(size=(9000, PATCHES * 2)).astype(np.float32)
    members = random.random((9000, 1)) < 1 / (1 + np.exp(-3 * z[:, 5:6]))
    probes, (score,) = fit_probes(
        Sample(Tensors({"z": z, "roles": np.arange(9000) % 3}, {})), members
    )
    assert probes.vectors[0, 5] > 0.98 and probes.slopes[0] == pytest.approx(3, rel=0.15)
    assert score.auc > 0.88 and score.calibration_error < 0.03


def influence_of(random, shift):
    z = random.normal(size=(600, PATCHES * 8)).astype(np.float32)
    members = random.random((600, 1)) < 0.3
    z[:, 0] += shift * members[:, 0]
    gradients = np.eye(72, dtype=np.float32)[[0, 0, 1]] * [[1], [-1], [0]] + np.zeros((40, 1, 1))
    return judge_influence(z, members, gradients, np.ones((40, 1), bool), 199, 0)[0]


def test_tcav_finds_the_class_that_a_concept_drives_and_not_chance():
    random = np.random.default_rng(0)
    raised, lowered, untouched = influence_of(random, 3)
    assert (raised.tcav, lowered.tcav, untouched.tcav) == (1, 0, 0.5)
    assert (raised.significant, lowered.significant, untouched.significant) == (True, True, False)
    assert np.mean([influence_of(random, 0)[0].p_value <= 0.05 for _ in range(60)]) <= 0.12


@given(st.lists(st.integers(0, 40), max_size=5))
def test_vectors_come_back_however_they_were_batched(tmp_path_factory, sizes):
    width, folder = parts.CHUNK_BYTES // 64, Disk(str(tmp_path_factory.mktemp("parts")))
    vectors = np.arange(sum(sizes), dtype=np.float32)[:, None].repeat(width, axis=1)
    with folder.locked() as held:
        part = parts.Part(held, "2021-06-01T00")
        part.save_vectors("z", width, np.split(vectors, np.cumsum(sizes, dtype=int)))
    np.testing.assert_array_equal(part.vectors("z", width, np.arange(len(vectors))), vectors)
