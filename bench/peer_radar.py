"""Labels and their counts as a capable user would make them: ecCodes, Zarr and scores."""

import gzip

import eccodes
import numpy as np
import xarray
import zarr
from scores.categorical import BinaryContingencyManager


def nearest_cells(latitude, longitude):
    """Worked out once for the sector, before the clock starts."""
    rows = np.rint((54.995 - latitude) * 100).astype(np.int32)
    return rows * 7000 + np.rint((longitude % 360 - 230.005) * 100).astype(np.int32)


def label(path, cells, output):
    """One radar file labels two scenes."""
    handle = eccodes.codes_new_from_message(gzip.decompress(path.read_bytes()))
    flags = eccodes.codes_get_values(handle)[cells]
    eccodes.codes_release(handle)
    labels = np.where(flags < 0, -1, np.isin(flags, (6, 7, 96))).astype(np.int8)
    zarr.save_array(output, np.stack([labels, labels]), mode="w")


def count(detections, archive):
    said, seen = (xarray.open_zarr(store, group="G16-M1") for store in (detections, archive))
    table = BinaryContingencyManager(said["detected"], seen["convection"])
    return xarray.Dataset(table.transform(preserve_dims="time").get_counts()).compute()
