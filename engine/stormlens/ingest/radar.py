"""`ingest radar`: gridded radar into an archive, as mm/h."""

from typing import Any

import numpy as np

from stormlens.archive.manifest import Manifest
from stormlens.archive.placement import Placement
from stormlens.archive.scenes import Pixels
from stormlens.archive.schema import RAIN
from stormlens.archive.storage import PathLike
from stormlens.archive.writer import writing
from stormlens.ingest.radar_inputs import RadarFiles
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import count_rain
from stormlens.readers.sources import Sources, as_list
from stormlens.runtime.batches import WHOLE_SCENES, Batch
from stormlens.runtime.engine import start_engine
from stormlens.runtime.update import Outcome, WriteJob, update
from stormlens.settings import IngestRadar, parse


def ingest_radar(sources: Sources, output: PathLike, **settings: Any) -> Outcome:
    """Add CF netCDF, Zarr or MRMS PrecipRate to an archive. Settings: `settings.IngestRadar`."""
    chosen, listed = parse(IngestRadar, settings).model_copy(update=WHOLE_SCENES), as_list(sources)
    with (
        writing(output, radar_manifest(chosen)) as archive,
        start_engine(chosen, [*listed, output], has_kernels=False) as engine,
    ):
        inputs = RadarFiles(listed, chosen, engine, archive)
        archive.amend(plane=inputs.plane)
        inputs.compare_with_stored(archive)
        outcome = update(engine, StoreRain(), inputs, archive, chosen)
        inputs.remember_settled(archive)
    return outcome


def radar_manifest(settings: IngestRadar, synthetic: bool = False) -> Manifest:
    recorded = settings.model_dump(mode="json", include={"z_r", "no_echo", "bbox"})
    return Manifest(kind="radar", layers=("rain",), settings=recorded, synthetic=synthetic)


class StoreRain(WriteJob):
    label = "ingesting"
    batch_factor = 16  # a source chunk at the end of a batch is inflated for the next one too

    def pending(self, offered: Array, stored: Array) -> Array:
        """The source raises the revision of a frame that has changed."""
        new = (stored["layers"] == 0) | (offered["revision"] > stored["revision"])
        return np.asarray(RAIN.bit * new)

    def repairs(self, offered: Array, stored: Array, lost: Array) -> Array:
        return lost

    def compute(self, batch: Batch, placement: Placement) -> tuple[Array, Pixels]:
        rows, pixels = batch.scenes.rows, batch.scenes.read(["rain_rate"], batch.tile)
        rows["covered_pixels"], rows["wet_pixels"] = count_rain(pixels["rain_rate"])
        return rows, pixels
