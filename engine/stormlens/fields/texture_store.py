"""`texture`: co-occurrence features of one variable of a store, as a store."""

from dataclasses import dataclass
from itertools import product
from typing import Any, cast

import numpy as np

from stormlens.archive.physical import Grid
from stormlens.archive.placement import Placement
from stormlens.archive.scenes import Pixels
from stormlens.archive.schema import texture_layer
from stormlens.archive.sector import scenes_like_mesoscale
from stormlens.archive.storage import PathLike
from stormlens.archive.window import Window
from stormlens.archive.writer import writing
from stormlens.errors import UsageError
from stormlens.fields.stored import FieldInputs, FieldJob, FieldScenes, Source
from stormlens.fields.windows import Windows
from stormlens.kernels.jit import Array
from stormlens.kernels.texture import reach
from stormlens.runtime.batches import Batch
from stormlens.runtime.engine import start_engine
from stormlens.runtime.update import Outcome, update
from stormlens.settings import Cooccurrence, Texture, parse

USUAL_RANGES = {
    "temperature": (180.0, 330.0),
    "reflectance": (0.0, 1.0),
    "rain_rate": (0.0, 32.0),
    "brightness": (0.0, 255.0),
    **dict.fromkeys(("cool_contrast", "probability", "detected", "convection"), (0.0, 1.0)),
}
MOST_VARIABLES = 144
LARGEST_SIDE_READ = 4096


def texture_store(store: PathLike, output: PathLike, **settings: Any) -> Outcome:
    """Write the texture of a store's `variable`. Settings: `settings.Texture`."""
    chosen = parse(Texture, settings)
    source, job = Source(store, chosen), texture_job(chosen)
    centres = Grid(job.windows.centre(0), job.windows.centre(1), *chosen.stride)
    recorded = chosen.model_dump(mode="json", include=set(Cooccurrence.model_fields))
    recorded["value_range"] = list(job.windows.value_range)
    manifest = source.manifest(output, "texture", job.layer, source.grid.within(centres), recorded)
    inputs = FieldInputs(source, chosen, chosen.stride)
    with writing(output, manifest) as target, start_engine(chosen, [store, output]) as engine:
        return update(engine, job, inputs, target, chosen)


def texture_job(settings: Texture) -> "WriteTexture":
    value_range = settings.value_range or USUAL_RANGES.get(settings.variable)
    if not value_range:
        raise UsageError(f"{settings.variable} has no usual range. Give value_range, as LOW,HIGH.")
    windows = Windows.of(settings, value_range)
    tags = product(
        *(
            [f"_{axis[0]}{str(n).removesuffix('.0')}" for n in values]
            for axis, values in windows.axes.items()
        )
    )
    names = [name + "".join(tag).replace(".", "p") for tag in tags for name in settings.features]
    if len(names) > MOST_VARIABLES:
        raise UsageError(
            f"That would be {len(names):,} variables, and a store takes {MOST_VARIABLES}. Choose "
            "fewer features, distances or angles."
        )
    return WriteTexture(texture_layer(names), windows)


@dataclass(frozen=True)
class WriteTexture(FieldJob):
    windows: Windows
    label = "texture"

    def compute(self, batch: Batch, placement: Placement) -> tuple[Array, Pixels]:
        scenes, names = cast(FieldScenes, batch.scenes), [v.name for v in self.layer.variables]
        # With a stride, a small output comes from much input, so that is read in parts.
        down, right = (max(LARGEST_SIDE_READ // step, 1) for step in self.windows.settings.stride)
        parts = [cell.overlap(batch.tile) for cell in batch.tile.cells((down, right))]
        size = scenes_like_mesoscale(scenes.field_window.shape, max(batch.device.scenes_at_once, 4))
        if len(parts) == 1 and len(scenes) <= size:
            return scenes.rows, dict(zip(names, self._of(batch, scenes, batch.tile), strict=True))
        values = np.empty((len(names), len(scenes), *batch.tile.shape), np.float32)
        for (number, some), part in product(enumerate(scenes.split(size)), parts):
            target = values[:, number * size : (number + 1) * size]
            target[part.within(batch.tile)] = self._of(batch, some, part)
        return scenes.rows, dict(zip(names, values, strict=True))

    def _of(self, batch: Batch, scenes: FieldScenes, part: Window) -> Array:
        windows, whole = self.windows, scenes.field_window
        top, left = windows.start(0, part.top), windows.start(1, part.left)
        height, width = reach(windows.plans[0][0], part.shape)
        # A last window that is narrower than the stride can lie wholly outside the scene.
        first_row, first_column = min(top, whole.bottom - 1), min(left, whole.right - 1)
        read = Window(first_row, top + height, first_column, left + width).overlap(whole)
        field = scenes.read(["field"], read)["field"]
        found = batch.device.run(
            windows.features, field, (top - read.top, left - read.left), part.shape
        )
        return found.reshape(-1, len(scenes), *part.shape)
