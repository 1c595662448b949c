"""What can be known of the steps about overshooting tops before any work."""

from pathlib import Path

from stormlens.archive.storage import local_path
from stormlens.jobs import steps
from stormlens.jobs.file import JobStep


def without_idle_settings(entry: JobStep) -> steps.Step:
    """A shared tropopause is not meant for a model, nor a shared part for the other method."""
    step = entry.step
    if not isinstance(step, steps.Detect | steps.Judging):
        return step
    idle = entry.inherited & ({"tropopause", "tropopause_variable"} if step.model else {"part"})
    given = {name: getattr(step, name) for name in step.model_fields_set - idle}
    return step.model_construct(**given) if idle else step


def check_arguments(step: steps.Step, model_is_coming: bool) -> None:
    """Imports are late, since a nightly job with nothing new should start quickly."""
    match step:
        case steps.Edit():
            from stormlens.overshoot.edit import check_edits, require_new_place
            from stormlens.overshoot.model import load_model

            check_edits(step.edits, None if model_is_coming else load_model(step.model))
            require_new_place(step.model, step.output)
        case steps.Explain():
            from stormlens.overshoot.explain import require_scenes

            require_scenes(step.sources, step)
        case steps.Compare():
            from stormlens.overshoot.contenders import named_contenders

            named_contenders(step.contenders, bool(step.paper))
        case steps.Catalog():
            from stormlens.catalog.files import require_writable

            require_writable(local_path(step.output), step.reports)
            if step.reports:
                from stormlens.readers.storm_reports import read_reports

                read_reports(step.reports)


def has_made(step: steps.Train | steps.Edit, model: str) -> bool:
    """Whether the model is what the step would make, but for later scenes."""
    from stormlens.overshoot.edit_file import read_edits, recorded
    from stormlens.overshoot.model import load_model
    from stormlens.overshoot.train import has_settings

    if isinstance(step, steps.Train):
        return has_settings(model, step)
    if not (revisions := load_model(model).revisions):
        return False
    last, has_parent = revisions[-1], Path(step.model).exists()
    return (
        last.edits == recorded(read_edits(step.edits)[1])
        and bool(last.threshold_days) == bool(step.archive)
        and (not has_parent or last.parent_sha256 == load_model(step.model).sha256())
    )
