"""Which of the settings at the top of a job file a step takes."""

from collections.abc import Mapping, Set
from typing import Any

from stormlens.archive.store import kind_at, storage_at
from stormlens.jobs.step import Step
from stormlens.jobs.steps import STEPS, Check, Detect, Judging
from stormlens.settings import Compute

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
    """Of the inherited settings, those for a detector or scenes that this step does not have."""
    if isinstance(step, Check) and taken and _kind_at(step.store, earlier) == "saliency":
        return taken - Compute.model_fields.keys()
    if not isinstance(step, Detect | Judging):
        return set()
    from stormlens.overshoot.method import OF_THE_DETECTOR

    of_detector = taken & OF_THE_DETECTOR
    if isinstance(step, Judging) and of_detector and _kind_at(step.store, earlier) == "detections":
        return of_detector
    return taken & ({"tropopause", "tropopause_variable"} if step.model else {"part"})


def _kind_at(store: str, earlier: list[Step]) -> str | None:
    made = {storage_at(at).identity: kind for one in earlier for at, kind in one.products().items()}
    return made.get(storage_at(store).identity) or kind_at(store)
