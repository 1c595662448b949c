"""`ot train`: fit the Explainable Boosting Machine of Mitchell et al. (2025), and a night part."""

import hashlib
from typing import Any

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.scenes import Scenes
from stormlens.archive.schema import CONVECTION, INFRARED, VISIBLE
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import Store, open_store
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.overshoot.model import (
    FORMAT,
    KIND,
    Model,
    NightPart,
    Training,
    load_model,
    model_to_replace,
)
from stormlens.overshoot.sample import DrawSample, Sample
from stormlens.overshoot.split import on_days, split_days
from stormlens.overshoot.threshold import best_threshold, count_steps
from stormlens.overshoot.view import may_be_lit
from stormlens.report.memory import digest
from stormlens.runtime.batches import reduce
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log, waiting
from stormlens.runtime.selection import Selection, select_stored
from stormlens.settings import HOW_NOT_WHAT, Select, Train, parse
from stormlens.version import __version__

FEWEST_OF_A_CLASS = 20
WINDOW = {"start", "end"}
MORE_VALIDATION = "Add days, raise --validation-share or change --seed."


def ot_train(archive: PathLike, output: PathLike, **settings: Any) -> Model:
    """Train on a labelled archive, and save the model. Settings: `settings.Train`."""
    chosen = parse(Train, settings)
    if "bags" in chosen.model_fields_set and chosen.fitter != "interpret":
        log.warning("bags has no effect without --fitter interpret.")
    store, earlier = open_store(archive, "archive"), model_to_replace(output, edited=False)
    scenes = labelled_scenes(store, chosen)
    lit = _lit_scenes(store, scenes, chosen)
    recorded = chosen.model_dump(mode="json", exclude=HOW_NOT_WHAT, exclude_none=True)
    recorded |= store.manifest.label_settings
    inputs = _inputs_hash(scenes, recorded)
    if earlier and earlier.training and earlier.training.fit_sha256 == _fit_hash(inputs, earlier):
        log.info("%s is already the model of these scenes and settings", local_path(output))
        return earlier
    days = split_days(lit.column("time"), lit.column("convective_pixels"), chosen)
    with start_engine(chosen, [archive]) as engine:
        untuned, sample = _fit_parts(engine, on_days(days.training, scenes), chosen)
        validation = on_days(days.validation, scenes)
        steps = count_steps(engine, untuned.parts.values(), validation, chosen)
    (threshold, csi), (at_night, night_csi) = (
        best_threshold(own, MORE_VALIDATION) for own in steps
    )
    night = untuned.parts["night"].model_copy(update={"threshold": at_night})
    tuned = untuned.model_copy(update={"threshold": threshold, "night": night})
    training = Training(
        version=__version__,
        synthetic=store.manifest.synthetic,
        training_days=days.training.tolist(),
        validation_days=days.validation.tolist(),
        test_days=days.test.tolist(),
        pixels=round(sample.weights.sum()),
        sample=len(sample.labels),
        validation_csi=csi,
        night_validation_csi=night_csi,
        settings=recorded,
        fit_sha256=_fit_hash(inputs, tuned),
    )
    model = tuned.model_copy(update={"training": training})
    model.save(output)
    log.info(
        "model written to %s: fitted on %s; CSI %.3f by day (threshold %.3f) and %.3f on infrared "
        "alone (%.3f) on %s; %s left unseen",
        local_path(output),
        counted(len(days.training), "synthetic day" if model.synthetic else "day"),
        *(csi, threshold, night_csi, at_night),
        counted(len(days.validation), "validation day"),
        counted(len(days.test), "day"),
    )
    return model


def _fit_parts(engine: Engine, scenes: Selection, settings: Train) -> tuple[Model, Sample]:
    """With the day part's sample."""
    from stormlens.overshoot.fit import fit

    drawn = reduce(engine, DrawSample(settings), scenes, len(scenes), settings)
    by_day, by_night = Sample.of(drawn, "day"), Sample.of(drawn, "night")
    del drawn
    for sample in (by_day, by_night):
        _require_both_classes(sample, settings)
    with waiting(f"fitting {len(by_day.labels) + len(by_night.labels):,} sampled pixels"):
        intercept, terms = fit(by_night, settings)
        night = NightPart(threshold=0.5, intercept=intercept, terms=terms)
        intercept, terms = fit(by_day, settings)
    day: dict[str, Any] = {"threshold": 0.5, "intercept": intercept, "terms": terms}
    return Model(kind=KIND, format=FORMAT, night=night, **day), by_day


def has_settings(model: PathLike, settings: Train) -> bool:
    """Whether a model was fitted with these, on whatever window and by whatever release."""
    if not (training := load_model(model).training):
        return False
    names = set(Train.model_fields) - HOW_NOT_WHAT - WINDOW
    given = settings.model_dump(mode="json", include=names)
    if training.version != __version__:  # its defaults may have been others
        given = {name: given[name] for name in names & settings.model_fields_set}
    return all(training.settings.get(name) == value for name, value in given.items())


def _inputs_hash(scenes: Selection, recorded: dict[str, Any]) -> str:
    """Without the checksums, which differ with the chunks, or the window, which may be moving."""
    settings = {name: value for name, value in recorded.items() if name not in WINDOW}
    total = hashlib.sha256(digest(settings, __version__).encode())
    for index, slots in scenes.sectors:
        total.update(index.sector.name.encode())
        for name in index.sector.schema.columns:
            if name != "revision" and not name.endswith("_checksum"):
                total.update(index.column(name)[slots].tobytes())
    return total.hexdigest()


def _fit_hash(inputs: str, model: Model) -> str:
    return digest(inputs, model.model_copy(update={"training": None}).sha256())


def labelled_scenes(store: Store, settings: Select) -> Selection:
    selected = select_stored(store, settings.model_copy(update={"every": None}))
    needed = INFRARED.bit | CONVECTION.bit
    usable = selected.where(lambda scenes: scenes.rows["layers"] & needed == needed)
    if not len(usable):
        raise StormlensError(f"{store.path} has no labels. Add them with `stormlens ingest mrms`.")
    return usable.thinned(settings)


def _lit_scenes(store: Store, labelled: Selection, settings: Train) -> Selection:
    def is_lit(scenes: Scenes) -> Array:
        return np.asarray(VISIBLE.within(scenes.rows) & may_be_lit(settings.max_zenith, scenes))

    if not (labelled.column("layers") & VISIBLE.bit).any():
        raise StormlensError(f"No labelled scene of {store.path} has both channels 2 and 13.")
    if not len(lit := labelled.where(is_lit)):
        raise StormlensError(
            f"No labelled scene has the sun within {settings.max_zenith:g} degrees of the zenith "
            "(--max-zenith)."
        )
    return lit


def _require_both_classes(sample: Sample, settings: Train) -> None:
    convective = int(sample.labels.sum())
    if not len(sample.labels):
        raise StormlensError(
            "The training days have no pixel to learn from: none has both a radar label and the "
            f"sun within {settings.max_zenith:g} degrees of the zenith (--max-zenith)."
        )
    if min(convective, len(sample.labels) - convective) < FEWEST_OF_A_CLASS:
        raise StormlensError(
            f"The training days have {convective:,} convective pixels among "
            f"{round(sample.weights.sum()):,}; a fit needs {FEWEST_OF_A_CLASS} of each class."
        )
