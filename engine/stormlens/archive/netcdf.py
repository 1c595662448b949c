"""A result as CF netCDF, with what made it."""

from collections.abc import Mapping
from typing import Any

import xarray

from stormlens.version import __version__


def described(
    dataset: xarray.Dataset, title: str, synthetic: bool, settings: Mapping[str, Any]
) -> xarray.Dataset:
    return dataset.assign_attrs(
        Conventions="CF-1.11",
        title=title + " (synthetic data)" * synthetic,
        source=f"stormlens {__version__}",
        synthetic=int(synthetic),
        **{name: value for name, value in settings.items() if value is not None},
    )


def netcdf_bytes(dataset: xarray.Dataset) -> bytes:
    encoding: dict[Any, Any] = {name: {"zlib": True, "complevel": 1} for name in dataset.data_vars}
    axes = (name for name in dataset.variables if name in dataset.dims or "_bounds" in str(name))
    encoding |= {name: {"_FillValue": None} for name in axes}
    return bytes(dataset.to_netcdf(engine="netcdf4", encoding=encoding))
