import shutil

import fsspec
import h5py
import numpy as np
import pytest
import xarray

import stormlens
from tests.support.noaa_files import (
    kelvin_of,
    minutes,
    random_counts,
    reflectance_of,
    write_abi,
    write_scan,
)
from tests.support.stores import loaded


def ingested(sources, tmp_path, **settings):
    stormlens.ingest_abi(sources, tmp_path / "a.zarr", **settings)
    return loaded(tmp_path / "a.zarr").isel(time=0)


def assert_scan(scene, seed=0):
    np.testing.assert_allclose(scene["temperature"], kelvin_of(random_counts(13, seed=seed)), 1e-6)
    expected = reflectance_of(random_counts(2, seed=seed))
    np.testing.assert_allclose(scene["reflectance"], expected, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True},
        {"fletcher32": True},
        {"zlib": False},
        {"zlib": False, "chunksizes": None, "contiguous": True},
        {"satellite": "G19", "sector": "F", "mode": 4},
        {"satellite": "G18", "sector": "C", "mode": 3, "longitude": -137.0},
    ],
)
@pytest.mark.parametrize("layout", [{}, {"chunk_size": 5, "tile_size": 5}])
def test_every_way_to_store_a_file(tmp_path, options, layout):
    assert_scan(ingested(write_scan(tmp_path, **options), tmp_path, **layout))


def test_cmip_is_already_calibrated_and_unsigned(tmp_path):
    cmip = {"product": "L2-CMIP", "fill": -1}
    write_abi(tmp_path, 13, [[100, 40_000, 65_535]], packing=(0.005, 90), **cmip)
    write_abi(tmp_path, 2, np.full((4, 12), 2000), packing=(0.0003, 0), **cmip)
    scene = ingested(tmp_path, tmp_path)
    np.testing.assert_allclose(scene["temperature"], [[90.5, 290, np.nan]], 1e-6)
    np.testing.assert_allclose(scene["reflectance"], 0.6, 1e-6)


def test_signed_counts_stay_signed(tmp_path):
    options = {"product": "L2-CMIP", "packing": (0.01, 250), "fill": -32768, "unsigned": False}
    scene = ingested(write_abi(tmp_path, 13, [[-5000, 100, -32768]], **options), tmp_path)
    np.testing.assert_allclose(scene["temperature"], [[200, 251, np.nan]], 1e-6)


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"zlib": False}])
def test_fill_bad_flags_and_negative_radiance_are_missing_but_kept(tmp_path, options):
    counts, flags = [[500] * 6 + [4095, 3]], [[0, 1, 2, 3, 4, -1, 0, 0]]
    scene = ingested(write_abi(tmp_path, 13, counts, flags=flags, **options), tmp_path)
    assert scene["temperature"].notnull().values.tolist() == [[True, True] + [False] * 6]
    raw = xarray.open_zarr(tmp_path / "a.zarr", group="G16-M1", mask_and_scale=False).isel(time=0)
    assert raw["infrared_counts"].values.tolist() == [[500] * 6 + [65535, 3]]
    assert raw["infrared_quality"].values.tolist() == [[0, 1, 2, 3, 4, 255, 0, 0]]


def test_chunks_that_were_never_written_are_missing(tmp_path):
    path = write_abi(tmp_path, 13)
    with h5py.File(path, "r+") as file:
        attributes = {k: file["Rad"].attrs[k] for k in ("scale_factor", "add_offset", "_FillValue")}
        del file["Rad"]
        image = file.create_dataset(
            "Rad", (12, 16), "i2", chunks=(6, 8), compression=1, fillvalue=4095
        )
        image.attrs.update(attributes)
        image[:6] = 500
    missing = ingested(path, tmp_path)["temperature"].isnull()
    assert missing[6:].all() and not missing[:6].any()


def test_renamed_files_are_known_by_their_content(tmp_path):
    folder = tmp_path / "données [été]"
    for path, name in zip(write_scan(folder), ("red.nc", "window.NC"), strict=True):
        path.rename(folder / name)
    write_abi(folder, 7).rename(folder / "other.nc")
    (folder / "._red.nc").write_bytes(b"macOS")
    assert stormlens.ingest_abi(folder, tmp_path / "a.zarr").set_aside == ()
    assert_scan(loaded(tmp_path / "a.zarr").isel(time=0))


def test_a_square_scene_saved_with_x_first_is_refused(real, tmp_path):
    with xarray.open_dataset(next((real / "abi" / "clear").iterdir())) as scene:
        scene.transpose("x", "y", ...).to_netcdf(tmp_path / "turned.nc")
    with pytest.raises(stormlens.StormlensError, match="is transposed"):
        stormlens.ingest_abi(tmp_path / "turned.nc", tmp_path / "a.zarr")


