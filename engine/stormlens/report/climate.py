"""The page of `ot climatology`."""

import calendar
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray

from stormlens.archive.describe import counted
from stormlens.kernels.jit import Array
from stormlens.report.maps import Atlas
from stormlens.report.page import render

FREQUENT = ("#ffffff", "#fee08b", "#fc8d3c", "#d7191c", "#5b0b4d")
WATCHED = ("#ffffff", "#9ecae1", "#2171b5")
LARGE_SIDE, SMALL_SIDE = 1000, 360


def climatology_page(maps: Mapping[str, xarray.Dataset]) -> str:
    return render("climatology.html", pools={name: _pool(own) for name, own in maps.items()})


def _pool(maps: xarray.Dataset) -> dict[str, Any]:
    edges = [np.unique(maps[f"{axis}_bounds"].values) for axis in ("latitude", "longitude")]
    synthetic, assessed = bool(maps.attrs["synthetic"]), maps["assessed"].values
    large, small = (Atlas(edges[0], edges[1], side, synthetic) for side in (LARGE_SIDE, SMALL_SIDE))
    months = {month - 1: month.name.title() for month in calendar.Month}  # in any locale
    hours = {hour: f"{hour:02}:00" for hour in range(24)}
    return {
        "about": maps.attrs,
        "all": _panels(large, maps["frequency"].values[None], {0: "Frequency"}),
        "assessed": large.picture(np.where(assessed, assessed / assessed.max(), np.nan), WATCHED),
        "assessed_scale": (WATCHED, [0, counted(int(assessed.max()), "slot")]),
        "by": {
            "month": _panels(small, maps["frequency_by_month"].values, months),
            "local solar hour": _panels(small, maps["frequency_by_hour"].values, hours),
        },
    }


def _panels(atlas: Atlas, frequency: Array, names: Mapping[int, str]) -> dict[str, Any]:
    """On a scale of square roots, up to the 99th percentile of the cells with any top."""
    some = frequency[frequency > 0]
    highest = float(np.quantile(some, 0.99)) if len(some) else 0.01
    return {
        "scale": (FREQUENT, [f"{100 * highest * (n / 4) ** 2:.3g}%" for n in range(5)]),
        "pictures": [
            (name, atlas.picture(np.sqrt(frequency[n] / highest), FREQUENT))
            for n, name in names.items()
            if not np.isnan(frequency[n]).all()
        ],
    }
