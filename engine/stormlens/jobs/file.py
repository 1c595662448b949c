"""Reading a job file. A mistake is named with its line, its step and the nearest right word."""

import hashlib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, ValidationError, create_model

from stormlens.archive.storage import PathLike, local_path, read_small_file
from stormlens.errors import UsageError
from stormlens.jobs.steps import MOST_STEPS, SHARED, STEPS, AnyStep, Header, SceneStep, Step
from stormlens.settings import Settings, first_mistake, nearest

LARGEST_FILE_BYTES = 1 << 20
STEP_HEADING = re.compile(r"\s*\[\[\s*steps\s*\]\]")


class JobStep(NamedTuple):
    step: Step
    title: str
    inherited: frozenset[str]
    """The settings that came from the top of the file."""
    excuse: str = ""
    """Why it need not run."""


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
    path = local_path(job)
    content = read_small_file(path, "a job file", LARGEST_FILE_BYTES)
    try:
        text = content.decode("utf-8-sig")
        document = tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_hint(text, str(error))}") from None
    header, steps = _Reader(path, text, now, replaying).read(document)
    return Job(path, hashlib.sha256(content).hexdigest(), header, steps)


def job_file_model() -> type[BaseModel]:
    """A whole file as one model, for its JSON Schema."""
    shared: dict[str, Any] = {
        name: (Annotated[field.annotation, field], None if field.is_required() else field.default)
        for name, field in SHARED.items()
    }
    limits = Field(min_length=1, max_length=MOST_STEPS)
    return create_model("Job", __base__=Header, steps=(list[AnyStep], limits), **shared)


def _hint(text: str, message: str) -> str:
    place = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1] if place else text
    if "\0" in text:
        return " Save it as UTF-8."
    if "\r" in line.rstrip("\r"):
        return " Save it with Unix or Windows line endings."
    if odd := re.search(r"[^\t\r\n -~]", re.sub(r'"[^"]*"|#.*', "", line)):
        return f" It has the character {odd[0]!a}; type plain quotes and spaces."
    if "Invalid statement" in message:
        return f" {line.strip()[:40]!r} is neither a key, a heading nor a # comment."
    if "\\" in line:
        return " Put a path with backslashes in single quotes."
    return " Text needs quotes." * ("Invalid value" in message or "Expected newline" in message)


@dataclass(frozen=True)
class _Reader:
    """Sections are numbered as steps are, with 0 for the top of the file."""

    path: Path
    text: str
    now: datetime
    replaying: bool

    def read(self, document: dict[str, Any]) -> tuple[Header, list[JobStep]]:
        for key, value in document.items():
            if key not in (known := [*Header.model_fields, "steps", *SHARED]):
                raise self._mistake(0, key, _misplaced_at_the_top(key, value, known))
        listed = document.pop("steps", None)
        if not isinstance(listed, list) or not listed or any(type(s) is not dict for s in listed):
            raise self._mistake(0, "steps", "A job needs steps, each under the line [[steps]].")
        if len(listed) > MOST_STEPS:
            raise self._mistake(0, "", f"A job may have {MOST_STEPS:,} steps.")
        shared = {key: document.pop(key) for key in SHARED if key in document}
        header = self._validated(Header, document, 0, document)
        steps = [self._step(number, own, shared) for number, own in enumerate(listed, 1)]
        for key in shared:
            if not any(key in type(entry.step).model_fields for entry in steps):
                raise self._mistake(0, key, f"No step of this job takes {key}. Remove it.")
        return header, steps

    def _step(self, number: int, own: dict[str, Any], shared: Mapping[str, Any]) -> JobStep:
        kind = self._kind(number, own)
        for key in own.keys() & (Header.model_fields.keys() - kind.model_fields.keys()):
            raise self._mistake(number, key, f"{key} belongs at the top, before the first step.")
        # A step's own start or last replaces either of the shared ones.
        replaced = own.keys() | ({"start", "last"} if own.keys() & {"start", "last"} else set())
        taken = {k: v for k, v in shared.items() if k in kind.model_fields and k not in replaced}
        step = self._validated(kind, taken | own, number, own)
        if isinstance(step, SceneStep):
            try:
                ago = str((taken | own).get("start")).strip().lower().endswith("ago")
                step = step.at(self.now, self.replaying, moving=ago or bool(step.last))
            except ValueError as error:
                raise self._mistake(number * ("start" in own), "start", f"{error}.") from None
        return JobStep(step, f"step {number} ({step.command})", frozenset(taken))

    def _kind(self, number: int, own: Mapping[str, Any]) -> type[Step]:
        if "command" not in own:
            typed = nearest("command", own, cutoff=0.7)
            advice = f"There is no setting {typed}. Did you mean command?"
            missing = 'It needs a command, such as command = "ingest abi".'
            raise self._mistake(number, typed, advice if typed else missing)
        if (command := str(own["command"])) not in STEPS:
            advice = f"There is no command {command}. Did you mean {nearest(command, STEPS)}?"
            raise self._mistake(number, "command", advice)
        return STEPS[command]

    def _validated(
        self, model: type[Settings], given: Mapping[str, Any], section: int, own: Mapping[str, Any]
    ) -> Settings:
        try:
            return model.model_validate(
                given, context={"now": self.now, "folder": self.path.parent}
            )
        except ValidationError as error:
            key, message = first_mistake(model, given, error)
        raise self._mistake(0 if key in given and key not in own else section, key, message)

    def _mistake(self, section: int, key: str, message: str) -> UsageError:
        line = self._line_of(section, key)
        places = (self.path, line and f"line {line}", section and f"step {section}")
        return UsageError(f"{', '.join(str(place) for place in places if place)}: {message}")

    def _line_of(self, section: int, key: str) -> int:
        """tomllib keeps no positions. Without the key, this is the line that starts the step."""
        name = rf"[\"']?{re.escape(key)}[\"']?\s*"
        assignment, table = re.compile(rf"\s*{name}[=.]"), re.compile(rf"\s*\[+\s*{name}[\].]")
        current = heading = 0
        for number, line in enumerate(self.text.split("\n"), 1):
            if STEP_HEADING.match(line):
                current += 1
                heading = number if current == section else heading
            elif key and (table.match(line) or (current == section and assignment.match(line))):
                return number
        return heading


def _misplaced_at_the_top(key: str, value: Any, known: list[str]) -> str:
    if any(key in ("command", *step.arguments) for step in STEPS.values()):
        return f"{key} belongs to a step, under the line [[steps]]."
    if isinstance(value, dict) and not nearest(key, ["steps"], cutoff=0.8):
        return f"There is no table {key}. Shared settings stand at the top, with no heading."
    return f"There is no setting {key}. Did you mean {nearest(key, known)}?"
