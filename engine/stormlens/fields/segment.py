"""`segment`: the objects in one variable of a store, as labels and as a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.physical import Grid
from stormlens.archive.placement import Placement
from stormlens.archive.plane import Plane
from stormlens.archive.scenes import Pixels
from stormlens.archive.schema import MISSING_LABEL, OBJECT_COUNT, SEGMENTS
from stormlens.archive.sector import Sector, scenes_like_mesoscale
from stormlens.archive.storage import PathLike
from stormlens.archive.window import Window
from stormlens.archive.writer import Writer, writing
from stormlens.errors import UsageError
from stormlens.fields import objects
from stormlens.fields.stored import FieldInputs, FieldJob, FieldScenes, Source
from stormlens.kernels.cells import MEASURES, Rule, find_cells, gaussian, renumber
from stormlens.kernels.geometry import degrees_under, pixel_areas, scan_angles
from stormlens.kernels.jit import Array
from stormlens.runtime import gpus
from stormlens.runtime.batches import WHOLE_SCENES, Batch
from stormlens.runtime.device import Gpu
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import chosen_scenes
from stormlens.runtime.update import TABLE, Outcome, update
from stormlens.settings import Segment, Select, parse

USUAL_THRESHOLDS = {
    "temperature": {"below": 235.0},
    "rain_rate": {"above": 1.0},
    **{name: {"above": 0.5} for name in ("probability", "detected", "convection")},
}
USUAL_DISTANCE = 10
MOST_PIXELS = 1 << 26  # of a scene, which is flooded whole: some 2.5 GB


def segment(store: PathLike, output: PathLike, **settings: Any) -> Outcome:
    """Write the objects in a store's `variable`. Settings: `settings.Segment`."""
    chosen = parse(Segment, settings).model_copy(update=WHOLE_SCENES)
    source, recorded = Source(store, chosen), decided(chosen)
    manifest = source.manifest(output, "segments", SEGMENTS, source.grid, recorded)
    inputs = FieldInputs(source, chosen)
    for index, slots in inputs.selected.sectors:
        pixels = Window.whole(index.sector.shape).zoomed(source.variable.zoom).size
        if len(slots) and pixels > MOST_PIXELS:
            raise UsageError(
                f"{chosen.variable} of {index.sector.name} has {pixels:,} pixels a scene, and the "
                f"limit is {MOST_PIXELS:,}. Use stormlens.watershed on chunks, or a 2 km variable."
            )
    with writing(output, manifest) as target, start_engine(chosen, [store, output]) as engine:
        rule, unlisted = rule_of(recorded), _unlisted(target, chosen)
        job = WriteSegments(SEGMENTS, rule, chosen.min_area, source.grid, manifest.plane, unlisted)
        outcome = update(engine, job, inputs, target, chosen)
        count = int(chosen_scenes(target, Select()).column(OBJECT_COUNT.name).sum())
    log.info("%s lists %s", target.storage.place(objects.FOLDER), counted(count, "object"))
    return outcome


def decided(settings: Segment) -> dict[str, Any]:
    """All that decides the objects, with the defaults filled in."""
    given = settings.model_dump(include={"above", "below"}, exclude_none=True)
    if not (threshold := given or USUAL_THRESHOLDS.get(settings.variable)):
        raise UsageError(f"{settings.variable} has no usual threshold. Give above or below.")
    distance = None if settings.prominence else settings.min_distance or USUAL_DISTANCE
    others = settings.model_dump(include={"smoothing", "prominence", "connectivity", "min_area"})
    return {"above": None, "below": None} | threshold | {"min_distance": distance} | others


def rule_of(decided: Mapping[str, Any]) -> Rule:
    sign, limit = (1, decided["below"]) if decided["above"] is None else (-1, -decided["above"])
    return Rule(
        gaussian(decided["smoothing"]),
        np.float32(sign),
        np.float32(limit),
        decided["min_distance"] or 0,
        np.float32(decided["prominence"] or 0),
        decided["connectivity"],
    )


def _unlisted(target: Writer, settings: Segment) -> Array:
    """The times of the stored scenes whose objects the table has lost."""
    chosen = chosen_scenes(target, settings.model_copy(update={"bbox": None})).sectors
    lost = [times for sector in chosen for times in objects.unlisted(*sector).values()]
    return np.concatenate([np.empty(0, np.int64), *lost])


@dataclass(frozen=True)
class WriteSegments(FieldJob):
    rule: Rule
    min_area: int
    grid: Grid
    plane: Plane | None
    unlisted: Array
    label = "segmenting"

    def pending(self, offered: Array, stored: Array) -> Array:
        again = offered["layers"] * np.isin(offered["time"], self.unlisted)
        return np.asarray(super().pending(offered, stored) | again)

    def compute(self, batch: Batch, placement: Placement) -> tuple[Array, Pixels]:
        if isinstance(batch.device, Gpu):
            gpus.require_libraries(gpus.SEGMENT_LIBRARIES)
        scenes = cast(FieldScenes, batch.scenes)
        labels, tables = np.empty((len(scenes), *scenes.shape), np.int32), []
        fields = (
            field
            for some in scenes.split(scenes_like_mesoscale(scenes.shape))
            for field in some.read(["field"], batch.tile)["field"]
        )
        for field, row, target in zip(fields, scenes.rows, labels, strict=True):
            found, measures = batch.device.run(find_cells, field, self.rule)
            kept = measures[:, MEASURES.index("area")] >= self.min_area
            renumber(found, np.append(0, kept.cumsum() * kept), field, MISSING_LABEL, target)
            tables.append(self._objects(row, measures[kept]))
            row[OBJECT_COUNT.name] = len(tables[-1])
        return scenes.rows, {"labels": labels, TABLE: np.concatenate(tables)}

    def save_tables(self, sector: Sector, rows: Array, tables: list[Array]) -> None:
        objects.replace_objects(sector.storage, sector.name, rows["time"], np.concatenate(tables))

    def _objects(self, scene: np.void, measures: Array) -> Array:
        table = np.empty(len(measures), objects.ROW)
        table["time"], table["label"] = scene["time"], np.arange(1, len(table) + 1)
        for name, values in zip(MEASURES, measures.T, strict=True):
            table[name] = values
        centres = self.grid.scan_pixels(
            *(measures[:, MEASURES.index(f"centroid_{a}")] for a in "yx")
        )
        if self.plane:
            degrees, km2 = self.plane.degrees(*centres), self.plane.pixel_km(*centres).prod(axis=0)
        else:
            angles = scan_angles(scene["x_origin"], scene["y_origin"], *centres)
            east = np.full(len(table), scene["projection_longitude"])
            degrees, km2 = degrees_under(*angles, east, np.zeros(len(table))), pixel_areas(*angles)
        table["latitude"], table["longitude"] = degrees
        table["area_km2"] = table["area"] * km2 * self.grid.row_step * self.grid.column_step
        return table
