"""`ot features`: brightness, cool_contrast and temperature as a store."""

from typing import Any

from stormlens.archive import schema
from stormlens.archive.scenes import Pixels
from stormlens.archive.storage import PathLike
from stormlens.kernels.features import FEATURES
from stormlens.kernels.jit import Array
from stormlens.overshoot.derive import DeriveJob, derive
from stormlens.overshoot.scan import extract_features
from stormlens.readers.sources import Sources
from stormlens.runtime.batches import Batch
from stormlens.runtime.update import Outcome
from stormlens.settings import MAX_VISIBLE_ZENITH_DEG, Write, parse


def ot_features(sources: Sources, output: PathLike, **settings: Any) -> Outcome:
    """Write the features of an archive, or of NOAA's files. Settings: `settings.Write`."""
    chosen = parse(Write, settings)
    recorded = {"features": "Mitchell et al. 2025", "max_zenith": MAX_VISIBLE_ZENITH_DEG}
    return derive(WriteFeatures(chosen.bbox), sources, output, chosen, recorded)


class WriteFeatures(DeriveJob):
    label = "features"
    kind = "features"
    makes = (schema.FEATURES,)

    def derive(self, batch: Batch) -> tuple[Array, Pixels]:
        tally, values = extract_features(batch, MAX_VISIBLE_ZENITH_DEG, self.box)
        return self.tallied_rows(batch.scenes, tally), dict(zip(FEATURES, values, strict=True))
