"""What a run leaves behind: a JSON record of its own."""

import json
import platform
from contextlib import suppress
from datetime import datetime
from importlib import metadata
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, computed_field

from stormlens.archive.storage import local_path
from stormlens.errors import SetAside, printable, without_secrets
from stormlens.jobs.step import Step
from stormlens.version import __version__

LIBRARIES = ("dask", "distributed", "numba", "numpy", "h5py", "imagecodecs", "zarr", "botocore")


class _Growing(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True)


class StepRecord(_Growing):
    command: str
    status: Literal["not started", "unfinished", "done"] = "not started"
    arguments: dict[str, JsonValue]
    """Its inputs and its output."""
    settings: dict[str, JsonValue]
    """Those that the job gave, with the window as fixed times."""
    seconds: float = 0.0
    scenes: int = 0
    """Written, counted or checked by this run."""
    pixels: int = 0
    """Of those scenes, at 2 km."""
    unchanged: int = 0
    """Scenes that were already up to date."""
    repaired: int = 0
    counts: dict[str, int] = Field(default_factory=dict)
    """Pixels by outcome: of the scenes written, or atop a report. Or systems by concept."""
    set_aside: list[SetAside] = Field(default_factory=list)
    """Bad files that no earlier run reported."""
    still_set_aside: int = 0
    newest_scenes: dict[str, datetime | None] = Field(default_factory=dict)
    """In the window, by sector."""
    newest_labels: dict[str, datetime | None] = Field(default_factory=dict)

    @classmethod
    def of(cls, step: Step) -> Self:
        names = step.keywords().keys() - set(step.arguments)
        settings = step.model_dump(mode="json", include=names)
        return cls(command=step.command, arguments=step.places(), settings=settings)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def scenes_per_second(self) -> float:
        return self.scenes / self.seconds if self.seconds else 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def pixels_per_second(self) -> float:
        return self.pixels / self.seconds if self.seconds else 0.0


class Record(_Growing):
    name: str
    job: str
    job_sha256: str
    now: datetime
    """What relative times were counted from. Give it to --now to replay the run."""
    started: datetime
    seconds: float = 0.0
    exit_code: int | None = None
    """null while the run lasts, and for good if it was killed."""
    error: str | None = None
    host: str = Field(default_factory=platform.node)
    versions: dict[str, str]
    steps: list[StepRecord]

    @property
    def set_aside(self) -> tuple[SetAside, ...]:
        return tuple(file for step in self.steps for file in step.set_aside)

    def public(self) -> Any:
        """As JSON values, with no password or signature of a URL."""
        return _public(self.model_dump())


def settings_last_done(step: StepRecord, records: str) -> dict[str, Any] | None:
    """Those with which this command last finished this output, if a record still says."""
    wanted = (step.command, _public(step.arguments["output"]), "done")
    files = local_path(records).glob("*Z-????.json")
    for file in sorted(files, key=lambda file: file.name.split("-")[-2], reverse=True):
        with suppress(OSError, ValueError, LookupError):  # the folder is the user's to tidy
            for own in json.loads(file.read_bytes())["steps"]:
                if (own["command"], own["arguments"].get("output"), own["status"]) == wanted:
                    return dict(own["settings"])
    return None


def _public(value: Any) -> Any:
    match value:
        case dict():
            return {key: _public(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_public, value))
        case datetime():
            return value.isoformat().replace("+00:00", "Z")
        case str():
            return printable(without_secrets(value))
    return value


def versions() -> dict[str, str]:
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in LIBRARIES}
    libraries = {name: found.version for name, found in installed.items() if found}
    return {"stormlens": __version__, "python": platform.python_version(), **libraries}
