"""Small radar files, written as services write them."""

import numpy as np
import xarray

START = np.datetime64("2021-06-01T12:00", "ns")


def at(minutes):
    return START + (np.asarray(minutes) * 60).astype("timedelta64[s]")


def showers(frames=3, shape=(12, 16), seed=0):
    """mm/h in steps of a quarter, mostly dry, with a corner that radar does not see."""
    random = np.random.default_rng(seed)
    rain = (random.integers(-40, 40, (frames, *shape)).clip(0) / 4).astype(np.float32)
    rain[:, 0, :2] = np.nan
    return rain


def dataset(values, minutes=None, name="rain", units="mm h-1", km=2.0):
    frames, height, width = values.shape
    return xarray.Dataset(
        {name: (("time", "y", "x"), values, {"units": units})},
        {
            "time": at(5 * np.arange(frames) if minutes is None else minutes),
            "y": ("y", -km * np.arange(height), {"units": "km"}),
            "x": ("x", km * np.arange(width), {"units": "km"}),
        },
    )


def save(data, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    data.to_netcdf(path, **options)
    return path
