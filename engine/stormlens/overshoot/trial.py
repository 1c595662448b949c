"""What is judged against radar: stored detections, or a detector on an archive."""

from typing import Any, NamedTuple

import numpy as np

from stormlens.archive.scenes import StoredScenes
from stormlens.archive.schema import CONVECTION, INFRARED
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store, is_store, open_store, source_of
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.overshoot.count import CountScenes
from stormlens.overshoot.derive import recorded_with_box
from stormlens.overshoot.detect import stored_model
from stormlens.overshoot.labels import LabelledScenes, with_labels
from stormlens.overshoot.method import OF_THE_DETECTOR, choose_method
from stormlens.overshoot.model import Model
from stormlens.report.memory import digest
from stormlens.runtime.inputs import FixedInputs
from stormlens.runtime.selection import Selection, select_stored
from stormlens.settings import Judge
from stormlens.verify.tables import storm_days

RECORDED = {"start", "end", "every", "bbox", "mask_warm_labels"}  # of a report's own settings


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

    def label(self, scenes: StoredScenes) -> LabelledScenes:
        return with_labels(scenes, self.truth)


def prepare_trial(
    store: PathLike, labels: PathLike | None, model: Model | PathLike | None, settings: Judge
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
    inputs = job.detector and job.detector.other_inputs
    key = digest(recorded, settings.bbox, settings.mask_warm_labels, synthetic, inputs)
    return Trial(judged, truth, selected, job, used, recorded, key)


def splits_of(times: Array, model: Model | None, synthetic: bool) -> Array:
    splits = np.full(len(times), "unseen", object)
    if model and (model.synthetic == synthetic or not model.training):
        for name, days in model.seen_days().items():
            splits[np.isin(storm_days(times), np.array(days, "datetime64[D]"))] = name
    return splits


def refuse_detector_settings(detections: str, model: object, settings: Judge) -> None:
    if model is not None or settings.model_fields_set & OF_THE_DETECTOR:
        raise UsageError(
            f"{detections} holds finished detections. Give its archive to verify another model, "
            "threshold, max_zenith, part or tropopause."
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
