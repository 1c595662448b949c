"""`ot detect`: overshooting tops by a trained model, or by infrared-window texture."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.schema import (
    CONVECTION,
    DETECTIONS,
    INFRARED,
    MISSING_FLAG,
    NO_TIME,
    PROBABILITY,
)
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store
from stormlens.errors import DamagedStoreError, UsageError
from stormlens.kernels import ebm, infrared_window
from stormlens.kernels.counts import count_pixels
from stormlens.kernels.illumination import LIMB
from stormlens.kernels.jit import Array
from stormlens.overshoot.derive import DeriveJob, derive
from stormlens.overshoot.extract import extract_features
from stormlens.overshoot.model import Model, load_model
from stormlens.overshoot.view import mark_outside, tally_causes, view_of
from stormlens.readers.sources import Sources
from stormlens.runtime.batches import Batch
from stormlens.runtime.progress import log
from stormlens.runtime.update import Outcome
from stormlens.settings import Detect, parse

MODEL_FILE = "model.json"


def ot_detect(
    sources: Sources, output: PathLike, model: Model | PathLike | None = None, **settings: Any
) -> Outcome:
    """Detect tops in an archive, or in NOAA's files. Settings: `settings.Detect`."""
    chosen = parse(Detect, settings)
    if model is None:
        if chosen.threshold is not None:
            raise UsageError("A threshold needs a model; the infrared-window method has none.")
        if "max_zenith" in settings:
            log.warning("max_zenith has no effect without a model: the sun does not matter.")
        recorded: dict[str, Any] = {"method": "infrared-window texture"}
        outcome = derive(DetectByTexture(chosen.bbox), sources, output, chosen, recorded)
    else:
        model = model if isinstance(model, Model) else load_model(model)
        threshold = chosen.threshold or model.threshold
        recorded = {
            "method": "explainable boosting machine",
            "model_sha256": model.sha256(),
            "model_trained_on": "synthetic scenes" if model.synthetic else None,
            "threshold": threshold,
            "max_zenith": chosen.max_zenith,
        }
        job = DetectByModel(chosen.bbox, model.tables(), threshold, chosen.max_zenith)
        outcome = derive(job, sources, output, chosen, recorded, {MODEL_FILE: model.to_bytes()})
        if model.synthetic and not outcome.synthetic:
            log.warning("The model was trained on synthetic scenes, and has no known real skill.")
    if outcome.written:
        log.info("%s pixels detected as overshooting tops", f"{outcome.pixels['detected']:,}")
    return outcome


def stored_model(detections: Store) -> Model | None:
    """The model that a detections store was made with."""
    if PROBABILITY not in detections.schema.layers:
        return None
    copy = detections.path / MODEL_FILE
    model = load_model(copy) if copy.exists() else None
    if not model or model.sha256() != detections.manifest.settings["model_sha256"]:
        raise DamagedStoreError(f"{copy} is lost or was changed. Copy the store's model there.")
    return model


class Detector(DeriveJob):
    label = "detecting"
    kind = "detections"
    leaves_room_for = (CONVECTION,)

    def tallied_rows(self, scenes: Scenes, detected: Array, codes: Array) -> Array:
        rows = self.blank_rows(scenes)
        rows["detected_pixels"] = count_pixels(detected == 1)
        tally_causes(rows, codes, detected == MISSING_FLAG)
        return rows


@dataclass(frozen=True)
class DetectByModel(Detector):
    tables: ebm.Tables
    threshold: float
    max_zenith_deg: float

    makes = (DETECTIONS, PROBABILITY)
    without_visible = "The model needs it; leave out --model to detect with channel 13 alone."
    low_sun_advice = " Raise --max-zenith (up to 80), or leave out --model to detect at night."

    def derive(self, batch: Batch) -> tuple[Array, Pixels]:
        features, counts, codes = extract_features(batch, self.max_zenith_deg, self.box)
        steps = ebm.probability_steps(tuple(feature.ravel() for feature in features), self.tables)
        detected = ebm.decide(steps, ebm.threshold_step(self.threshold)).reshape(counts.shape)
        return self.tallied_rows(batch.scenes, detected, codes), {
            "detected": detected,
            "probability": steps.reshape(counts.shape),
            "infrared_counts": counts,
        }


class DetectByTexture(Detector):
    needs = (INFRARED,)
    makes = (DETECTIONS,)

    def derive(self, batch: Batch) -> tuple[Array, Pixels]:
        scenes, window = batch.scenes, batch.tile.grown(infrared_window.HALO, batch.scenes.shape)
        counts = scenes.usable_counts("infrared", window)
        scenes.pass_over_visible()
        kelvin, codes = scenes.kelvin(counts), view_of(scenes.rows, window, None).codes
        kelvin[codes == LIMB] = np.nan
        angles = window.angles(scenes.rows["x_origin"], scenes.rows["y_origin"])
        inner = batch.tile.within(window)
        detected = infrared_window.detect_tops(kelvin, *angles)[inner]
        if self.box:
            detected[mark_outside(self.box, scenes.rows, batch.tile, codes[inner])] = MISSING_FLAG
        rows = self.tallied_rows(scenes, detected, codes[inner])
        rows["visible_issued"] = NO_TIME
        return rows, {"detected": detected, "infrared_counts": counts[inner]}
