"""Before any work: every step of a job is checked, as if the earlier ones had run."""

from typing import NamedTuple

from stormlens.archive.storage import Storage
from stormlens.archive.store import is_store
from stormlens.jobs import steps
from stormlens.jobs.checks import check_inputs, check_output, check_settings
from stormlens.jobs.file import Job, JobStep
from stormlens.jobs.ledger import Ledger


class Checked(NamedTuple):
    steps: list[JobStep]
    outputs: list[Storage]
    """The stores and folders to lock."""


def preflight(job: Job) -> Checked:
    ledger, checked = Ledger(), Checked([], [])
    for entry in job.steps:
        with entry.named_in_errors():
            check_inputs(step := entry.step, ledger)
            check_settings(step, ledger)
            if output := check_output(step):
                checked.outputs.append(output)
            for place, kind in step.products().items():
                ledger.add(place, kind)
            if isinstance(step, steps.Features | steps.Detect) and is_store(step.output):
                from stormlens.jobs import continuity

                continuity.require_same_settings(step)
                if isinstance(step, steps.Detect) and step.model:
                    continuity.keep_model(step.model, step.output, checked.steps, job)
        checked.steps.append(entry)
    return checked
