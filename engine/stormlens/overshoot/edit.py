"""`ot edit`: change a model's terms by hand, and see what that does to its scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stormlens.archive.describe import counted
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import Store, open_store
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.ebm import PROBABILITY_STEPS, threshold_step
from stormlens.kernels.jit import Array
from stormlens.overshoot.edit_file import Change, read_edits, recorded
from stormlens.overshoot.editing import EditError, changed
from stormlens.overshoot.model import FORMAT, Model, Revision, as_model, model_to_replace
from stormlens.overshoot.split import on_days
from stormlens.overshoot.threshold import best_threshold, count_steps
from stormlens.overshoot.train import labelled_scenes
from stormlens.readers.user_toml import TomlFile
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.runtime.selection import Selection
from stormlens.settings import Edit, parse
from stormlens.settings.tops import Learn
from stormlens.verify.curves import counts_above
from stormlens.verify.scores import skill_scores
from stormlens.verify.tables import storm_days

AS_TRAINED = ("max_zenith", "mask_warm_labels", "bbox")
SHOWN = ["part", "model", "threshold", "csi", "pod", "far", "bias", "brier"]


@dataclass(frozen=True)
class Edited:
    model: Model
    scores: pd.DataFrame | None
    """With an archive: each edited part before, after, and after with its new threshold."""

    def __str__(self) -> str:
        if self.scores is None:
            return (
                "The threshold is the old model's, and may no longer suit it. With --archive, it "
                "is picked again."
            )
        digits = {"brier": "{:.5f}".format}
        return self.scores[SHOWN].to_string(
            index=False, float_format="{:.3f}".format, formatters=digits
        )


def ot_edit(
    model: Model | PathLike,
    edits: PathLike,
    output: PathLike,
    archive: PathLike | None = None,
    **settings: Any,
) -> Edited:
    """Apply a TOML file of edits, and save the new model. Settings: `settings.Edit`."""
    chosen, before = parse(Edit, settings), as_model(model)
    require_new_place(model, output)
    file, changes = read_edits(edits)
    stages = _stages(before, file, changes)
    for number, (earlier, later) in enumerate(pairwise(stages), 1):
        if earlier == later:
            log.warning("%s", file.mistake(number, "", "It changes no score."))
    after, scores, days = stages[-1], None, list[date]()
    if archive is not None:
        parts = sorted({change.part for change in changes})
        after, scores, days = _retuned(before, after, parts, open_store(archive, "archive"), chosen)
    revision = Revision(parent_sha256=before.sha256(), edits=recorded(changes), threshold_days=days)
    after = after.model_copy(update={"format": FORMAT, "revisions": (*before.revisions, revision)})
    after.save(output)
    log.info("model written to %s, with %s", local_path(output), counted(len(changes), "edit"))
    return Edited(after, scores)


def check_edits(edits: PathLike, model: Model | None) -> None:
    """As far as that can be done before any work."""
    file, changes = read_edits(edits)
    if model:
        _stages(model, file, changes)


def _stages(model: Model, file: TomlFile, changes: list[Change]) -> list[Model]:
    """The model as it is, and after each edit."""
    stages = [model]
    for number, change in enumerate(changes, 1):
        try:
            stages.append(changed(stages[-1], change))
        except EditError as error:
            raise file.mistake(number, error.key, error.message) from None
    return stages


def require_new_place(model: Model | PathLike, output: PathLike) -> None:
    if not isinstance(model, Model) and _real(model) == _real(output):
        raise UsageError(
            f"{local_path(output)} is the model to edit. Choose another output, so that it is kept "
            "and a second run does not edit it twice."
        )
    model_to_replace(output, edited=True)


def _real(path: PathLike) -> Path:
    return local_path(path).resolve()


def _retuned(
    before: Model, after: Model, parts: Sequence[str], store: Store, given: Edit
) -> tuple[Model, pd.DataFrame, list[date]]:
    trained = before.training.settings if before.training else {}
    settings = parse(
        Learn,
        {name: trained[name] for name in AS_TRAINED if name in trained}
        | given.model_dump(exclude_unset=True, exclude_none=True),
    )
    scenes = _validation_scenes(before, store, settings)
    days = np.unique(storm_days(scenes.column("time"))).tolist()
    with start_engine(settings, [store.path]) as engine:
        both = [model.parts[name] for name in parts for model in (before, after)]
        steps = count_steps(engine, both, scenes, settings)
    rows = []
    for name, old, new in zip(parts, steps[::2], steps[1::2], strict=True):
        threshold = before.parts[name].threshold
        picked, _ = best_threshold(new, "Choose other days.")
        after = after.with_parts({name: after.parts[name].model_copy(update={"threshold": picked})})
        if 2 * max(new[1, 0], new[1, -1]) > new[1].sum():
            log.warning(
                "Most convection now has a probability of 0 or 1, so no threshold suits it."
            )
        cases = {
            "before": (old, threshold),
            "after": (new, threshold),
            "after, threshold picked again": (new, picked),
        }
        rows += [{"part": name, "model": case, **_scored(*own)} for case, own in cases.items()]
    log.info(
        "scored on %s",
        counted(len(days), "synthetic " * store.manifest.synthetic + "validation day"),
    )
    return after, pd.DataFrame(rows), days


def _validation_scenes(model: Model, store: Store, settings: Learn) -> Selection:
    """Those of the model's own validation days, so that its unseen days stay unseen."""
    scenes = labelled_scenes(store, settings)
    if not model.training or model.synthetic != store.manifest.synthetic:
        return scenes
    seen = {name: np.array(days, "datetime64[D]") for name, days in model.seen_days().items()}
    if len(own := on_days(seen["validation"], scenes)):
        return own
    others = on_days(np.setdiff1d(storm_days(scenes.column("time")), seen["training"]), scenes)
    if not len(others):
        raise StormlensError(
            f"These scenes of {store.path} are all of the model's training days, which cannot "
            "judge it. Choose other days."
        )
    log.warning("None of the model's validation days is here. The days used now count as such.")
    return others


def _scored(pixels: Array, threshold: float) -> dict[str, Any]:
    counts = {name: own[threshold_step(threshold)] for name, own in counts_above(pixels).items()}
    errors = (np.arange(PROBABILITY_STEPS + 1) / PROBABILITY_STEPS - [[0], [1]]) ** 2
    brier = np.average(errors, weights=pixels)
    return {"threshold": threshold, **counts, **skill_scores(counts), "brier": brier}
