"""What a job file can say. A step is a command's arguments and settings, under their own names."""

import glob
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from stormlens import settings
from stormlens.jobs.times import Duration, JobTime, Reach
from stormlens.settings import Frozen

MOST_STEPS = 1000
EPOCH = datetime.fromtimestamp(0, UTC)


def _beside_the_job(place: str, info: ValidationInfo) -> str:
    """cron and Slurm start a job in a folder of their own choice."""
    if not place.strip() or "\0" in place:
        raise ValueError("give a path or a URL")
    if "://" in place or not info.context:
        return place
    return str(Path(info.context["folder"], os.path.expanduser(place)))  # noqa: PTH111 (never raises)


def _source_beside_the_job(place: str, info: ValidationInfo) -> str:
    path, folder = _beside_the_job(place, info), str((info.context or {}).get("folder", ""))
    if glob.has_magic(place) and path.startswith(folder) and not os.path.lexists(path):
        return glob.escape(folder) + path.removeprefix(folder)
    return path


def _contender(given: str, info: ValidationInfo) -> str:
    return given if given == settings.INFRARED_WINDOW else _beside_the_job(given, info)


Place = Annotated[str, AfterValidator(_beside_the_job)]
_Source = Annotated[str, AfterValidator(_source_beside_the_job)]
Sources = Annotated[
    list[_Source],
    Field(min_length=1),
    BeforeValidator(
        lambda given: [given] if isinstance(given, str) else given,
        json_schema_input_type=list[str] | str,
    ),
]


class Step(Frozen):
    command: str
    arguments: ClassVar[tuple[str, ...]]
    """The fields that are not settings, and so cannot be shared."""

    @field_validator("scheduler", check_fields=False)
    @classmethod
    def _file_beside_the_job(cls, given: str | None, info: ValidationInfo) -> str | None:
        return _beside_the_job(given, info) if given and ":" not in given else given

    @field_validator("tropopause", check_fields=False)
    @classmethod
    def _files_beside_the_job(cls, given: float | str | None, info: ValidationInfo) -> Any:
        return _source_beside_the_job(given, info) if isinstance(given, str) else given

    @field_validator("network", check_fields=False)
    @classmethod
    def _factory_beside_the_job(cls, given: str | None, info: ValidationInfo) -> str | None:
        """A module that lies beside the job is meant, wherever the job is started."""
        module, _, function = (given or "").rpartition(":")
        file = _beside_the_job(f"{module.removesuffix('.py')}.py", info)
        return f"{file}:{function}" if module.endswith(".py") or Path(file).is_file() else given

    @property
    def function(self) -> str:
        return self.command.replace(" ", "_")

    def places(self) -> dict[str, Any]:
        """The arguments that were given."""
        return {name: value for name in self.arguments if (value := getattr(self, name))}

    def keywords(self) -> dict[str, Any]:
        """What the command's function is called with."""
        names = self.model_fields_set - {"command", "last", "max_age"}
        return {name: getattr(self, name) for name in type(self).model_fields if name in names}


class SceneStep(Step, settings.Select):
    start: JobTime | None = None
    """First time to take, UTC: a date, a time, "3 days ago", "yesterday" or "today"."""
    end: JobTime | None = None
    """Time to stop before, written like start."""
    last: Reach = None
    """Instead of start: how far back from now, or from end, such as "3 days"; or "all"."""
    max_age: Duration | None = None
    """The job fails if the newest scene or label is older than this."""

    @model_validator(mode="after")
    def _has_one_start(self) -> Self:
        if self.last and self.start:
            raise ValueError("give either last or start")
        return self

    def as_of(self, now: datetime, replaying: bool, moving: bool) -> Self:
        """With a fixed window. A replay must not see what came after its time."""
        end = min(self.end or now, now) if replaying or self.last else self.end
        start = end - self.last if end and self.last else self.start
        if start and self.every and moving:  # else a new scene would lead its first period each run
            start -= (start - EPOCH) % timedelta(minutes=self.every)
        if start and end and start >= end:
            raise ValueError(f"start must come before now, {now:%Y-%m-%dT%H:%M:%SZ}")
        window = {name: time for name, time in (("start", start), ("end", end)) if time}
        return self.model_copy(update=window)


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

    @property
    def function(self) -> str:
        return "texture_store"


class Segment(FieldStep, settings.Segment):
    command: Literal["segment"]


class IngestAbi(FileStep, settings.Write):
    command: Literal["ingest abi"]


