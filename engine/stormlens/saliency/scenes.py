"""An archive's scenes as items to explain, and as pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from PIL import Image

from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import POSITION, Layer, time_text
from stormlens.archive.store import Store
from stormlens.archive.window import Shape
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.report.pictures import KELVIN_RANGE, greys
from stormlens.report.rain import rain_colours
from stormlens.runtime.selection import select_stored
from stormlens.saliency.subject import Item, row_keys, scene_id
from stormlens.settings import Select


def scenes_with(
    store: Store, settings: Select, layers: Sequence[Layer]
) -> tuple[Shape, list[str], Iterator[Item]]:
    """The shape, ids and items of the chosen scenes that have these layers."""
    needed = sum({layer.bit for layer in layers})
    chosen = select_stored(store, settings).where(lambda own: own.rows["layers"] & needed == needed)
    sectors = [(index, slots) for index, slots in chosen.sectors if len(slots)]
    if not sectors:
        names = " and ".join(dict.fromkeys(layer.name for layer in layers))
        raise StormlensError(f"None of these scenes of {store.path} has its {names} data.")
    if len({index.sector.shape for index, _ in sectors}) > 1:
        names = ", ".join(index.sector.name for index, _ in sectors)
        raise UsageError(f"The scenes of {names} differ in size. Name one as the sector.")
    ids = [
        scene_id(i.sector.name, time) for i, slots in sectors for time in i.column("time")[slots]
    ]
    columns = [
        column.name for column in (*POSITION, *(c for layer in layers for c in layer.columns))
    ]
    items = (
        Item(scene_id(scene.sector, time := scene.rows["time"][0]), scene, key, time_text(time))
        for slab in chosen
        for scene, key in zip(slab.split(1), row_keys(slab.rows, columns), strict=True)
    )
    return sectors[0][0].sector.shape, ids, items


def together(items: Sequence[Item]) -> Iterator[Scenes]:
    """The items' scenes in runs of one sector, so that a chunk of several is decoded once."""
    for _, run in groupby((item.source for item in items), lambda scene: scene.sector):
        first = (scenes := list(run))[0]
        rows = np.concatenate([own.rows for own in scenes], dtype=first.rows.dtype)
        yield replace(first, rows=rows, addresses=np.concatenate([own.addresses for own in scenes]))


def picture_of(variable: str, values: Array) -> Image.Image:
    if variable == "rain_rate":
        return Image.fromarray(rain_colours(values))
    if variable == "temperature":
        return Image.fromarray(greys(values, *KELVIN_RANGE[::-1]))
    return Image.fromarray(greys(values, np.nanmin(values), np.nanmax(values)))
