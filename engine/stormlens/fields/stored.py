"""What the jobs on one variable of a store have in common."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from stormlens.archive.manifest import Kind, Manifest
from stormlens.archive.physical import Grid, Physical, physical_variable
from stormlens.archive.scenes import Pixels, Scenes, StoredScenes
from stormlens.archive.schema import CONVECTION, POSITION, SOURCE_HASH, Layer, schema_of
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store, open_store, reference_to
from stormlens.archive.window import Shape, Window
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array, Empty
from stormlens.runtime.inputs import Inputs
from stormlens.runtime.selection import Box, describe, inside_box, inside_radar_box, select_stored
from stormlens.runtime.update import WriteJob
from stormlens.settings import OfVariable

HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class FieldScenes(Scenes):
    """Scenes of the output, each with the variable that it is made from."""

    source: StoredScenes
    variable: Physical
    outside: Callable[[Array, Window], Array] | None
    """Of the box, for index rows and a window."""

    @property
    def work_shape(self) -> Shape:
        return self.source.shape

    @property
    def field_window(self) -> Window:
        return Window.whole(self.source.shape).zoomed(self.variable.zoom)

    def take(self, chosen: Array) -> Self:
        return replace(super().take(chosen), source=self.source.take(chosen))

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        """`window` is in the variable's own pixels. Those outside the box are missing."""
        zoom = self.variable.zoom
        top, bottom, left, right = window
        stored = Window(top // zoom, -(-bottom // zoom), left // zoom, -(-right // zoom))
        values = self.variable.read(self.source, stored)
        if self.outside:
            outside = self.outside(self.source.rows, stored)
            values[outside.repeat(zoom, axis=1).repeat(zoom, axis=2)] = np.nan
        return dict.fromkeys(variables, values[window.within(stored.zoomed(zoom))])


@dataclass(frozen=True)
class FieldJob(WriteJob):
    """A scene is made again when anything of its source's layer has changed."""

    layer: Layer
    why_left_out = "the source lacks the variable there."

    def pending(self, offered: Array, stored: Array) -> Array:
        changed = offered[SOURCE_HASH.name] != stored[SOURCE_HASH.name]
        return np.asarray(offered["layers"] * (changed | (stored["layers"] == 0)))

    def repairs(self, offered: Array, stored: Array, lost: Array) -> Array:
        return np.asarray(lost & offered["layers"])

    def lacking(self, offered: Array, stored: Array) -> Array:
        return np.asarray((offered["layers"] | stored["layers"]) == 0)


class Source:
    """One variable of a store."""

    def __init__(self, store: PathLike, settings: OfVariable) -> None:
        self.store, self._settings = open_store(store), settings
        self.variable = physical_variable(self.store.schema, settings.variable, self.store.path)
        self.grid = Grid.of(self.store.manifest).zoomed(self.variable.zoom)

    def manifest(
        self, output: PathLike, kind: Kind, layer: Layer, grid: Grid, own: Mapping[str, Any]
    ) -> Manifest:
        made, box = self.store.manifest, self._settings.bbox
        theirs = made.label_settings if self.variable.layer == CONVECTION else made.settings
        recorded = {"variable": self._settings.variable, **own, "bbox": box and list(box)}
        recorded |= {"grid": list(grid)} | {f"source_{k}": v for k, v in theirs.items()}
        return Manifest(
            kind=kind,
            layers=(layer.name,),
            synthetic=made.synthetic,
            plane=made.plane,
            settings=recorded,
            source=reference_to(self.store, output),
        )


class FieldInputs(Inputs):
    def __init__(
        self, source: Source, settings: OfVariable, stride: Sequence[int] = (1, 1)
    ) -> None:
        super().__init__()
        self.selected = select_stored(source.store, settings)
        if not (self.selected.column("layers") & source.variable.layer.bit).any():
            raise StormlensError(
                f"No scene of {source.store.path}{describe(settings)} has {settings.variable} yet. "
                "See what it holds with `stormlens info`."
            )
        self._variable, self._stride = source.variable, stride
        made = source.store.manifest
        self._outside = partial(_outside, settings.bbox, made) if settings.bbox else None

    def slabs(self, target: Store) -> Iterator[Scenes]:
        (layer,), variable = target.schema.layers, self._variable
        for scenes in self.selected:
            rows = schema_of(layer.name).blank_rows(len(scenes))
            for name in ("time", *(column.name for column in POSITION)):
                rows[name] = scenes.rows[name]
            rows["layers"] = layer.bit * variable.layer.within(scenes.rows)
            rows[SOURCE_HASH.name] = _hash_of(variable.layer, scenes.rows)
            sides = zip(scenes.shape, self._stride, strict=True)
            height, width = (-(-side * variable.zoom // step) for side, step in sides)
            place = scenes.sector, (height, width), rows, scenes.addresses
            yield FieldScenes(*place, scenes, variable, self._outside)


def _outside(box: Box, made: Manifest, rows: Array, window: Window) -> Array:
    if not made.plane:
        return ~inside_box(box, rows, window)
    inside = inside_radar_box(box, made.plane, Grid.of(made), window)
    return np.broadcast_to(~inside, (len(rows), *window.shape))


def _hash_of(layer: Layer, rows: Array) -> Array:
    """The columns hold the layer's checksums and calibration."""
    total = np.zeros(len(rows), np.uint64)
    for column in (*POSITION, *layer.columns):
        total = (total ^ rows[column.name].view(f"u{rows[column.name].itemsize}")) * HASH_FACTOR
        total ^= total >> np.uint64(32)
    return total.view(np.int64)
