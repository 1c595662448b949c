"""Which of the settings at the top of a job file a step takes."""

from collections.abc import Mapping, Set
from typing import Any

from stormlens.archive.store import is_store, open_store, storage_at
from stormlens.jobs.step import Step
from stormlens.jobs.steps import STEPS, Detect, Judging

SHARED = {
    name: field
    for step in STEPS.values()
    for name, field in step.model_fields.items()
    if name not in ("command", *step.arguments)
} | {"part": Detect.model_fields["part"]}  # in its widest form
STARTS = {"start", "last"}


def inherited(
    kind: type[Step], own: Mapping[str, Any], shared: Mapping[str, Any]
) -> dict[str, Any]:
    replaced = own.keys() | (STARTS if own.keys() & STARTS else set())
    return {k: v for k, v in shared.items() if k in kind.model_fields and k not in replaced}


def idle(step: Step, taken: Set[str], earlier: list[Step]) -> Set[str]:
    """Of the inherited settings, those for a detector that this step does not run."""
    if not isinstance(step, Detect | Judging):
        return set()
    from stormlens.overshoot.method import OF_THE_DETECTOR

    if isinstance(step, Judging) and taken & OF_THE_DETECTOR and _is_finished(step, earlier):
        return taken & OF_THE_DETECTOR
    return taken & ({"tropopause", "tropopause_variable"} if step.model else {"part"})


def _is_finished(step: Judging, earlier: list[Step]) -> bool:
    made = {storage_at(at).identity: kind for one in earlier for at, kind in one.products().items()}
    if kind := made.get(storage_at(step.store).identity):
        return kind == "detections"
    return is_store(step.store) and open_store(step.store).manifest.kind == "detections"
