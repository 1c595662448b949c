"""A job adds to features and detections only with the settings and the model that made them."""

from pathlib import Path

from stormlens import settings
from stormlens.archive.store import open_store
from stormlens.archive.writer import require_same
from stormlens.errors import UsageError
from stormlens.jobs import steps
from stormlens.jobs.file import Job, JobStep
from stormlens.jobs.record import StepRecord, settings_last_done
from stormlens.overshoot.derive import recorded_with_box
from stormlens.overshoot.edit_file import read_edits, recorded
from stormlens.overshoot.features import recorded_features
from stormlens.overshoot.method import choose_method
from stormlens.overshoot.model import Model, load_model

PICK_A_THRESHOLD = settings.Edit.model_fields.keys() - settings.HOW_NOT_WHAT - {"start", "end"}


def require_same_settings(step: steps.Features | steps.Detect) -> None:
    if isinstance(step, steps.Features):
        own = recorded_features(step)
    elif step.model and not Path(step.model).exists():
        return
    else:
        own = choose_method(step.model, step).recorded
    stored = open_store(step.output).manifest
    wanted = stored.model_copy(update={"settings": recorded_with_box(own, step.bbox)})
    require_same(step.output, stored, wanted)


def keep_model(model: str, detections: str, earlier: list[JobStep], job: Job) -> None:
    """Excuses the steps that make it: one late scene would give a model that must be refused."""
    if not (path := Path(model).resolve()).exists():
        return
    for number, entry in enumerate(earlier):
        step = entry.step
        if isinstance(step, steps.Train | steps.Edit) and Path(step.output).resolve() == path:
            if not _has_made(step, model, job):
                raise UsageError(
                    f"{detections} was made with {model}, which {entry.title} would replace "
                    "with another. Choose other outputs."
                )
            excuse = f"{model} is kept, as {detections} was made with it."
            earlier[number] = entry._replace(excuse=excuse)
            if isinstance(step, steps.Edit):
                keep_model(step.model, detections, earlier, job)


def _has_made(step: steps.Train | steps.Edit, model: str, job: Job) -> bool:
    """Whether the model is what the step would make, but for later scenes."""
    if isinstance(step, steps.Train):
        from stormlens.overshoot.train import has_settings  # with all that fitting needs

        return has_settings(model, step)
    if not (edited := load_model(model)).revisions:
        return False
    last = edited.revisions[-1]
    return (
        last.edits == recorded(read_edits(step.edits)[1])
        and bool(last.threshold_days) == bool(step.archive)
        and (not Path(step.model).exists() or last.parent_sha256 == load_model(step.model).sha256())
        and (not step.archive or _picks_alike(step, edited, job))
    )


def _picks_alike(step: steps.Edit, edited: Model, job: Job) -> bool:
    """A model does not say with which settings its threshold was picked, but the records do."""
    now = StepRecord.of(step)
    if (before := settings_last_done(now, job.header.records)) is None:
        return True
    usual = settings.Edit().model_dump() | (edited.training.settings if edited.training else {})
    return all((usual | before)[name] == (usual | now.settings)[name] for name in PICK_A_THRESHOLD)
