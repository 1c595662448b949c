"""A step for each command, with its arguments and settings under their own names."""

from typing import Annotated, ClassVar, Literal, get_args

from pydantic import AfterValidator, Field, ValidationInfo

from stormlens import settings
from stormlens.archive.storage import local_path
from stormlens.extras import has_torch
from stormlens.jobs.places import Place, Sources, beside_the_job
from stormlens.jobs.step import SceneStep, Step


def _contender(given: str, info: ValidationInfo) -> str:
    return given if given == settings.INFRARED_WINDOW else beside_the_job(given, info)


class WritingStep(SceneStep):
    output: Place


class FileStep(WritingStep, settings.Run):
    sources: Sources
    """Files, folders, globs or URLs; for features and detect, one archive instead."""
    arguments: ClassVar[tuple[str, ...]] = ("sources", "output")


class FieldStep(WritingStep):
    store: Place
    arguments = ("store", "output")


class Texture(FieldStep, settings.Texture):
    command: Literal["texture"]
    makes = "texture"

    @property
    def function(self) -> str:
        return "texture_store"


class Segment(FieldStep, settings.Segment):
    command: Literal["segment"]
    makes = "segments"


class IngestAbi(FileStep, settings.Write):
    command: Literal["ingest abi"]
    makes = "archive"


class IngestMrms(FileStep, settings.IngestMrms):
    command: Literal["ingest mrms"]


class IngestRadar(FileStep, settings.IngestRadar):
    command: Literal["ingest radar"]
    makes = "radar"


class Features(FileStep, settings.Features):
    command: Literal["ot features"]
    makes = "features"


class Detect(FileStep, settings.Detect):
    command: Literal["ot detect"]
    model: Place | None = None
    arguments = ("sources", "output", "model")
    makes = "detections"


class Train(SceneStep, settings.Train):
    command: Literal["ot train"]
    archive: Place
    output: Place
    arguments = ("archive", "output")
    makes = "model"


class Judging(SceneStep, settings.Judge):
    store: Place
    output: Place
    labels: Place | None = None
    model: Place | None = None
    arguments = ("store", "output", "labels", "model")


class Verify(Judging, settings.Verify):
    command: Literal["ot verify"]
    makes = "report"


class Compare(SceneStep, settings.Compare):
    command: Literal["ot compare"]
    contenders: list[Annotated[str, AfterValidator(_contender)]] = Field(min_length=1)
    output: Place
    labels: Place | None = None
    paper: Place | None = None
    arguments = ("contenders", "output", "labels", "paper")
    makes = "comparison"


class Edit(SceneStep, settings.Edit):
    command: Literal["ot edit"]
    model: Place
    edits: Place
    output: Place
    archive: Place | None = None
    arguments = ("model", "edits", "output", "archive")
    makes = "model"


class Explain(SceneStep, settings.Explain):
    command: Literal["ot explain"]
    model: Place
    sources: Sources | None = None
    output: Place
    arguments = ("model", "sources", "output")
    makes = "explanation"


class OfDetections(SceneStep):
    store: Place
    output: Place


class Catalog(OfDetections, settings.Catalog):
    command: Literal["ot catalog"]
    reports: Place | None = None
    arguments = ("store", "output", "reports")
    makes = "file"


class Climatology(OfDetections, settings.Climatology):
    command: Literal["ot climatology"]
    arguments = ("store", "output")
    makes = "climatology"


class Check(SceneStep, settings.Check):
    command: Literal["check"]
    store: Place
    arguments = ("store",)


class Info(Step):
    command: Literal["info"]
    store: Place
    arguments = ("store",)


class Demo(Step, settings.Demo):
    command: Literal["demo"]
    folder: Place
    arguments = ("folder",)

    def products(self) -> dict[str, str]:
        kinds = {"model.json": "model", "archive.zarr": "archive", "detections.zarr": "detections"}
        if self.concepts and has_torch():
            kinds |= {"radar.zarr": "radar", "concepts": "discovery", "planted.csv": "file"}
        return {str(local_path(self.folder) / name): kind for name, kind in kinds.items()}


class Bench(SceneStep, settings.Bench):
    command: Literal["bench"]
    sources: Sources | None = None
    output: Place
    model: Place | None = None
    arguments = ("sources", "output", "model")
    makes = "report"


class RadarStep(SceneStep):
    archive: Place
    output: Place


class TrainNowcast(RadarStep, settings.TrainNowcast):
    command: Literal["nowcast train"]
    arguments = ("archive", "output")
    makes = "file"


class Discover(RadarStep, settings.Discover):
    command: Literal["concepts discover"]
    weights: Place | None = None
    labels: Place | None = None
    arguments = ("archive", "output", "weights", "labels")
    makes = "discovery"


class Apply(RadarStep, settings.Apply):
    command: Literal["concepts apply"]
    discovery: Place
    arguments = ("archive", "discovery", "output")
    makes = "application"


class Similar(Step, settings.Similar):
    command: Literal["concepts similar"]
    discovery: Place
    output: Place | None = None
    applied: Place | None = None
    arguments = ("discovery", "output", "applied")
    makes = "file"


class Survey(Step, settings.Survey):
    command: Literal["concepts survey"]
    discovery: Place
    output: Place
    labels: Place | None = None
    answers: Sources | None = None
    archive: Place | None = None
    arguments = ("discovery", "output", "labels", "answers", "archive")
    makes = "survey"


class SecaSaliency(SceneStep, settings.Saliency):
    command: Literal["seca saliency"]
    sources: Sources
    """Image files, folders or globs; or one archive."""
    output: Place
    weights: Place | None = None
    classes: Place | None = None
    model: Place | None = None
    discovery: Place | None = None
    arguments = ("sources", "output", "weights", "classes", "model", "discovery")

    def products(self) -> dict[str, str]:
        return {self.output: "saliency", f"{self.output}/predictions.csv": "file"}


class SecaAnalyze(Step, settings.Analyze):
    command: Literal["seca analyze"]
    boxes: Sources
    predictions: Place
    output: Place
    saliency: Place | None = None
    synonyms: Place | None = None
    images: Sources | None = None
    arguments = ("boxes", "predictions", "output", "saliency", "synonyms", "images")
    makes = "seca"


class SecaQuery(Step, settings.Query):
    command: Literal["seca query"]
    report: Place
    expressions: list[str] | str
    output: Place | None = None
    arguments = ("report", "expressions", "output")
    makes = "file"


class SecaNowcast(SceneStep, settings.StudyNowcast):
    command: Literal["seca nowcast"]
    discovery: Place
    output: Place
    applied: Place | None = None
    archive: Place | None = None
    saliency: Place | None = None
    arguments = ("discovery", "output", "applied", "archive", "saliency")
    makes = "seca"


class SecaTops(Judging, settings.StudyTops):
    command: Literal["seca tops"]
    makes = "seca"


AnyStep = (
    IngestAbi
    | IngestMrms
    | Features
    | Detect
    | Train
    | Verify
    | Compare
    | Edit
    | Explain
    | Catalog
    | Climatology
    | Check
    | Info
    | Demo
    | Bench
    | Texture
    | Segment
    | IngestRadar
    | TrainNowcast
    | Discover
    | Apply
    | Similar
    | Survey
    | SecaSaliency
    | SecaAnalyze
    | SecaQuery
    | SecaNowcast
    | SecaTops
)
STEPS: dict[str, type[Step]] = {
    get_args(step.model_fields["command"].annotation)[0]: step for step in get_args(AnyStep)
}
