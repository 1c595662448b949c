"""`ot features`: a model's features as a store."""

from dataclasses import dataclass
from typing import Any

from stormlens.archive import schema
from stormlens.archive.scenes import Pixels
from stormlens.archive.storage import PathLike
from stormlens.kernels.jit import Array
from stormlens.kernels.parts import EXTENDED_FEATURES
from stormlens.overshoot.derive import DeriveJob, derive
from stormlens.overshoot.scan import extract_features
from stormlens.readers.sources import Sources
from stormlens.runtime.batches import Batch
from stormlens.runtime.update import Outcome
from stormlens.settings import MAX_VISIBLE_ZENITH_DEG, Features, parse


def ot_features(sources: Sources, output: PathLike, **settings: Any) -> Outcome:
    """Write the features of an archive, or of NOAA's files. Settings: `settings.Features`."""
    chosen = parse(Features, settings)
    job = WriteFeatures(chosen.bbox, chosen.feature_set == "extended")
    return derive(job, sources, output, chosen, recorded_features(chosen))


def recorded_features(settings: Features) -> dict[str, Any]:
    name = "Mitchell et al. 2025" + ", extended" * (settings.feature_set == "extended")
    return {"features": name, "max_zenith": MAX_VISIBLE_ZENITH_DEG}


@dataclass(frozen=True)
class WriteFeatures(DeriveJob):
    extended: bool

    label = "features"
    kind = "features"

    @property
    def makes(self) -> tuple[schema.Layer, ...]:
        return (schema.FEATURES, schema.EXTENDED)[: 1 + self.extended]

    def derive(self, batch: Batch) -> tuple[Array, Pixels]:
        tally, values = extract_features(batch, MAX_VISIBLE_ZENITH_DEG, self.box, self.extended)
        pixels = dict(zip(EXTENDED_FEATURES, values, strict=False))
        return self.tallied_rows(batch.scenes, tally), pixels
