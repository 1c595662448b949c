"""The two detectors: a trained model, and infrared-window texture."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.schema import CONVECTION, DETECTIONS, INFRARED, NO_TIME, PROBABILITY, VISIBLE
from stormlens.archive.storage import PathLike
from stormlens.errors import UsageError
from stormlens.kernels import ebm, infrared_window
from stormlens.kernels.geometry import sines
from stormlens.kernels.jit import Array
from stormlens.kernels.overshoot import Detections, Scan, detect_by_model, detect_by_texture, judge
from stormlens.kernels.tally import YES
from stormlens.overshoot.derive import DeriveJob
from stormlens.overshoot.model import Model, load_model
from stormlens.overshoot.scan import FEATURE_HALO, extract_features, read_scan
from stormlens.runtime.batches import Batch, over_tiles
from stormlens.runtime.device import Device
from stormlens.runtime.progress import log
from stormlens.settings import Decide

NO_THRESHOLD = "A threshold needs a model; the infrared-window method has none."


class Call(NamedTuple):
    """A kernel with its arguments, ready for a device."""

    kernel: Callable[..., Detections]
    scan: Scan
    more: tuple[Any, ...]


class Detector(DeriveJob):
    label = "detecting"
    kind = "detections"
    leaves_room_for = (CONVECTION,)

    @abstractmethod
    def prepare(self, batch: Batch) -> Call:
        """Reads the batch."""

    def derive(self, batch: Batch) -> tuple[Array, Pixels]:
        kernel, scan, more = self.prepare(batch)
        found = batch.device.run(kernel, scan, *more)
        rows = self.tallied_rows(batch.scenes, found.tally)
        rows["detected_pixels"] = found.tally[:, YES].sum(axis=1)
        if VISIBLE not in self.needs:
            rows["visible_issued"] = NO_TIME
        pixels = {"detected": found.detected, "infrared_counts": scan.cropped(scan.infrared)}
        if found.probability_steps is not None:
            pixels["probability"] = found.probability_steps
        return rows, pixels

    def tally(self, batch: Batch, labels: Array) -> Array:
        """Detections against labels. No pixel comes back from the device."""
        kernel, scan, more = self.prepare(batch)
        return batch.device.run(partial(_tally_of, kernel), scan._replace(labels=labels), *more)


def _tally_of(kernel: Callable[..., Detections], *arguments: Any) -> Array:
    return kernel(*arguments).tally


@dataclass(frozen=True)
class DetectByModel(Detector):
    tables: ebm.Tables
    threshold: float
    max_zenith_deg: float

    makes = (DETECTIONS, PROBABILITY)
    without_visible = "The model needs it; leave out --model to detect with channel 13 alone."
    low_sun_advice = " Raise --max-zenith (up to 80), or leave out --model to detect at night."

    def prepare(self, batch: Batch) -> Call:
        scan = read_scan(batch, FEATURE_HALO, self.max_zenith_deg, self.box)
        return Call(detect_by_model, scan, (self.tables, ebm.threshold_step(self.threshold)))

    def whole(
        self, scenes: Scenes, tile_size: int, device: Device
    ) -> tuple[list[Array], Array, Array]:
        """The features of whole scenes, their probability steps and their detections."""
        features = over_tiles(
            lambda batch: extract_features(batch, self.max_zenith_deg, self.box).values,
            scenes,
            tile_size,
            device,
        )
        return features, *judge(tuple(features), self.tables, ebm.threshold_step(self.threshold))


class DetectByTexture(Detector):
    needs = (INFRARED,)
    makes = (DETECTIONS,)

    def prepare(self, batch: Batch) -> Call:
        scan, rows = read_scan(batch, infrared_window.HALO, None, self.box), batch.scenes.rows
        window = batch.tile.grown(infrared_window.HALO, batch.scenes.shape)
        centres = sines(*window.angles(rows["x_origin"], rows["y_origin"]))
        return Call(detect_by_texture, scan, (centres,))


class Method(NamedTuple):
    detector: Detector
    model: Model | None
    recorded: dict[str, Any]
    """What decides the detections."""

    def warn_if_untried(self, scenes_are_synthetic: bool) -> None:
        if self.model and self.model.synthetic and not scenes_are_synthetic:
            log.warning("The model was trained on synthetic scenes, and has no known real skill.")


def choose_method(model: Model | PathLike | None, settings: Decide) -> Method:
    if model is None:
        if settings.threshold is not None:
            raise UsageError(NO_THRESHOLD)
        if "max_zenith" in settings.model_fields_set:
            log.warning("max_zenith has no effect without a model: the sun does not matter.")
        return Method(DetectByTexture(settings.bbox), None, {"method": "infrared-window texture"})
    model = model if isinstance(model, Model) else load_model(model)
    threshold = settings.threshold or model.threshold
    recorded = {
        "method": "explainable boosting machine",
        "model_sha256": model.sha256(),
        "model_trained_on": "synthetic scenes" if model.synthetic else None,
        "threshold": threshold,
        "max_zenith": settings.max_zenith,
    }
    detector = DetectByModel(settings.bbox, model.tables(), threshold, settings.max_zenith)
    return Method(detector, model, recorded)
