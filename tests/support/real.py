"""NOAA's real files, and edited copies of them."""

import gzip
import os
import re
import shutil
from datetime import timedelta
from pathlib import Path

import h5py
import numpy as np

DATA = Path(os.environ.get("STORMLENS_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


def real_file(folder, pattern="*"):
    (path,) = (DATA / folder).glob(pattern)
    return path


def stamp(time):
    return f"{time:%Y%j%H%M%S}{time.microsecond // 100_000}"


def retimed_copy(source, folder, start, shift=(0, 0)):
    """A copy of an ABI file that starts at another time, rolled by so many 2 km pixels."""
    end = start + timedelta(seconds=6)
    name = re.sub(r"_s\d+_e\d+_c\d+", f"_s{stamp(start)}_e{stamp(end)}_c{stamp(end)}", source.name)
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(shutil.copyfile(source, Path(folder) / name))
    with h5py.File(path, "r+") as file:
        file.attrs["dataset_name"] = np.bytes_(name)
        for key, time in (("time_coverage_start", start), ("time_coverage_end", end)):
            file.attrs[key] = np.bytes_(f"{time:%Y-%m-%dT%H:%M:%S}.{stamp(time)[-1]}Z")
        if any(shift):
            zoom = file["Rad"].shape[0] // 500
            file["Rad"][...] = np.roll(file["Rad"][...], np.multiply(shift, zoom), axis=(0, 1))
    return path


def retimed_radar(folder, time):
    """The real PrecipFlag file with another time, in its name and in its section 1."""
    content = bytearray(gzip.decompress(real_file("mrms/flag").read_bytes()))
    content[28:35] = time.year.to_bytes(2) + bytes(time.timetuple()[1:6])
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder) / f"MRMS_PrecipFlag_00.00_{time:%Y%m%d-%H%M%S}.grib2.gz"
    path.write_bytes(gzip.compress(content, 1))
    return path
