"""Reading a job file. A mistake is named with its line, its step and the nearest right word."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError, create_model

from stormlens.archive.storage import PathLike
from stormlens.errors import NoFilesError, StormlensError
from stormlens.jobs.places import Place
from stormlens.jobs.sharing import SHARED, idle, inherited
from stormlens.jobs.step import SceneStep, Step
from stormlens.jobs.steps import STEPS, AnyStep
from stormlens.readers.user_toml import TomlFile, read_toml
from stormlens.settings import Frozen, first_mistake, nearest

MOST_STEPS = 1000


class Header(Frozen):
    """What a job file says of the whole job, beside the settings that its steps share."""

    name: str | None = Field(None, max_length=100)
    """In records and metrics. Default: the file's name."""
    records: Place = Field("runs", validate_default=True)
    """The folder that gets a JSON record of each run."""
    metrics: Place | None = None
    """A Prometheus text file to write after each run."""


class JobStep(NamedTuple):
    step: Step
    title: str
    excuse: str = ""
    """Why it need not run."""

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except StormlensError as error:
            kind = StormlensError if isinstance(error, NoFilesError) else type(error)
            raise kind(f"{self.title}: {error}") from None


@dataclass(frozen=True)
class Job:
    path: Path
    sha256: str
    header: Header
    steps: list[JobStep]

    @property
    def name(self) -> str:
        return self.header.name or self.path.stem


def read_job(job: PathLike, now: datetime, replaying: bool) -> Job:
    file = read_toml(job, "a job file", "step")
    header, steps = _Reader(file, now, replaying).read(file.document)
    return Job(file.path, hashlib.sha256(file.content).hexdigest(), header, steps)


def job_file_model() -> type[BaseModel]:
    """A whole file as one model, for its JSON Schema."""
    shared: dict[str, Any] = {
        name: (Annotated[field.annotation, field], None if field.is_required() else field.default)
        for name, field in SHARED.items()
    }
    limits = Field(min_length=1, max_length=MOST_STEPS)
    return create_model("Job", __base__=Header, steps=(list[AnyStep], limits), **shared)


@dataclass(frozen=True)
class _Reader:
    file: TomlFile
    now: datetime
    replaying: bool

    def read(self, document: dict[str, Any]) -> tuple[Header, list[JobStep]]:
        for key, value in document.items():
            if key not in (known := [*Header.model_fields, "steps", *SHARED]):
                raise self.file.mistake(0, key, _misplaced_at_the_top(key, value, known))
        listed = document.pop("steps", None)
        if not isinstance(listed, list) or not listed or any(type(s) is not dict for s in listed):
            raise self.file.mistake(0, "steps", "A job needs steps, each under the line [[steps]].")
        if len(listed) > MOST_STEPS:
            raise self.file.mistake(0, "", f"A job may have {MOST_STEPS:,} steps.")
        shared = {key: document.pop(key) for key in SHARED if key in document}
        header = self._validated(Header, document, 0, document)
        steps: list[JobStep] = []
        for number, own in enumerate(listed, 1):
            steps.append(self._step(number, own, shared, [entry.step for entry in steps]))
        for key in shared:
            if not any(key in type(entry.step).model_fields for entry in steps):
                raise self.file.mistake(0, key, f"No step of this job takes {key}. Remove it.")
        return header, steps

    def _step(
        self, number: int, own: dict[str, Any], shared: Mapping[str, Any], earlier: list[Step]
    ) -> JobStep:
        kind = self._kind(number, own)
        for key in own.keys() & (Header.model_fields.keys() - kind.model_fields.keys()):
            raise self.file.mistake(
                number, key, f"{key} belongs at the top, before the first step."
            )
        taken = inherited(kind, own, shared)
        step = self._validated(kind, taken | own, number, own)
        if unused := idle(step, taken.keys(), earlier):
            taken = {key: value for key, value in taken.items() if key not in unused}
            step = self._validated(kind, taken | own, number, own)
        if isinstance(step, SceneStep):
            try:
                ago = str((taken | own).get("start")).strip().lower().endswith("ago")
                step = step.as_of(self.now, self.replaying, moving=ago or bool(step.last))
            except ValueError as error:
                raise self.file.mistake(number * ("start" in own), "start", f"{error}.") from None
        return JobStep(step, f"step {number} ({step.command})")

    def _kind(self, number: int, own: Mapping[str, Any]) -> type[Step]:
        if "command" not in own:
            typed = nearest("command", own, cutoff=0.7)
            advice = f"There is no setting {typed}. Did you mean command?"
            missing = 'It needs a command, such as command = "ingest abi".'
            raise self.file.mistake(number, typed, advice if typed else missing)
        if (command := str(own["command"])) not in STEPS:
            advice = f"There is no command {command}. Did you mean {nearest(command, STEPS)}?"
            raise self.file.mistake(number, "command", advice)
        return STEPS[command]

    def _validated[Settings: Frozen](
        self, model: type[Settings], given: Mapping[str, Any], section: int, own: Mapping[str, Any]
    ) -> Settings:
        try:
            return model.model_validate(
                given, context={"now": self.now, "folder": self.file.path.parent}
            )
        except ValidationError as error:
            key, message = first_mistake(model, given, error)
        raise self.file.mistake(0 if key in given and key not in own else section, key, message)


def _misplaced_at_the_top(key: str, value: Any, known: list[str]) -> str:
    if any(key in ("command", *step.arguments) for step in STEPS.values()):
        return f"{key} belongs to a step, under the line [[steps]]."
    if isinstance(value, dict) and not nearest(key, ["steps"], cutoff=0.8):
        return f"There is no table {key}. Shared settings stand at the top, with no heading."
    return f"There is no setting {key}. Did you mean {nearest(key, known)}?"