def test_a_crop_saved_by_xarray_lies_where_it_was(real, tmp_path):
    for path in (real / "abi" / "day").iterdir():
        zoom = 4 if "C02" in path.name else 1
        with xarray.open_dataset(path) as whole:
            crop = whole.isel(y=slice(30 * zoom, 94 * zoom), x=slice(50 * zoom, 114 * zoom))
            crop.to_netcdf(tmp_path / f"crop{zoom}.nc")
    stormlens.ingest_abi(real / "abi" / "day", tmp_path / "whole" / "a.zarr")
    whole = loaded(tmp_path / "whole" / "a.zarr").isel(time=0)
    part = whole.isel(
        y=slice(30, 94), x=slice(50, 114), y_fine=slice(120, 376), x_fine=slice(200, 456)
    )
    cropped = ingested(tmp_path / "crop*.nc", tmp_path)
    for name in ("reflectance", "temperature", "latitude", "longitude"):
        np.testing.assert_allclose(cropped[name], part[name], atol=1e-6)


@pytest.mark.parametrize(
    "source", ["{}/in", "{}/in/*/*.nc", "{}/**/*.nc", "file://{}/in", "{}/link"]
)
def test_every_kind_of_local_source(tmp_path, source):
    write_scan(tmp_path / "in" / "18")
    (tmp_path / "link").mkdir()
    (tmp_path / "link" / "to").symlink_to(tmp_path / "in")
    (tmp_path / "link" / "loop").symlink_to(tmp_path / "link")
    assert_scan(ingested(source.format(tmp_path), tmp_path))


def test_an_fsspec_url(tmp_path):
    memory = fsspec.filesystem("memory")
    for path in write_scan(tmp_path):
        memory.pipe(f"{tmp_path.name}/{path.name}", path.read_bytes())
    assert_scan(ingested(f"memory://{tmp_path.name}", tmp_path))


def edit(change):
    def spoil(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return spoil


def replace_image(file, **options):
    del file["Rad"], file["DQF"]
    file.create_dataset("Rad", **options)
    file.create_dataset("DQF", **options | {"dtype": "i1"})


def garble_a_chunk(path):
    with h5py.File(path) as file:
        start = file["Rad"].id.get_chunk_info(1).byte_offset
    with path.open("r+b") as stream:
        stream.seek(start + 20)
        stream.write(b"garbage")


def written_over(channel, *arguments, **options):
    return lambda path: shutil.move(
        write_abi(path.parent / "new", channel, *arguments, **options), path
    )


SPOILT = {
    "is empty": lambda path: path.write_bytes(b""),
    "is cut short (5,000 of ": lambda path: path.write_bytes(path.read_bytes()[:5000]),
    "is cut short (5 bytes": lambda path: path.write_bytes(path.read_bytes()[:5]),
    "is not a netCDF-4 file": lambda path: path.write_text("<Error>Slow down</Error>"),
    "is damaged": garble_a_chunk,
    "neither Rad nor CMI": edit(lambda file: file.move("Rad", "BCM")),
    "lacks the variable DQF": edit(lambda file: file.move("DQF", "other")),
    "its planck_fk1 is -999": edit(lambda file: file["planck_fk1"].write_direct(np.array(-999.0))),
    "resampled or flipped": edit(lambda file: file["y"].attrs.modify("scale_factor", 56e-6)),
    "16-bit counts": edit(lambda file: replace_image(file, shape=(12, 16), dtype="f4")),
    "more than a full disk": edit(
        lambda file: replace_image(file, shape=(10**6, 10**6), dtype="i2", chunks=(9, 9))
    ),
    "it holds channel 14": written_over(14, None, minutes(1)),
    "not what its name says": written_over(13, None, minutes(7)),
    "a store of their own": written_over(13, random_counts(13, (5, 5)), minutes(1)),
    "cannot be read: No such file": lambda path: (path.unlink(), path.symlink_to("nowhere")),
}


@pytest.mark.parametrize("job", [("ingest", "abi"), ("ot", "detect")])
@pytest.mark.parametrize("cause", SPOILT)
def test_a_bad_file_is_named_and_the_good_ones_are_kept(tmp_path, command, job, cause):
    bad = [write_scan(tmp_path / "in", minute) for minute in range(3)][1][1]
    SPOILT[cause](bad)
    code, printed = command(*job, tmp_path / "in", "-o", tmp_path / "a.zarr")
    (line,) = (line for line in printed.splitlines() if bad.name in line)
    assert (code, cause in line) == (3, True), line
    kept = loaded(tmp_path / "a.zarr")["temperature"].dropna("time", how="all")
    np.testing.assert_allclose(kept, [kelvin_of(random_counts(13, seed=n)) for n in (0, 2)], 1e-6)
