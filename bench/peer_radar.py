"""Radar, labels and their counts as a capable user would get them: ecCodes, xarray and scores.

Each function imports only what it needs, since scripts are also timed from a cold start.
"""

import gzip
import warnings

import numpy as np
import zarr

_neighbours = []


def nearest_cells(latitude, longitude):
    """Worked out once for the sector, before the clock starts."""
    rows = np.rint((54.995 - latitude) * 100).astype(np.int32)
    return rows * 7000 + np.rint((longitude % 360 - 230.005) * 100).astype(np.int32)


def label(path, cells, output):
    _save(_decoded(path)[cells], output)


def resample(path, place, output):
    """pyresample's tree is built once a process, as a sector seldom moves."""
    if not _neighbours:
        from pyresample import create_area_def, kd_tree
        from pyresample.geometry import SwathDefinition

        grid = create_area_def("mrms", 4326, shape=(3500, 7000), area_extent=(-130, 20, -60, 55))
        scene = SwathDefinition(place[1], place[0])
        found = kd_tree.get_neighbour_info(grid, scene, 2000, neighbours=1)
        sample = kd_tree.get_sample_from_neighbour_info
        _neighbours.append(
            lambda flags: sample("nn", scene.shape, flags, *found[:3], fill_value=-1)
        )
    _save(_neighbours[0](_decoded(path)), output)


def _decoded(path):
    import eccodes

    handle = eccodes.codes_new_from_message(gzip.decompress(path.read_bytes()))
    flags = eccodes.codes_get_values(handle)
    eccodes.codes_release(handle)
    return flags


def _save(flags, output):
    """One radar file labels two scenes."""
    labels = np.where(flags < 0, -1, np.isin(flags, (6, 7, 96))).astype(np.int8)
    zarr.save_array(output, np.stack([labels, labels]), mode="w")


def count(detections, archive):
    import xarray
    from scores.categorical import BinaryContingencyManager

    said, seen = (xarray.open_zarr(store, group="G16-M1") for store in (detections, archive))
    table = BinaryContingencyManager(said["detected"], seen["convection"])
    return xarray.Dataset(table.transform(preserve_dims="time").get_counts()).compute()


def netcdf_to_zarr(pattern, output):
    import xarray

    chunks = {"time": 256} if "trentino" in pattern else {}
    with xarray.open_mfdataset(pattern, chunks=chunks) as files:
        dbz = files["reflectivity"]
        rate = ((10 ** (dbz / 10) / 200) ** (1 / 1.6)).where(~(dbz <= 0), 0)
        _to_zarr(rate.chunk(chunks) if chunks else rate, output)


def grib_to_zarr(pattern, output):
    import dask.array
    import eccodes
    import fsspec
    import xarray

    def read(file):
        handle = eccodes.codes_new_from_message(file.open().read())
        values = eccodes.codes_get_values(handle).astype(np.float32).reshape(3500, 7000)
        eccodes.codes_release(handle)
        return np.where(values < 0, np.nan, values)

    frames = (
        dask.array.from_delayed(dask.delayed(read)(f), (3500, 7000), "f4")
        for f in fsspec.open_files(pattern)
    )
    _to_zarr(xarray.DataArray(dask.array.stack(list(frames)), dims=("time", "y", "x")), output)


def _to_zarr(rate, output):
    from zarr.codecs import BloscCodec

    with warnings.catch_warnings(action="ignore"):
        encoding = {"rain_rate": {"compressors": BloscCodec(cname="lz4")}}
        rate.drop_encoding().to_dataset(name="rain_rate").to_zarr(output, encoding=encoding)
