"""The climatology's sums by month and by local solar hour, and the Dataset that they give."""

import numpy as np
import pandas as pd
import xarray

from stormlens.archive.window import Window
from stormlens.catalog.cells import Globe
from stormlens.kernels.frequency import ASSESSED, WHOLE, WITH_TOP, add_runs
from stormlens.kernels.jit import Array
from stormlens.readers.noaa_folders import HOUR_MS
from stormlens.runtime.selection import Box, contains

MONTHS, HOURS = 12, 24
CONDITION = "; conditional on a mesoscale sector being aimed there, which is mostly at storms"


class Totals:
    """Over as much of the globe as has been seen."""

    def __init__(self, globe: Globe, slot_ms: int) -> None:
        self._globe, self._slot_ms = globe, slot_ms
        self._extent: Window | None = None
        self._steps: Array = np.zeros(0, np.int64)

    def add(self, records: pd.DataFrame) -> None:
        """Of one day."""
        if not len(records := records[records["length"] > 0]):
            return
        runs, globe = np.ascontiguousarray(records[["first", "length", "share"]]), self._globe
        rows, columns = np.divmod(runs[:, 0], globe.width)
        extent = self._include(
            Window(rows.min(), rows.max() + 1, columns.min(), (columns + runs[:, 1]).max() + 1)
        )
        middle_ms = records["slot"].to_numpy() * self._slot_ms + self._slot_ms // 2
        month = int(
            middle_ms[0].astype("datetime64[ms]").astype("datetime64[M]").astype(int) % MONTHS
        )
        hours = middle_ms % (HOURS * HOUR_MS) / HOUR_MS + globe.centres(1, np.array(0)) / 15
        corner = int(extent.top), int(extent.left)
        add_runs(self._steps, runs, month, hours, corner, globe.width, globe.degrees)

    def _include(self, new: Window) -> Window:
        old = self._extent or new
        extent = Window(*(end(a, b) for end, a, b in zip((min, max) * 2, old, new, strict=True)))
        if extent != self._extent:
            steps = np.zeros((MONTHS + HOURS, *extent.shape, 2), np.int64)
            if self._extent:
                steps[(*old.within(extent), slice(None))] = self._steps
            self._extent, self._steps = extent, steps
        return extent

    def dataset(self, box: Box | None, is_conditional: bool) -> xarray.Dataset | None:
        """None if no cell was assessed. The totals are spent."""
        if not (extent := self._extent):
            return None
        totals, self._steps, self._extent = self._steps, np.zeros(0, np.int64), None
        for plane in totals:
            np.cumsum(plane, axis=1, out=plane)
        north = self._globe.centres(0, np.arange(extent.top, extent.bottom))
        east = self._globe.centres(1, np.arange(extent.left, extent.right))
        if box:
            totals[:, ~contains(box, north[:, None], east)] = 0
        if not (seen := totals[:MONTHS, ..., ASSESSED].any(axis=0)).any():
            return None
        rows, columns = (slice(own.min(), own.max() + 1) for own in seen.nonzero())
        totals, north, east = totals[:, rows, columns], north[rows], east[columns]
        months, hours, condition = totals[:MONTHS], totals[MONTHS:], CONDITION * is_conditional
        east = east + 360 * (east[0] < -180)  # so that it rises across the date line
        hour = {"long_name": "start of the hour of local mean solar time", "units": "h"}
        return xarray.Dataset(
            {
                **_variables(months.sum(axis=0), (), condition),
                **_variables(months, ("month",), condition),
                **_variables(hours, ("hour",), condition),
            },
            {
                "month": (
                    "month",
                    np.arange(1, MONTHS + 1, dtype=np.int32),
                    {"long_name": "month, UTC"},
                ),
                "hour": ("hour", np.arange(HOURS, dtype=np.int32), hour),
                **self._axis("latitude", north, "degrees_north", "Y"),
                **self._axis("longitude", east, "degrees_east", "X"),
            },
        )

    def _axis(self, name: str, centres: Array, units: str, axis: str) -> dict[str, xarray.Variable]:
        about = {"standard_name": name, "units": units, "axis": axis, "bounds": f"{name}_bounds"}
        bounds = centres[:, None] + np.array([-0.5, 0.5]) * self._globe.degrees
        return {
            name: xarray.Variable(name, centres.round(8), about),
            about["bounds"]: xarray.Variable((name, "side"), bounds.round(8)),
        }


def _variables(totals: Array, by: tuple[str, ...], condition: str) -> dict[str, xarray.Variable]:
    shape = totals.shape[:-1]
    assessed = totals[..., ASSESSED].astype(np.int32)
    frequency, with_top = np.full(shape, np.nan, np.float32), np.zeros(shape, np.float32)
    for plane in np.ndindex(shape[:-2]):  # all of a fine grid would take gigabytes in float64
        with_top[plane] = slots = totals[plane][..., WITH_TOP] / WHOLE
        np.divide(slots, assessed[plane], out=frequency[plane], where=assessed[plane] > 0)
    values = {
        "frequency": (
            frequency,
            f"share of the assessed time with an overshooting top in the cell{condition}",
        ),
        "assessed": (assessed, "time slots in which the cell was assessed"),
        "with_top": (with_top, "of those, the slots with a top, each by its share of scenes"),
    }
    return {
        "_by_".join([name, *by]): xarray.Variable(
            (*by, "latitude", "longitude"), own, {"long_name": meaning, "units": "1"}
        )
        for name, (own, meaning) in values.items()
    }
