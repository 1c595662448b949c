"""A store's variables in physical units, and where their pixels lie."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self, cast

import numpy as np

from stormlens.archive.manifest import Manifest
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import Layer, Schema
from stormlens.archive.window import Window
from stormlens.errors import UsageError
from stormlens.kernels.geometry import scan_angles
from stormlens.kernels.jit import Array, Real

Reader = Callable[[Scenes, Window], Array]
FROM_COUNTS: dict[str, tuple[str, Reader, dict[str, str]]] = {
    "visible_counts": (
        "reflectance",
        Scenes.reflectance,
        {"long_name": "channel 2 reflectance factor, not sun-corrected", "units": "1"},
    ),
    "infrared_counts": (
        "temperature",
        Scenes.temperature,
        {"standard_name": "toa_brightness_temperature", "units": "K"},
    ),
}


class Physical(NamedTuple):
    layer: Layer
    read: Reader
    """float32, with NaN for missing."""
    zoom: int
    attributes: dict[str, Any]


class Grid(NamedTuple):
    """The centres of a store's pixels, in pixels of the 2 km scan or radar grid behind it."""

    first_row: float = 0.0
    first_column: float = 0.0
    row_step: float = 1.0
    column_step: float = 1.0

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(*cast(list[float], manifest.settings.get("grid", [])))

    def within(self, inner: "Grid") -> "Grid":
        """A grid that is given in the pixels of this one."""
        row, column = self.scan_pixels(inner.first_row, inner.first_column)
        return Grid(
            row, column, self.row_step * inner.row_step, self.column_step * inner.column_step
        )

    def zoomed(self, zoom: int) -> "Grid":
        first = (1 / zoom - 1) / 2
        return self.within(Grid(first, first, 1 / zoom, 1 / zoom))

    def scan_pixels(self, rows: Real, columns: Real) -> tuple[Real, Real]:
        return self.first_row + rows * self.row_step, self.first_column + columns * self.column_step

    def centres(self, window: Window) -> tuple[Array, Array]:
        """Of its rows and of its columns."""
        rows, columns = np.arange(window.top, window.bottom), np.arange(window.left, window.right)
        return self.scan_pixels(rows, columns)

    def angles(self, x_origin: float, y_origin: float, window: Window) -> tuple[Array, Array]:
        return scan_angles(x_origin, y_origin, *self.centres(window))


def physical_variables(schema: Schema) -> dict[str, Physical]:
    found = {}
    for name, (layer, variable) in schema.variables.items():
        if name in FROM_COUNTS:
            physical, reader, about = FROM_COUNTS[name]
            found[physical] = Physical(layer, reader, variable.zoom, about)
        elif not variable.zero_unless:
            about = dict(variable.attributes)
            reader = partial(_unpacked, name, variable.fill, about.pop("scale_factor", None))
            found[name] = Physical(layer, reader, variable.zoom, about)
    return found


def physical_variable(schema: Schema, name: str, store: str) -> Physical:
    if name not in (variables := physical_variables(schema)):
        raise UsageError(f"{store} has no variable {name}. It has {', '.join(variables)}.")
    return variables[name]


def _unpacked(name: str, fill: float, scale: Any, scenes: Scenes, window: Window) -> Array:
    stored = scenes.read([name], window)[name]
    if stored.dtype == np.float32:
        return stored
    values = (stored * scale if scale else stored).astype(np.float32)
    values[stored == fill] = np.nan
    return values
