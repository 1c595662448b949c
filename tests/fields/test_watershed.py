"""`stormlens.watershed` against scikit-image, against its own rule spelt out, and in chunks."""

import heapq

import dask.array
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from skimage.segmentation import watershed as by_scikit_image

import stormlens
from stormlens.kernels import seams
from tests.support.fields import hills, scattered_markers

cases = st.fixed_dictionaries(
    {
        "shape": st.tuples(st.integers(1, 24), st.integers(1, 24)),
        "seed": st.integers(0, 99),
        "width": st.sampled_from([0.0, 2.0]),
        "steps": st.sampled_from([None, 0.01, 1, 4]),
        "gaps": st.sampled_from([0, 0.2]),
        "dtype": st.sampled_from([np.float32, np.float64]),
    }
)
shares, connectivities = st.sampled_from([0.005, 0.03, 0.3]), st.sampled_from([1, 2])


def by_the_rule(image, markers, connectivity):
    """Dijkstra on (level, steps), and then the lowest label of the earliest neighbours."""

    def around(y, x):
        moves = [
            (a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if 0 < a * a + b * b <= connectivity
        ]
        return [(y + a, x + b) for a, b in moves if (y + a, x + b) in known]

    known, costs = {tuple(pixel) for pixel in np.argwhere(image == image).tolist()}, {}
    waiting = sorted(((image[pixel], 0), pixel) for pixel in known if markers[pixel])
    labels = np.zeros(image.shape, int)
    while waiting:
        (level, steps), pixel = heapq.heappop(waiting)
        if pixel not in costs:
            earlier = [(costs[other], labels[other]) for other in around(*pixel) if other in costs]
            costs[pixel], labels[pixel] = (level, steps), markers[pixel] or min(earlier)[1]
            for other in around(*pixel):
                heapq.heappush(waiting, (max((image[other], 0), (level, steps + 1)), other))
    return labels


@given(cases, shares, connectivities)
def test_the_rule_holds_on_plateaus_too(case, share, connectivity):
    image, markers = hills(**case), scattered_markers(case["shape"], share, case["seed"])
    labels = stormlens.watershed(image, markers, connectivity=connectivity)
    np.testing.assert_array_equal(labels, by_the_rule(image, markers, connectivity))


@pytest.mark.parametrize("connectivity", [1, 2])
@pytest.mark.parametrize("share", [0.0003, 0.05])
@pytest.mark.parametrize("width", [0, 3])
def test_without_ties_it_is_scikit_images(width, share, connectivity):
    image, markers = (
        hills((200, 230), width=width, dtype=float),
        scattered_markers((200, 230), share),
    )
    for mask in (None, hills(image.shape, 5, 6) > -0.5):
        ours = stormlens.watershed(image, markers, mask=mask, connectivity=connectivity)
        assert (ours == by_scikit_image(image, markers, connectivity, mask=mask)).mean() >= 0.999


def test_a_plateau_is_shared_by_distance_and_a_draw_goes_to_the_lower_label():
    markers = np.array([[9, 0, 0, 0, 4, 0, 0, 0, 0, 7]])
    assert stormlens.watershed(markers * 0, markers).tolist() == [[9, 9, 4, 4, 4, 4, 4, 7, 7, 7]]


@pytest.mark.parametrize("scale", [(1e9, 1), (1.0, 1e-12), (0, 1e300), (2**40, 1)])
def test_values_that_float32_cannot_tell_apart(scale):
    image, markers = np.rint(hills((30, 30), dtype=float) * 99), scattered_markers((30, 30), 0.02)
    shifted = (scale[0] + image * scale[1]).astype(type(scale[0] + scale[1]))
    np.testing.assert_array_equal(
        stormlens.watershed(shifted, markers), by_the_rule(image, markers, 1)
    )


@given(
    cases,
    shares,
    connectivities,
    st.tuples(st.integers(1, 3), st.integers(3, 13), st.integers(3, 13)),
)
def test_batches_and_chunks_change_nothing(case, share, connectivity, chunks):
    shape = (3, *case["shape"])
    images, markers = (
        hills(**case | {"shape": shape}),
        scattered_markers(shape, share, case["seed"]),
    )
    options = {"mask": hills(shape[1:], 7) > -1, "connectivity": connectivity}
    alone = [stormlens.watershed(*pair, **options) for pair in zip(images, markers, strict=True)]
    np.testing.assert_array_equal(stormlens.watershed(images, markers, **options), alone)
    lazy = stormlens.watershed(dask.array.from_array(images, chunks), markers, **options)
    assert lazy.chunks == dask.array.from_array(images, chunks).chunks
    np.testing.assert_array_equal(lazy.compute(scheduler="synchronous"), alone, strict=True)


@pytest.mark.parametrize("steps", [None, 8])
def test_little_more_than_the_seams_leaves_a_chunk(monkeypatch, steps):
    image, markers = hills((600, 600), width=3, steps=steps), scattered_markers((600, 600), 0.02)
    settle, sizes = seams.settle, []

    def counting(chunks, **options):
        sizes.append(sum(len(chunk.places) for chunk in chunks))
        return settle(chunks, **options)

    monkeypatch.setattr(seams, "settle", counting)
    lazy = stormlens.watershed(dask.array.from_array(image, 300), markers)
    assert not sizes
    np.testing.assert_array_equal(lazy, stormlens.watershed(image, markers))
    assert sizes[0] < image.size / 10


def test_labelled_arrays_are_matched_by_name():
    image = xarray.DataArray(hills((2, 9, 8)), {"time": [5, 6], "y": range(9), "x": range(8)})
    markers = image.copy(data=scattered_markers(image.shape, 0.1))
    as_stored = markers.where(markers > 0).transpose("x", "time", "y").chunk(x=3)
    labels = stormlens.watershed(image, as_stored, mask=(image[0] < 1).T)
    assert labels.chunks
    assert labels.coords.equals(image.coords)
    expected = stormlens.watershed(image.data, markers.data, mask=image.data[0] < 1)
    np.testing.assert_array_equal(labels, expected)
    with pytest.raises(stormlens.UsageError, match="markers and image differ in y"):
        stormlens.watershed(image, markers[:, ::-1])
    with pytest.raises(stormlens.UsageError, match="markers has dimensions"):
        stormlens.watershed(image, markers.rename(x="east"))


def test_a_masked_mask_serves_a_batch():
    mask, ones = np.ma.array(np.ones((4, 4), bool), mask=np.eye(4)), np.ones((2, 4, 4))
    for given_mask in (mask, dask.array.from_array(mask, 2)):
        assert stormlens.watershed(ones, ones, mask=given_mask).sum() == 24


def test_nothing_to_flood():
    ones = np.ones((4, 4), int)
    assert stormlens.watershed(ones[:0], ones[:0]).shape == (0, 4)
    for image in (ones * np.nan, np.ma.masked_all((4, 4)), dask.array.from_array(ones * np.nan, 2)):
        assert not np.asarray(stormlens.watershed(image, ones)).any()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"image": np.ones(4)}, r"image has shape \(4,\)"),
        ({"markers": np.ones((4, 5))}, r"markers has shape \(4, 5\), but image \(4, 4\)"),
        ({"markers": 5}, "markers cannot be 5"),
        ({"markers": np.full((4, 4), 0.5)}, "whole numbers"),
        ({"markers": np.full((4, 4), -1)}, "whole numbers"),
        ({"markers": np.full((4, 4), 2**31)}, "whole numbers"),
        ({"mask": np.ones((2, 4, 4))}, "mask has shape"),
        ({"connectivity": 8}, "connectivity cannot be 8"),
        (dict.fromkeys(["image", "markers"], np.broadcast_to(0, (10**5, 10**5))), "the limit is"),
    ],
)
def test_a_wrong_argument_is_named(changes, words):
    with pytest.raises(stormlens.UsageError, match=words):
        stormlens.watershed(**{"image": np.ones((4, 4)), "markers": np.ones((4, 4))} | changes)