class IngestMrms(FileStep, settings.IngestMrms):
    command: Literal["ingest mrms"]


class IngestRadar(FileStep, settings.IngestRadar):
    command: Literal["ingest radar"]


class Features(FileStep, settings.Features):
    command: Literal["ot features"]


class Detect(FileStep, settings.Detect):
    command: Literal["ot detect"]
    model: Place | None = None
    arguments = ("sources", "output", "model")


class Train(SceneStep, settings.Train):
    command: Literal["ot train"]
    archive: Place
    output: Place
    arguments = ("archive", "output")


class Judging(SceneStep, settings.Judge):
    store: Place
    output: Place
    labels: Place | None = None
    model: Place | None = None
    arguments = ("store", "output", "labels", "model")


class Verify(Judging, settings.Verify):
    command: Literal["ot verify"]


class Compare(SceneStep, settings.Compare):
    command: Literal["ot compare"]
    contenders: list[Annotated[str, AfterValidator(_contender)]] = Field(min_length=1)
    output: Place
    labels: Place | None = None
    paper: Place | None = None
    arguments = ("contenders", "output", "labels", "paper")


class Edit(SceneStep, settings.Edit):
    command: Literal["ot edit"]
    model: Place
    edits: Place
    output: Place
    archive: Place | None = None
    arguments = ("model", "edits", "output", "archive")


class Explain(SceneStep, settings.Explain):
    command: Literal["ot explain"]
    model: Place
    sources: Sources | None = None
    output: Place
    arguments = ("model", "sources", "output")


class OfDetections(SceneStep):
    store: Place
    output: Place


class Catalog(OfDetections, settings.Catalog):
    command: Literal["ot catalog"]
    reports: Place | None = None
    arguments = ("store", "output", "reports")


class Climatology(OfDetections, settings.Climatology):
    command: Literal["ot climatology"]
    arguments = ("store", "output")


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


class Bench(SceneStep, settings.Bench):
    command: Literal["bench"]
    sources: Sources | None = None
    output: Place
    model: Place | None = None
    arguments = ("sources", "output", "model")


class RadarStep(SceneStep):
    archive: Place
    output: Place


class TrainNowcast(RadarStep, settings.TrainNowcast):
    command: Literal["nowcast train"]
    arguments = ("archive", "output")


class Discover(RadarStep, settings.Discover):
    command: Literal["concepts discover"]
    weights: Place | None = None
    labels: Place | None = None
    arguments = ("archive", "output", "weights", "labels")


class Apply(RadarStep, settings.Apply):
    command: Literal["concepts apply"]
    discovery: Place
    arguments = ("archive", "discovery", "output")


class Similar(Step, settings.Similar):
    command: Literal["concepts similar"]
    discovery: Place
    output: Place | None = None
    applied: Place | None = None
    arguments = ("discovery", "output", "applied")


class Survey(Step, settings.Survey):
    command: Literal["concepts survey"]
    discovery: Place
    output: Place
    labels: Place | None = None
    answers: Sources | None = None
    arguments = ("discovery", "output", "labels", "answers")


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


class SecaAnalyze(Step, settings.Analyze):
    command: Literal["seca analyze"]
    boxes: Sources
    predictions: Place
    output: Place
    saliency: Place | None = None
    synonyms: Place | None = None
    images: Sources | None = None
    arguments = ("boxes", "predictions", "output", "saliency", "synonyms", "images")


class SecaQuery(Step, settings.Query):
    command: Literal["seca query"]
    report: Place
    expressions: list[str] | str
    output: Place | None = None
    arguments = ("report", "expressions", "output")


class SecaNowcast(SceneStep, settings.StudyNowcast):
    command: Literal["seca nowcast"]
    discovery: Place
    output: Place
    applied: Place | None = None
    archive: Place | None = None
    saliency: Place | None = None
    arguments = ("discovery", "output", "applied", "archive", "saliency")


class SecaTops(Judging, settings.StudyTops):
    command: Literal["seca tops"]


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
SHARED = {
    name: field
    for step in STEPS.values()
    for name, field in step.model_fields.items()
    if name not in ("command", *step.arguments)
} | {"part": Detect.model_fields["part"]}  # in its widest form


class Header(Frozen):
    """What a job file says of the whole job, beside the settings that its steps share."""

    name: str | None = Field(None, max_length=100)
    """In records and metrics. Default: the file's name."""
    records: Place = Field("runs", validate_default=True)
    """The folder that gets a JSON record of each run."""
    metrics: Place | None = None
    """A Prometheus text file to write after each run."""
