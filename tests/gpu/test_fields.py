"""Texture, watershed and objects give the CPU's values, to the last bit."""

import os

import cupy
import numpy as np
import pytest

from stormlens.kernels.cells import find_cells
from stormlens.kernels.flood import flood
from stormlens.kernels.tally import absent
from stormlens.kernels.texture import texture_of
from stormlens.runtime.staging import run_on_card
from tests.support.fields import cell_rule, hills, scattered_markers, texture_plan

SIMULATED = "NUMBA_ENABLE_CUDASIM" in os.environ
SMALL = (9, 6) if SIMULATED else (301, 403)


@pytest.mark.parametrize(
    "plan",
    [
        texture_plan(window=(2, 3), levels=6),
        texture_plan((5, 4), (2, 3), ((-2, 1), (0, -3)), 4, symmetric=False),
        texture_plan((3, 3), (4, 4))._replace(features=np.array([0]), sums=3),
        *([] if SIMULATED else [texture_plan(), texture_plan((31, 31), levels=256)]),
    ],
)
def test_texture(plan):
    images = hills((2, *SMALL), width=0.7, gaps=0.1)
    shape = tuple(-(-side // step) for side, step in zip(SMALL, plan.stride, strict=True))

    def features(images):
        return texture_of(images, (-2.0, 2.0), plan, (-1, -1), shape)

    np.testing.assert_array_equal(run_on_card(features, images), features(images), strict=True)


@pytest.mark.parametrize(
    ("shape", "connectivity", "options"),
    [
        ((2, 3, 35), 1, {"steps": 1}),
        ((1, 34, 3), 2, {"gaps": 0.1, "width": 0, "dtype": np.float64}),
        *(
            ((3, 500, 700), connectivity, {"steps": steps, "gaps": 0.01})
            for connectivity in ([] if SIMULATED else [1, 2])
            for steps in (None, 0.01, 4)
        ),
    ],
)
def test_watershed(shape, connectivity, options):
    images, markers = hills(shape, **options), scattered_markers(shape, 0.04 if SIMULATED else 1e-3)
    mask = hills(shape, 3) > -1.5 if connectivity == 1 else absent(np.bool_)
    expected = flood(images, markers, mask, connectivity)
    assert len(np.unique(expected)) > 2
    np.testing.assert_array_equal(run_on_card(flood, images, markers, mask, connectivity), expected)


@pytest.mark.parametrize(
    "rule",
    [cell_rule(0.5), cell_rule(0, -1, prominence=0.6, connectivity=2), cell_rule(limit=-9)],
)
def test_objects(rule):
    pytest.importorskip("cucim")
    field = hills(SMALL, width=0.7, steps=2, gaps=0.05)
    (labels, table), expected = run_on_card(find_cells, field, rule), find_cells(field, rule)
    np.testing.assert_array_equal(labels, expected[0], strict=True)
    np.testing.assert_allclose(table, expected[1], 1e-6, 1e-6)


def test_a_users_cupy_arrays_stay_on_the_card():
    pytest.importorskip("stormlens.fields.texture")
    import stormlens

    image, markers = hills(SMALL), scattered_markers(SMALL, 0.1).astype(np.int64)
    settings = {"value_range": (-2, 2), "window": 2, "levels": 4, "combine": "mean"}
    expected = (
        stormlens.texture(image, **settings)["entropy"].data,
        stormlens.watershed(image, markers),
    )
    wrappers = [cupy.asarray]
    if not SIMULATED:
        import dask.array

        wrappers.append(lambda values: dask.array.from_array(cupy.asarray(values), 100))
    for wrap in wrappers:
        texture = stormlens.texture(wrap(image), **settings)["entropy"].data
        for ours, theirs in zip(
            (texture, stormlens.watershed(wrap(image), wrap(markers))), expected, strict=True
        ):
            np.testing.assert_array_equal(
                getattr(ours, "compute", lambda ours=ours: ours)().get(), theirs
            )
    with pytest.raises(stormlens.UsageError, match="on a GPU"):
        stormlens.watershed(cupy.asarray(image), markers)
