"""Before any work: each step's inputs exist or will, and its output can be written."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from glob import has_magic
from pathlib import Path

from stormlens.archive.folders import folder_at, require_own_folder
from stormlens.archive.manifest import Kind
from stormlens.archive.storage import Storage, local_path
from stormlens.archive.store import KIND_NAMES, is_store, may_be_store, open_store, storage_at
from stormlens.archive.writer import require_same, require_store_or_vacant
from stormlens.errors import NoFilesError, StormlensError, UsageError
from stormlens.extras import NO_TORCH, has_torch, require_captum
from stormlens.jobs import steps
from stormlens.jobs.file import Job, JobStep
from stormlens.jobs.tops_checks import check_arguments, has_made, without_idle_settings
from stormlens.settings import INFRARED_WINDOW, OfVariable

MADE_BY: dict[type, Kind] = {
    steps.IngestAbi: "archive",
    steps.IngestRadar: "radar",
    steps.Features: "features",
    steps.Detect: "detections",
    steps.Texture: "texture",
    steps.Segment: "segments",
}
CONCEPT_OUTPUTS: dict[type, str] = {
    steps.TrainNowcast: "file",
    steps.Discover: "discovery",
    steps.Apply: "application",
    steps.Similar: "file",
    steps.Survey: "survey",
}


@contextmanager
def naming(entry: JobStep) -> Iterator[None]:
    try:
        yield
    except StormlensError as error:
        kind = StormlensError if isinstance(error, NoFilesError) else type(error)
        raise kind(f"{entry.title}: {error}") from None


class Preflight:
    def __init__(self, job: Job) -> None:
        self.outputs: list[Storage] = []
        """The stores and folders to lock."""
        self.steps: list[JobStep] = []
        self._made: dict[str, str] = {}
        for entry in job.steps:
            with naming(entry):
                self.steps.append(entry._replace(step=self._checked(entry)))
                self._require_same_settings(self.steps[-1].step)

    def _require_same_settings(self, step: steps.Step) -> None:
        if not isinstance(step, steps.Features | steps.Detect) or not is_store(step.output):
            return
        from stormlens.overshoot.derive import recorded_with_box
        from stormlens.overshoot.features import recorded_features
        from stormlens.overshoot.method import choose_method

        if isinstance(step, steps.Features):
            recorded = recorded_features(step)
        elif step.model and not Path(step.model).exists():
            return
        else:
            recorded = choose_method(step.model, step).recorded
        stored = open_store(step.output).manifest
        wanted = stored.model_copy(update={"settings": recorded_with_box(recorded, step.bbox)})
        require_same(step.output, stored, wanted)
        if isinstance(step, steps.Detect) and step.model:
            self._keep_model(step.model, step.output)

    def _keep_model(self, model: str, detections: str) -> None:
        """One late scene would else give a new model, which those detections must refuse."""
        for number, entry in enumerate(self.steps):
            step = entry.step
            if (
                isinstance(step, steps.Train | steps.Edit)
                and Path(step.output).resolve() == Path(model).resolve()
            ):
                if not has_made(step, model):
                    raise UsageError(
                        f"{detections} was made with {model}, which {entry.title} would replace "
                        "with another. Choose other outputs."
                    )
                excuse = f"{model} is kept, as {detections} was made with it."
                self.steps[number] = entry._replace(excuse=excuse)
                if isinstance(step, steps.Edit) and Path(step.model).exists():
                    self._keep_model(step.model, detections)

    def _checked(self, entry: JobStep) -> steps.Step:
        step = without_idle_settings(entry)
        self._require_model(step)
        check_arguments(step, storage_at(getattr(step, "model", None) or "").identity in self._made)
        match step:
            case steps.FieldStep():
                self._require_store(step.store)
                _require_workable(step, is_store(step.store))
                self._make_store(step.output, MADE_BY[type(step)])
                self.outputs.append(storage_at(step.output))
            case steps.FileStep():
                if isinstance(step, steps.IngestRadar):  # its sources may be Zarr
                    for source in step.sources:
                        _require_existing(source)
                else:
                    derives = isinstance(step, steps.Features | steps.Detect)
                    self._require_sources(step.sources, derives)
                if isinstance(step, steps.IngestMrms):
                    self._require_store(step.output, "archive", "detections")
                else:
                    self._make_store(step.output, MADE_BY[type(step)])
                self.outputs.append(storage_at(step.output))
            case steps.Train():
                self._require_store(step.archive, "archive")
                self._make(str(local_path(step.output)), "model")
            case steps.Judging():
                return self._checked_report(step, entry.inherited)
            case steps.Edit():
                if step.archive:
                    self._require_store(step.archive, "archive")
                self._make(str(local_path(step.output)), "model")
            case steps.Explain():
                self._require_sources(step.sources or [], True)
                self._make_folder(step.output, "explanation")
            case steps.Compare():
                self._require_inputs(step)
                self._make_folder(step.output, "comparison")
            case steps.OfDetections():
                self._check_catalog_step(step)
            case steps.Check() | steps.Info():
                self._require_store(step.store)
            case steps.Bench():
                self._require_sources(step.sources or [], True)
                self._make(str(local_path(step.output)), "report")
            case steps.RadarStep() | steps.Similar() | steps.Survey():
                self._check_concept_step(step)
            case (
                steps.SecaSaliency() | steps.SecaAnalyze() | steps.SecaQuery() | steps.SecaNowcast()
            ):
                self._check_seca_step(step)
            case steps.Demo():
                if step.concepts and has_torch():
                    self._make(f"{step.folder}/radar.zarr", "radar")
                    self._make(f"{step.folder}/concepts", "discovery")
                    self._make(f"{step.folder}/planted.csv", "file")
                self._make(f"{local_path(step.folder)}/model.json", "model")
                self._make(f"{step.folder}/archive.zarr", "archive")
                self._make(f"{step.folder}/detections.zarr", "detections")
        return step

    def _check_catalog_step(self, step: steps.OfDetections) -> None:
        self._require_store(step.store, "detections")
        if isinstance(step, steps.Catalog):
            from stormlens.catalog.files import kept_beside

            self._make(str(path := local_path(step.output)), "file")
            self.outputs.append(kept_beside(path))
        else:
            self._make_folder(step.output, "climatology")

    def _check_concept_step(self, step: steps.RadarStep | steps.Similar | steps.Survey) -> None:
        if not has_torch():
            raise UsageError(NO_TORCH)
        given, kind = step.places(), CONCEPT_OUTPUTS[type(step)]
        if "archive" in given:
            self._require_store(given["archive"], "radar")
        self._require_inputs(step)
        if step.output and kind == "file":
            self._make(str(local_path(step.output)), kind)
        elif step.output:
            self._make_folder(step.output, kind)

    def _check_seca_step(
        self, step: steps.SecaSaliency | steps.SecaAnalyze | steps.SecaQuery | steps.SecaNowcast
    ) -> None:
        from stormlens.saliency.command import require_own_store
        from stormlens.seca import expression, study

        self._require_inputs(step)
        if isinstance(step, steps.SecaQuery):
            for text in (
                [step.expressions] if isinstance(step.expressions, str) else step.expressions
            ):
                expression.check(text)
        elif not isinstance(step, steps.SecaSaliency):
            study.require_saliency(step, step.saliency)
        if isinstance(step, steps.SecaNowcast) and not has_torch():
            raise UsageError(NO_TORCH)
        if isinstance(step, steps.SecaSaliency):
            if not step.model:
                require_captum()
            require_own_store(folder_at(step.output))
            self._make(step.output, "saliency")
            self._make(f"{step.output}/predictions.csv", "file")
            self.outputs.append(folder_at(step.output))
        elif not isinstance(step, steps.SecaQuery):
            self._make_folder(step.output, "seca")
        elif step.output:
            self._make(str(local_path(step.output)), "file")

    def _require_inputs(self, step: steps.Step) -> None:
        file = (getattr(step, "network", None) or "").rpartition(":")[0]
        if file.endswith(".py"):
            _require_existing(file)
        for name, given in step.places().items():
            if name not in ("output", "expressions"):
                for place in given if isinstance(given, list) else [given]:
                    if place == INFRARED_WINDOW:
                        continue
                    if not may_be_store(place) or storage_at(place).identity not in self._made:
                        _require_existing(place)

    def _make_folder(self, place: str, kind: str) -> None:
        self._make(str(local_path(place)), kind)
        require_own_folder(folder_at(place), kind)
        self.outputs.append(folder_at(place))

    def _checked_report(self, step: steps.Judging, inherited: frozenset[str]) -> steps.Judging:
        from stormlens.overshoot.method import OF_THE_DETECTOR, require_fitting
        from stormlens.overshoot.trial import refuse_detector_settings
        from stormlens.overshoot.verify import require_replaceable

        if self._require_store(step.store, "detections", "archive") == "detections":
            given = step.model_fields_set - (inherited & OF_THE_DETECTOR)
            step = step.model_construct(**{name: getattr(step, name) for name in given})
            refuse_detector_settings(step.store, step.model, step)
        else:
            require_fitting(step.model, step)
        if step.labels:
            self._require_store(step.labels, "archive", "detections")
        if isinstance(step, steps.SecaTops):
            self._make_folder(step.output, "seca")
            return step
        require_replaceable(local_path(step.output))
        self._make(step.output, "report")
        self.outputs.append(storage_at(step.output))
        return step

    def _require_model(self, step: steps.Step) -> None:
        for model in filter(None, (getattr(step, name, None) for name in ("model", "paper"))):
            from stormlens.overshoot.model import load_model

            if self._made.get(storage_at(model).identity) != "model":
                load_model(model)
        if isinstance(step, steps.Detect):
            from stormlens.overshoot.method import require_fitting

            require_fitting(step.model, step)
        if isinstance(tropopause := getattr(step, "tropopause", None), str):
            _require_existing(tropopause)

    def _require_sources(self, sources: list[str], may_be_archive: bool) -> None:
        for source in sources:
            made = may_be_store(source) and storage_at(source).identity in self._made
            if made or is_store(source):
                if not may_be_archive or len(sources) > 1:
                    raise UsageError(f"{source} is a store, where NOAA's files are needed.")
                self._require_store(source, "archive")
            else:
                _require_existing(source)

    def _require_store(self, place: str, *kinds: Kind) -> str:
        kind = self._made.get(storage_at(place).identity)
        if kind is None:
            return open_store(place, *kinds).manifest.kind
        if kind not in (kinds or KIND_NAMES):
            raise UsageError(f"An earlier step makes {place} as {kind}, which this cannot take.")
        return kind

    def _make_store(self, place: str, kind: Kind) -> None:
        require_store_or_vacant(storage_at(place))
        if is_store(place):
            open_store(place, kind)
        self._make(place, kind)

    def _make(self, place: str, kind: str) -> None:
        if self._made.setdefault(storage_at(place).identity, kind) != kind:
            raise UsageError(f"An earlier step makes something else at {place}.")
        if "://" not in place:
            path = Path(place)
            folder = next(folder for folder in (path, *path.parents) if folder.is_dir())
            if not os.access(folder, os.W_OK):
                raise UsageError(f"{folder} cannot be written to. Choose another output.")


def _require_existing(source: str) -> None:
    if "://" not in source and not has_magic(source) and not Path(source).exists():
        raise UsageError(f"{source} does not exist, and no earlier step makes it.")


def _require_workable(step: steps.FieldStep, source_exists: bool) -> None:
    from stormlens.fields import segment, stored, texture_store

    if isinstance(step, steps.Texture):
        texture_store.texture_job(step)
    elif isinstance(step, steps.Segment):
        segment.decided(step)
    if source_exists and isinstance(step, OfVariable):
        stored.Source(step.store, step)
