"""What all steps have: a command's arguments and settings, and mostly a window of time."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import ValidationInfo, field_validator, model_validator

from stormlens import settings
from stormlens.jobs.places import beside_the_job
from stormlens.jobs.times import Duration, JobTime, Reach
from stormlens.settings import Frozen

EPOCH = datetime.fromtimestamp(0, UTC)


class Step(Frozen):
    command: str
    arguments: ClassVar[tuple[str, ...]]
    """The fields that are not settings, and so cannot be shared."""
    makes: ClassVar[str] = ""
    """The kind of its output."""

    @field_validator("scheduler", check_fields=False)
    @classmethod
    def _file_beside_the_job(cls, given: str | None, info: ValidationInfo) -> str | None:
        return beside_the_job(given, info) if given and ":" not in given else given

    @field_validator("tropopause", check_fields=False)
    @classmethod
    def _files_beside_the_job(cls, given: float | str | None, info: ValidationInfo) -> Any:
        return beside_the_job(given, info) if isinstance(given, str) else given

    @field_validator("network", check_fields=False)
    @classmethod
    def _factory_beside_the_job(cls, given: str | None, info: ValidationInfo) -> str | None:
        """A module that lies beside the job is meant, wherever the job is started."""
        module, _, function = (given or "").rpartition(":")
        file = beside_the_job(f"{module.removesuffix('.py')}.py", info)
        return f"{file}:{function}" if module.endswith(".py") or Path(file).is_file() else given

    @property
    def function(self) -> str:
        return self.command.replace(" ", "_")

    def places(self) -> dict[str, Any]:
        """The arguments that were given."""
        return {name: value for name in self.arguments if (value := getattr(self, name))}

    def products(self) -> dict[str, str]:
        """The kind of what it leaves at each place."""
        output = self.places().get("output")
        return {output: self.makes} if output and self.makes else {}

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
