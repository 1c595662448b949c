"""`ot train`: fit the Explainable Boosting Machine of Mitchell et al. (2025)."""

import hashlib
import os
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from stormlens.archive.describe import counted
from stormlens.archive.schema import CONVECTION, INFRARED, VISIBLE
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import Store, open_store
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.features import FEATURES
from stormlens.overshoot.detectors import DetectByModel
from stormlens.overshoot.model import FORMAT, KIND, Model, Term, Training, load_model
from stormlens.overshoot.sample import DrawSample, Sample
from stormlens.overshoot.split import on_days, split_days
from stormlens.overshoot.threshold import CountSteps, best_threshold
from stormlens.overshoot.view import may_be_lit
from stormlens.report.memory import digest
from stormlens.runtime.batches import reduce
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log, waiting
from stormlens.runtime.selection import Selection, select_stored
from stormlens.settings import Compute, Train, parse
from stormlens.version import __version__

if TYPE_CHECKING:
    from interpret.glassbox import ExplainableBoostingClassifier

NEEDED = VISIBLE.bit | INFRARED.bit | CONVECTION.bit
FEWEST_OF_A_CLASS = 20
HOW_NOT_WHAT = {*Compute.model_fields, "batch_scenes", "tile_size"}
WINDOW = {"start", "end"}


def ot_train(archive: PathLike, output: PathLike, **settings: Any) -> Model:
    """Train on a labelled archive, and save the model. Settings: `settings.Train`."""
    chosen = parse(Train, settings)
    store = open_store(archive, "archive")
    earlier = _model_to_replace(output)
    scenes = _usable_scenes(store, chosen)
    recorded = chosen.model_dump(mode="json", exclude=HOW_NOT_WHAT, exclude_none=True)
    recorded |= store.manifest.label_settings
    inputs = _inputs_hash(scenes, recorded)
    if earlier and earlier.training and earlier.training.fit_sha256 == _fit_hash(inputs, earlier):
        log.info("%s is already the model of these scenes and settings", local_path(output))
        return earlier
    days = split_days(scenes.column("time"), scenes.column("convective_pixels"), chosen)
    fitted, validating = on_days(days.training, scenes), on_days(days.validation, scenes)
    with start_engine(chosen, [archive]) as engine:
        sample = Sample.of(reduce(engine, DrawSample(chosen), fitted, len(fitted), chosen))
        _require_both_classes(sample, chosen)
        with waiting(f"fitting {len(sample.labels):,} sampled pixels"):
            untuned = from_interpret(fit(sample, chosen))
        detector = DetectByModel(
            chosen.bbox, untuned.tables(), untuned.threshold, chosen.max_zenith
        )
        counting = CountSteps(chosen, detector)
        threshold, csi = best_threshold(
            reduce(engine, counting, validating, len(validating), chosen)
        )
    tuned = untuned.model_copy(update={"threshold": threshold})
    training = Training(
        version=__version__,
        synthetic=store.manifest.synthetic,
        training_days=days.training.tolist(),
        validation_days=days.validation.tolist(),
        test_days=days.test.tolist(),
        pixels=round(sample.weights.sum()),
        sample=len(sample.labels),
        validation_csi=csi,
        settings=recorded,
        fit_sha256=_fit_hash(inputs, tuned),
    )
    model = tuned.model_copy(update={"training": training})
    model.save(output)
    log.info(
        "model written to %s: fitted on %s; threshold %.3f gives CSI %.3f on %s; %s left unseen",
        local_path(output),
        counted(len(days.training), "synthetic day" if model.synthetic else "day"),
        threshold,
        csi,
        counted(len(days.validation), "validation day"),
        counted(len(days.test), "day"),
    )
    return model


def has_settings(model: PathLike, settings: Train) -> bool:
    """Whether a model was fitted with these, on whatever window."""
    training = load_model(model).training
    given = settings.model_dump(
        mode="json", include=set(Train.model_fields) - HOW_NOT_WHAT - WINDOW
    )
    return bool(training and all(training.settings.get(k) == v for k, v in given.items()))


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


def fit(sample: Sample, settings: Train) -> "ExplainableBoostingClassifier":
    import joblib
    from interpret.glassbox import ExplainableBoostingClassifier

    classifier = ExplainableBoostingClassifier(
        feature_names=FEATURES,
        feature_types=["continuous"] * len(FEATURES),
        interactions=[(0, 1), (0, 2), (1, 2)],
        smoothing_rounds=500,
        outer_bags=settings.bags,
        random_state=settings.seed,
        n_jobs=settings.workers or -1,
    )
    # Boosting releases the GIL, and processes would each spend seconds on imports.
    with joblib.parallel_config(backend="threading"):
        weights = sample.weights / sample.weights.mean()
        return classifier.fit(sample.features.astype(np.float64), sample.labels, weights)


def from_interpret(classifier: "ExplainableBoostingClassifier") -> Model:
    """interpret's first and last bins, for missing and unseen values, are never used here."""
    terms = []
    for numbers, scores in zip(classifier.term_features_, classifier.term_scores_, strict=True):
        levels = [classifier.bins_[number] for number in numbers]
        terms.append(
            Term(
                features=[FEATURES[number] for number in numbers],
                cuts=[cuts[min(len(numbers), len(cuts)) - 1].tolist() for cuts in levels],
                scores=scores[(slice(1, -1),) * len(numbers)].tolist(),
            )
        )
    intercept = float(classifier.intercept_[0])
    return Model(kind=KIND, format=FORMAT, threshold=0.5, intercept=intercept, terms=terms)


def _usable_scenes(store: Store, settings: Train) -> Selection:
    selected = select_stored(store, settings.model_copy(update={"every": None}))
    if not (selected.column("layers") & CONVECTION.bit).any():
        raise StormlensError(f"{store.path} has no labels. Add them with `stormlens ingest mrms`.")
    usable = selected.where(lambda scenes: scenes.rows["layers"] & NEEDED == NEEDED)
    if not len(usable):
        raise StormlensError(f"No labelled scene of {store.path} has both channels 2 and 13.")
    lit = usable.where(partial(may_be_lit, settings.max_zenith))
    if not len(lit):
        raise StormlensError(
            f"No labelled scene has the sun within {settings.max_zenith:g} degrees of the zenith "
            "(--max-zenith)."
        )
    return lit.thinned(settings)


def _model_to_replace(output: PathLike) -> Model | None:
    """Before the fit, which takes minutes."""
    path = local_path(output)
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise UsageError(f"{folder} is not a folder that can be written to. Choose another output.")
    try:
        return load_model(path) if path.exists() else None
    except UsageError:
        message = f"{path} exists and is not a valid model. Choose another output."
        raise UsageError(message) from None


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
