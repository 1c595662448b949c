"""From a model and settings to a detector, and to what its outputs record."""

from pathlib import PurePath
from typing import Any, NamedTuple

from stormlens.archive.storage import PathLike
from stormlens.errors import UsageError
from stormlens.kernels import ebm, parts
from stormlens.overshoot.detectors import (
    DetectByModel,
    DetectByTexture,
    Detector,
    DetectUnderTropopause,
)
from stormlens.overshoot.model import Model, Part, as_model
from stormlens.runtime.progress import log
from stormlens.settings import ByModel, Decide

OF_THE_DETECTOR = {"threshold", "max_zenith", "part", "tropopause", "tropopause_variable"}


class Method(NamedTuple):
    detector: Detector
    model: Model | None
    recorded: dict[str, Any]
    """What decides the detections."""

    def warn_if_untried(self, scenes_are_synthetic: bool) -> None:
        if self.model and self.model.synthetic and not scenes_are_synthetic:
            log.warning("The model was trained on synthetic scenes, and has no known real skill.")


def choose_method(model: Model | PathLike | None, settings: Decide) -> Method:
    require_fitting(model, settings)
    if model is not None:
        return by_model(as_model(model), settings)
    if "max_zenith" in settings.model_fields_set:
        log.warning("max_zenith has no effect without a model: the sun does not matter.")
    return by_texture(settings)


def require_fitting(model: object, settings: Decide) -> None:
    if model is None and settings.threshold is not None:
        raise UsageError("A threshold needs a model; the infrared-window method has none.")
    if model is None and settings.part != "both":
        raise UsageError("Only a model has parts; the infrared-window method works at any hour.")
    if model is not None and settings.tropopause is not None:
        raise UsageError("A model takes no tropopause. Leave out one of the two.")
    if settings.tropopause_variable and not isinstance(settings.tropopause, str):
        raise UsageError("tropopause_variable needs a file as the tropopause.")


def as_text(file_name: str) -> str:
    """For a table or a record. A name may have bytes that the locale could not decode."""
    return file_name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def by_texture(settings: Decide) -> Method:
    recorded: dict[str, Any] = {"method": "infrared-window texture"}
    if settings.tropopause is None:
        return Method(DetectByTexture(settings.bbox), None, recorded)
    if not isinstance(settings.tropopause, str):
        recorded["tropopause"] = settings.tropopause
        return Method(DetectByTexture(settings.bbox, settings.tropopause), None, recorded)
    from stormlens.readers.tropopause import read_tropopause

    field = read_tropopause(settings.tropopause, settings.tropopause_variable)
    recorded["tropopause"] = as_text(f"{field.variable} of {PurePath(settings.tropopause).name}")
    return Method(DetectUnderTropopause(settings.bbox, tropopause=field), None, recorded)


def by_model(model: Model, settings: ByModel) -> Method:
    detector = _model_detector(model, settings)
    recorded = {
        "method": "explainable boosting machine",
        "model_sha256": model.sha256(),
        "model_trained_on": "synthetic scenes" if model.synthetic else None,
        "threshold": settings.threshold or model.threshold,
        "max_zenith": detector.max_zenith_deg,
    }
    if model.night:
        recorded["part"] = settings.part
        if detector.night:
            recorded["night_threshold"] = settings.threshold or model.night.threshold
    return Method(detector, model, recorded)


def _model_detector(model: Model, settings: ByModel) -> DetectByModel:
    def laid_out(part: Part) -> parts.Part:
        return parts.Part(part.tables(), ebm.threshold_step(settings.threshold or part.threshold))

    if settings.part == "night" and not model.night:
        raise UsageError("This model has no night part. Train it again, which adds one.")
    night = laid_out(model.night) if model.night and settings.part != "day" else None
    max_zenith = None if settings.part == "night" else settings.max_zenith
    return DetectByModel(settings.bbox, laid_out(model.day), night, max_zenith)
