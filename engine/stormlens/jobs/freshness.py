"""How new a step's scenes and labels are. A feed that has stopped is not a success."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from stormlens.archive.folders import folder_at
from stormlens.archive.schema import CONVECTION, NO_TIME
from stormlens.archive.store import Store, is_store, kind_at, open_store
from stormlens.jobs import steps
from stormlens.jobs.step import SceneStep, Step
from stormlens.jobs.times import in_words
from stormlens.kernels.jit import Array
from stormlens.runtime.selection import SLAB_SCENES, time_window


class Newest(NamedTuple):
    """By sector, for those with any scene in the step's window."""

    scenes: dict[str, datetime | None]
    labels: dict[str, datetime | None]


def newest(step: Step) -> Newest:
    match step:
        case steps.WritingStep():
            store = open_store(step.output)
            labels = store if isinstance(step, steps.IngestMrms) else None
        case steps.Judging():
            from stormlens.overshoot.trial import label_store

            store = open_store(step.store)
            labels = label_store(store, step.labels)
        case steps.Train():
            store = labels = open_store(step.archive)
        case steps.Check() if kind_at(step.store) == "saliency":
            return Newest({}, {})
        case steps.Check() | steps.OfDetections():
            store, labels = open_store(step.store), None
        case steps.Compare(labels=str(archive)) | steps.Edit(archive=str(archive)):
            store = labels = open_store(archive)
        case steps.RadarStep():
            store, labels = open_store(step.archive), None
        case steps.SecaSaliency() if is_store(step.sources[0]):
            store, labels = open_store(step.sources[0]), None
        case steps.SecaNowcast():
            from stormlens.concepts.summary import read_summary

            source = folder_at(step.discovery)
            store, labels = read_summary(source).open_archive(source, step.archive), None
        case _:
            return Newest({}, {})
    by_day = isinstance(step, steps.Features) or (
        isinstance(step, steps.Detect) and step.model and step.part != "night"
    )
    scenes = _newest(store, step, _has_visible if by_day else lambda rows: rows["layers"] != 0)
    labelled = _newest(labels, step, CONVECTION.within) if labels else None
    return Newest(scenes, {} if labelled is None else {name: labelled.get(name) for name in scenes})


def _has_visible(rows: Array) -> Array:
    """Without channel 2, a model assesses nothing by day."""
    return np.asarray(rows["visible_issued"] != NO_TIME)


def _newest(
    store: Store, step: SceneStep, counts: Callable[[Array], Array]
) -> dict[str, datetime | None]:
    found: dict[str, datetime | None] = {}
    for name, index in store.indexes.items():
        if step.sector in (None, name) and len(slots := index.current(*time_window(step))):
            found[name] = None
            for stop in range(len(slots), 0, -SLAB_SCENES):
                rows = index.rows(slots[max(stop - SLAB_SCENES, 0) : stop])
                if len(times := rows["time"][counts(rows)]):
                    found[name] = datetime.fromtimestamp(times[-1] / 1000, UTC)
                    break
    return found


def complaint(step: Step, found: Newest, now: datetime) -> str | None:
    if not isinstance(step, SceneStep) or not step.max_age:
        return None
    for what, times in (("scene", found.scenes), ("label", found.labels)):
        ranked = sorted(times.items(), key=lambda pair: pair[1].timestamp() if pair[1] else 0)
        # A sector may well move out of a box, so there any sector will do.
        for sector, time in ranked[-1:] if step.bbox else ranked[:1]:
            if time is None:
                return f"{sector} has no usable {what} in the window. Check that feed."
            if now - time > step.max_age:
                return (
                    f"the newest {what} of {sector}, {time:%Y-%m-%dT%H:%M:%SZ}, is "
                    f"{in_words(now - time)} old, and max_age is {in_words(step.max_age)}. "
                    "Check that feed."
                )
    return None
