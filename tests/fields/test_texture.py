"""`stormlens.texture` against scikit-image's matrices, and through every kind of array."""

import itertools

import dask.array
import numpy as np
import pytest
import xarray
from hypothesis import assume, given
from hypothesis import strategies as st
from skimage.feature import graycomatrix, graycoprops

import stormlens
from stormlens.kernels import texture as kernels
from tests.support.fields import hills

FEATURES = "contrast dissimilarity homogeneity ASM energy correlation mean variance entropy".split()  # noqa: SIM905
RANGE = {"value_range": (-2, 2)}


def by_scikit_image(
    image, value_range, window=(7, 7), stride=(1, 1), levels=32, distances=(1,),
    angles=(0, 45, 90, 135), symmetric=True, combine="pooled",
):  # fmt: skip
    """Over (feature, distance, angle, y, x). Missing pixels get a level that is then cut off."""
    low, high = value_range
    grey = np.clip(np.floor((image.astype(float) - low) * levels / (high - low)), 0, levels - 1)
    grey = np.pad(np.nan_to_num(grey, nan=levels).astype(int), 100, constant_values=levels)
    shape = [-(-side // step) for side, step in zip(image.shape, stride, strict=True)]
    found = np.empty((9, len(distances), len(angles) if combine == "separate" else 1, *shape))
    for place in np.ndindex(*shape):
        top, left = (
            100 + n * s - (w - s + 1) // 2 for n, s, w in zip(place, stride, window, strict=True)
        )
        pixels = grey[top : top + window[0], left : left + window[1]]
        matrix = graycomatrix(pixels, distances, np.radians(angles), levels + 1, symmetric)[
            :-1, :-1
        ]
        matrix = matrix.sum(axis=3, keepdims=True) if combine == "pooled" else matrix
        values = np.ma.array([graycoprops(matrix, name) for name in FEATURES])
        values[:, matrix.sum(axis=(0, 1)) == 0] = np.ma.masked
        values = values.mean(axis=2, keepdims=True) if combine == "mean" else values
        found[(..., *place)] = values.filled(np.nan)
    return found


def require_like_scikit_image(image, **settings):
    ours, theirs = stormlens.texture(image, **settings), by_scikit_image(image, **settings)
    for name, expected in zip(FEATURES, theirs, strict=True):
        assert ours[name].dtype == np.float32
        np.testing.assert_allclose(ours[name].data.reshape(expected.shape), expected, 1e-5, 1e-6)


def sides(most):
    return st.tuples(st.integers(1, most), st.integers(1, most))


options = st.fixed_dictionaries(
    {
        "window": st.tuples(st.integers(4, 9), st.integers(4, 9)),
        "stride": st.just((1, 1)) | sides(11),
        "levels": st.sampled_from([2, 3, 8, 32]),
        "distances": st.sampled_from([(1,), (2,), (3, 1)]),
        "angles": st.sampled_from([(0, 45, 90, 135), (90,), (180, 225, 300), (-45, 30)]),
        "symmetric": st.booleans(),
        "combine": st.sampled_from(["pooled", "mean", "separate"]),
    }
)


@given(sides(11), options, st.sampled_from([0, 0.1, 0.8]), st.sampled_from([None, 1]))
def test_every_feature_is_scikit_images(shape, settings, gaps, steps):
    require_like_scikit_image(hills(shape, 1, 1.0, steps, gaps), **RANGE, **settings)


@pytest.mark.parametrize("symmetric", [True, False])
def test_large_windows_with_256_levels_and_extreme_values(symmetric):
    image = np.where(hills((120, 120), width=0.3) > 0, np.inf, hills((120, 120), 3) * 9)
    settings = {"window": (101, 101), "stride": (60, 60), "levels": 256, "symmetric": symmetric}
    require_like_scikit_image(image, **RANGE, **settings)
    nearly_constant = np.where(np.arange(120 * 120).reshape(120, 120) == 5000, 1.98, 2.0)
    require_like_scikit_image(nearly_constant, **RANGE, **settings)


def test_real_imagery(real, tmp_path):
    stormlens.ingest_abi(real / "abi/day", tmp_path / "a")
    kelvin = stormlens.open(tmp_path / "a")["temperature"][0].values
    top, left = np.clip(np.unravel_index(np.nanargmin(kelvin), kelvin.shape), 12, 488) - 12
    require_like_scikit_image(kelvin[top : top + 24, left : left + 24], value_range=(180, 330))


def test_constant_windows_and_those_with_no_pair():
    found = stormlens.texture(np.full((3, 3), 5, np.uint8), value_range=(0, 32)).isel(y=1, x=1)
    assert [float(found[name]) for name in FEATURES] == [0, 0, 1, 1, 1, 1, 5, 0, 0]
    assert stormlens.texture(np.ones((1, 1)), **RANGE).to_dataarray().isnull().all()


def test_a_feature_alone_is_what_it_is_among_all_and_bands_change_nothing(monkeypatch):
    images = hills((3, 70, 20), gaps=0.002)
    whole = stormlens.texture(images, window=3, **RANGE)
    monkeypatch.setattr(kernels, "BAND_PIXELS", 50)
    for name, number in itertools.product(FEATURES, range(3)):
        alone = stormlens.texture(images[number], window=3, features=name, **RANGE)
        assert list(alone) == [name]
        np.testing.assert_array_equal(alone[name], whole[name][number])


@given(sides(30), sides(12), options)
def test_chunks_change_nothing(shape, chunks, settings):
    assume(shape[0] // chunks[0] * (shape[1] // chunks[1]) < 60)
    images, settings = (
        hills((2, *shape), gaps=0.05),
        settings | RANGE | {"features": ["mean", "ASM"]},
    )
    lazy = stormlens.texture(dask.array.from_array(images, (1, *chunks)), **settings)
    assert isinstance(lazy["ASM"].data, dask.array.Array)
    assert lazy.compute(scheduler="synchronous").identical(stormlens.texture(images, **settings))


def test_a_labelled_array_keeps_its_coordinates_and_stays_lazy(tmp_path):
    coordinates = {"time": [3, 4], "north": 100.0 - 2 * np.arange(9), "east": np.arange(8)}
    image = xarray.DataArray(hills((2, 9, 8)), coordinates).assign_coords(
        height=(("north", "east"), np.arange(72).reshape(9, 8))
    )
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        lazy = stormlens.texture(image.chunk(north=4), window=4, **RANGE)
    assert lazy["mean"].dims == image.dims
    assert lazy.coords.to_dataset().equals(image.coords.to_dataset())
    tiles = stormlens.texture(image, window=4, stride=4, combine="separate", **RANGE)
    assert tiles["mean"].dims == ("angle", "time", "north", "east")
    assert (tiles["north"].values.tolist(), tiles["east"].values.tolist()) == (
        [97, 89, 81],
        [1.5, 5.5],
    )
    assert tiles["height"].values.tolist() == [[9, 13], [41, 45], [65, 69]]
    alone = stormlens.texture(image[:, 4:8, :4], window=4, stride=4, angles=90, **RANGE)
    np.testing.assert_array_equal(
        tiles["entropy"].sel(angle=90)[:, 1, 0], alone["entropy"][:, 0, 0]
    )
    tiles.to_netcdf(tmp_path / "tiles.nc")


def test_each_call_has_its_own_range_however_that_prints():
    for scale in (1, 100):
        image = dask.array.from_array(hills((9, 9)) * scale, 5)
        lazy, plain = (image.min(), image.max()), (float(image.min()), float(image.max()))
        found = [stormlens.texture(image, value_range=ends) for ends in (lazy, plain)]
        assert found[0].identical(found[1])


@pytest.mark.parametrize("stride", [1, 3, 7])
def test_a_lazy_result_has_chunks_that_zarr_takes(tmp_path, stride):
    image, settings = hills((41, 50)), {"stride": stride, "features": "mean", **RANGE}
    stormlens.texture(dask.array.from_array(image, (20, 10)), **settings).to_zarr(
        tmp_path, consolidated=False
    )
    assert xarray.open_zarr(tmp_path, consolidated=False).equals(
        stormlens.texture(image, **settings)
    )


def test_other_types_layouts_and_masks_give_the_same():
    image = np.random.default_rng(0).integers(0, 49, (6, 7))
    settings = {"value_range": (0, 49), "levels": 49}
    expected = stormlens.texture(image.astype(np.float32), **settings)
    for other in (image, image.tolist(), image.astype(">i2"), np.asfortranarray(image, np.float16)):
        assert stormlens.texture(other, **settings).identical(expected)
    masked = stormlens.texture(np.ma.masked_less(image, 9), **settings)
    assert masked.identical(stormlens.texture(np.where(image < 9, np.nan, image), **settings))


@pytest.mark.parametrize(
    ("image", "settings", "words"),
    [
        (np.ones(5), {}, r"image has shape \(5,\)"),
        (xarray.DataArray(np.ones(5), dims="time"), {}, r"dimensions \('time',\)"),
        (xarray.Dataset({"rain": 1}), {}, "Dataset.*rain"),
        (xarray.DataArray(np.ones((5, 5, 5)), dims=["y", "x", "time"]), {}, "must end in y and x"),
        ([[1, 2], [3]], {}, "image cannot be taken as an array"),
        (np.ones((0, 5)), {}, "no pixel"),
        (np.ones((5, 5), complex), {}, "complex128"),
        (None, {"value_range": None}, "value_range is missing"),
        (None, {"value_range": (1, 1)}, "value_range"),
        (None, {"value_range": (0, np.nan)}, "value_range"),
        (None, {"levels": 257}, "levels"),
        (None, {"window": 0}, "window"),
        (None, {"window": (3, 3, 3)}, "window"),
        (None, {"window": 1}, "holds no pair"),
        (None, {"window": 4000}, "the limit is"),
        (None, {"stride": 1.5}, "stride"),
        (None, {"features": ["asm"]}, "no feature asm"),
        (None, {"features": []}, "features"),
        (None, {"angles": [0, np.pi / 2]}, "degrees, not radians"),
        (None, {"distance": 2}, "Did you mean distances"),
    ],
)
def test_a_wrong_argument_is_named(image, settings, words):
    with pytest.raises(stormlens.UsageError, match=words):
        stormlens.texture(np.ones((5, 5)) if image is None else image, **RANGE | settings)


def test_a_subclass_that_cannot_be_reshaped_is_taken_as_a_plain_array():
    image = hills((6, 7))
    assert stormlens.texture(image.view(np.matrix), **RANGE).identical(
        stormlens.texture(image, **RANGE)
    )
