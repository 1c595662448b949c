"""Opening netCDF or Zarr, with no value decoded."""

import gzip
import io
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import xarray

from stormlens.archive.s3 import is_s3
from stormlens.errors import BadFilesError, FileFormatError, SetAside
from stormlens.readers import hdf5
from stormlens.readers.cf_grid import Variables
from stormlens.readers.opening import LARGEST_DOWNLOAD_BYTES, damaged, opened

RAW: Any = {"decode_cf": False, "cache": False, "create_default_indexes": False}
_NETCDF_LOCK = threading.Lock()  # xarray locks the library's reads, but not all of its opening


@contextmanager
def variables_of(url: str, formats: str) -> Iterator[Variables]:
    """A folder's URL ends in a slash, and is Zarr."""
    if url.endswith("/"):
        try:
            if is_s3(url):
                raise FileFormatError("is Zarr on S3, which is not read. Copy it to a folder.")
            with hdf5.naming_damage():
                options = RAW | {"consolidated": False}
                yield dict(xarray.open_dataset(_zarr(url), engine="zarr", **options).variables)
        except FileFormatError as error:
            raise BadFilesError(SetAside(url, str(error))) from None
        return
    with opened(url) as stream:
        source: Any = stream
        if stream.read(2) == b"\x1f\x8b":
            stream.seek(0)
            try:
                source = io.BytesIO(gzip.GzipFile(fileobj=stream).read(LARGEST_DOWNLOAD_BYTES))
            except (EOFError, gzip.BadGzipFile, zlib.error) as error:
                raise damaged(error) from None
        source.seek(0)
        signature = source.read(len(hdf5.SIGNATURE))
        source.seek(0)
        # The netCDF library opens no name whose bytes are not text in this locale.
        is_local = source is stream and "://" not in url and url.isprintable()
        if signature[:4] in (b"CDF\x01", b"CDF\x02"):
            # The netCDF library would read the lost end of such a file as zeros, and so as values.
            with hdf5.naming_damage():
                copy = io.BytesIO(source.read())
                yield dict(xarray.open_dataset(copy, engine="scipy", **RAW).variables)
        elif signature == hdf5.SIGNATURE:
            with _NETCDF_LOCK, hdf5.naming_damage():
                try:
                    whole = url if is_local else source.read()
                    dataset = xarray.open_dataset(whole, engine="netcdf4", **RAW)
                except OSError as error:
                    with hdf5.netcdf(url if is_local else "memory://", source):  # names the fault
                        raise damaged(error.strerror) from None
                with dataset:
                    yield dict(dataset.variables)
        else:
            raise FileFormatError(f"is not {formats}.")


def _zarr(url: str) -> Any:
    """Zarr reads any text as a URL, and so cuts a path short at a # or a ?."""
    from zarr.storage import LocalStore  # slow to load, and most radar is netCDF

    return url if "://" in url else LocalStore(url, read_only=True)
