"""What is judged against radar: stored detections, or a detector on an archive."""

from typing import Any, NamedTuple

from stormlens.archive.schema import CONVECTION, INFRARED
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store, is_store, open_store, source_of
from stormlens.errors import StormlensError, UsageError
from stormlens.overshoot.count import CountScenes
from stormlens.overshoot.derive import recorded_with_box
from stormlens.overshoot.detect import stored_model
from stormlens.overshoot.detectors import choose_method
from stormlens.overshoot.model import Model
from stormlens.report.memory import digest
from stormlens.runtime.inputs import FixedInputs
from stormlens.runtime.selection import Selection, select_stored
from stormlens.settings import Verify


class Trial(NamedTuple):
    judged: Store
    truth: Store
    selected: Selection
    job: CountScenes
    model: Model | None
    recorded: dict[str, Any]
    """What decides the detections."""
    key: str
    """Of all that decides a count, apart from the scene and its labels."""


def prepare_trial(
    store: PathLike, labels: PathLike | None, model: Model | PathLike | None, settings: Verify
) -> Trial:
    judged = open_store(store, "detections", "archive")
    truth, synthetic = label_store(judged, labels), judged.manifest.synthetic
    selected = select_stored(judged, settings, None if judged.manifest.kind == "archive" else truth)
    if judged.manifest.kind == "archive":
        method = choose_method(model, settings)
        method.detector.accept(selected.column("layers"), FixedInputs(selected))
        method.warn_if_untried(synthetic)
        selected = selected.where(lambda scenes: INFRARED.within(scenes.rows))
        job, used = CountScenes(settings, method.detector), method.model
        recorded = recorded_with_box(method.recorded, settings.bbox)
    else:
        refuse_detector_settings(judged.path, model, settings)
        job, used, recorded = CountScenes(settings), stored_model(judged), judged.manifest.settings
    key = digest(recorded, settings.bbox, settings.mask_warm_labels, synthetic)
    return Trial(judged, truth, selected, job, used, recorded, key)


def refuse_detector_settings(detections: str, model: object, settings: Verify) -> None:
    if model is not None or settings.model_fields_set & {"threshold", "max_zenith"}:
        raise UsageError(
            f"{detections} holds finished detections. Give its archive to verify another model, "
            "threshold or max_zenith."
        )


def label_store(detections: Store, labels: PathLike | None) -> Store:
    archive = source_of(detections)
    if labels is None and archive and not detections.count(CONVECTION):
        if not is_store(archive):
            raise StormlensError(
                f"{detections.path} has no labels, and its archive is no longer at {archive}. Name "
                "a labelled archive with --labels, or add labels with `stormlens ingest mrms`."
            )
        labels = archive
    truth = open_store(labels, "archive", "detections") if labels else detections
    if truth.manifest.synthetic != detections.manifest.synthetic:
        raise UsageError(f"Of {detections.path} and {truth.path}, only one is synthetic.")
    return truth
