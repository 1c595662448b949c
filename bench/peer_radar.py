"""Labels and their counts as a capable user would make them: ecCodes, Zarr and scores."""

import gzip

import eccodes
import numpy as np
import xarray
import zarr
from scores.categorical import BinaryContingencyManager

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
    handle = eccodes.codes_new_from_message(gzip.decompress(path.read_bytes()))
    flags = eccodes.codes_get_values(handle)
    eccodes.codes_release(handle)
    return flags


def _save(flags, output):
    """One radar file labels two scenes."""
    labels = np.where(flags < 0, -1, np.isin(flags, (6, 7, 96))).astype(np.int8)
    zarr.save_array(output, np.stack([labels, labels]), mode="w")


def count(detections, archive):
    said, seen = (xarray.open_zarr(store, group="G16-M1") for store in (detections, archive))
    table = BinaryContingencyManager(said["detected"], seen["convection"])
    return xarray.Dataset(table.transform(preserve_dims="time").get_counts()).compute()
