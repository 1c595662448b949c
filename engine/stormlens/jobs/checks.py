"""What can be known of one step before any work: its inputs exist or will, and its settings fit.

Imports are late, so that a job loads only the methods that it uses.
"""

from typing import Any, cast

from stormlens.archive.folders import folder_at, require_own_folder
from stormlens.archive.manifest import Kind
from stormlens.archive.storage import Storage, local_path
from stormlens.archive.store import KIND_NAMES, is_store, kind_at, open_store, storage_at
from stormlens.archive.writer import require_store_or_vacant
from stormlens.errors import UsageError
from stormlens.extras import NO_TORCH, has_torch, require_captum
from stormlens.jobs import steps
from stormlens.jobs.ledger import Ledger
from stormlens.jobs.step import Step
from stormlens.settings import INFRARED_WINDOW

NOT_INPUTS = ("output", "folder", "expressions")


def check_inputs(step: Step, ledger: Ledger) -> None:
    given = step.places()
    match step:
        case steps.IngestRadar():  # its sources may be Zarr
            pass
        case steps.IngestAbi():
            ledger.require_scenes(step.sources, may_be_archive=False)
        case steps.IngestMrms():
            ledger.require_scenes(step.sources, may_be_archive=False)
            ledger.require_store(step.output, "archive", "detections")
        case steps.FileStep() | steps.Explain() | steps.Bench():
            ledger.require_scenes(step.sources or [])
        case steps.Train() | steps.Edit() if step.archive:
            ledger.require_store(step.archive, "archive")
        case steps.Judging():
            ledger.require_store(step.store, "detections", "archive")
            if step.labels:
                ledger.require_store(step.labels, "archive", "detections")
        case steps.OfDetections():
            ledger.require_store(step.store, "detections")
        case steps.Check() | steps.Info():
            if (ledger.coming(step.store) or kind_at(step.store)) != "saliency":
                ledger.require_store(step.store)
        case steps.FieldStep():
            ledger.require_store(step.store)
        case steps.RadarStep():
            ledger.require_store(step.archive, "radar")
    for name in (name for name in given if name not in NOT_INPUTS):
        for place in given[name] if isinstance(given[name], list) else [given[name]]:
            if place != INFRARED_WINDOW:
                ledger.require(place)
    if isinstance(tropopause := getattr(step, "tropopause", None), str):
        ledger.require(tropopause)
    if (file := (getattr(step, "network", None) or "").rpartition(":")[0]).endswith(".py"):
        ledger.require(file)


def check_settings(step: Step, ledger: Ledger) -> None:
    needs_torch = steps.RadarStep | steps.Similar | steps.Survey | steps.SecaNowcast
    if isinstance(step, needs_torch) and not has_torch():
        raise UsageError(NO_TORCH)
    _check_tops(step, ledger)
    _check_fields(step)
    _check_seca(step)


def check_output(step: Step) -> Storage | None:
    """Returns the store or folder to lock, if the step has one."""
    if not (output := step.places().get("output")):
        return None
    if isinstance(step, steps.WritingStep):
        if step.makes in KIND_NAMES:
            require_store_or_vacant(storage_at(output))
            if is_store(output):
                open_store(output, cast(Kind, step.makes))
        return storage_at(output)
    path = local_path(output)
    match step:
        case steps.Catalog():
            from stormlens.catalog.files import kept_beside, require_writable

            require_writable(path, step.reports)
            return kept_beside(path)
        case steps.Verify():
            from stormlens.overshoot.verify import require_replaceable

            require_replaceable(path)
        case steps.SecaSaliency():
            from stormlens.saliency.command import require_own_store

            require_own_store(folder_at(path))
        case _ if step.makes in ("model", "file") or isinstance(step, steps.Bench):
            return None
        case _:
            require_own_folder(folder_at(path), step.makes)
    return folder_at(path)


def _check_tops(step: Step, ledger: Ledger) -> None:
    model = _existing_model(step.places().get("model"), ledger)
    match step:
        case steps.Judging() if ledger.require_store(step.store) == "detections":
            from stormlens.overshoot.trial import refuse_detector_settings

            refuse_detector_settings(step.store, step.model, step)
        case steps.Detect() | steps.Judging():
            from stormlens.overshoot.method import require_fitting

            require_fitting(step.model, step)
        case steps.Edit():
            from stormlens.overshoot.edit import check_edits, require_new_place

            check_edits(step.edits, model)
            require_new_place(step.model, step.output)
        case steps.Explain():
            from stormlens.overshoot.explain import require_scenes

            require_scenes(step.sources, step)
        case steps.Compare():
            from stormlens.overshoot.contenders import named_contenders

            named_contenders(step.contenders, bool(step.paper))
            _existing_model(step.paper, ledger)
        case steps.Catalog(reports=str(reports)):
            from stormlens.readers.storm_reports import read_reports

            read_reports(reports)


def _existing_model(place: str | None, ledger: Ledger) -> Any:
    if not place or ledger.coming(place) == "model":
        return None
    from stormlens.overshoot.model import load_model

    return load_model(place)


def _check_fields(step: Step) -> None:
    if not isinstance(step, steps.Texture | steps.Segment):
        return
    from stormlens.fields import segment, stored, texture_store

    if isinstance(step, steps.Texture):
        texture_store.texture_job(step)
    else:
        segment.decided(step)
    if is_store(step.store):
        stored.Source(step.store, step)


def _check_seca(step: Step) -> None:
    match step:
        case steps.SecaQuery(expressions=given):
            from stormlens.seca import expression

            for text in [given] if isinstance(given, str) else given:
                expression.check(text)
        case steps.SecaAnalyze() | steps.SecaNowcast():
            from stormlens.seca.study import require_saliency

            require_saliency(step, step.saliency)
        case steps.SecaSaliency(model=None):
            require_captum()
