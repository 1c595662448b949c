"""The stored steps of a discovery. A step's file is named by all that decides it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from stormlens.archive.storage import Storage
from stormlens.errors import DamagedStoreError
from stormlens.nowcast.tensors import LARGEST_FILE_BYTES, Tensors, from_bytes
from stormlens.report.memory import digest

FOLDER = "steps"


def key_of(*decided_by: Any) -> str:
    return digest(*decided_by)[:16]


@dataclass(frozen=True)
class Stage:
    """Where one step's result lies. Tasks get this, and read the file themselves."""

    storage: Storage
    name: str
    """In the folder of steps, without its suffix."""

    @property
    def file(self) -> str:
        return f"{FOLDER}/{self.name}.safetensors"

    def beside(self, role: str) -> "Stage":
        return Stage(self.storage, f"{self.name}-{role}")

    def find(self) -> Tensors | None:
        try:
            return from_bytes(self.storage.get(self.file, LARGEST_FILE_BYTES))
        except FileNotFoundError:
            return None

    def load(self) -> Tensors:
        if found := self.find():
            return found
        raise DamagedStoreError(
            f"{self.storage.place(self.file)} is lost or damaged, or a worker cannot reach it by "
            "that path. Run `concepts discover` again."
        )

    def save(self, tensors: Tensors) -> None:
        self.storage.put({self.file: tensors.to_bytes()})


@dataclass
class Stages:
    storage: Storage
    seconds: dict[str, float] = field(default_factory=dict)
    """Of the steps that this run had to make."""
    _wanted: set[str] = field(default_factory=set)

    def stage(self, step: str, *decided_by: Any) -> Stage:
        stage = Stage(self.storage, f"{step}-{key_of(*decided_by)}")
        self._wanted.add(stage.file)
        return stage

    def made(self, step: str, make: Callable[[], Tensors], *decided_by: Any) -> Stage:
        """The step's result, which is made unless it is there and intact."""
        stage = self.stage(step, *decided_by)
        if not stage.find():
            started = time.perf_counter()
            stage.save(make())
            self.took(step, started)
        return stage

    def made_in_tasks(self, stages: Iterable[Stage], make: Callable[[list[Stage]], Any]) -> None:
        """For steps whose tasks save their own results, side by side."""
        if missing := [stage for stage in stages if not stage.find()]:
            started = time.perf_counter()
            make(missing)
            self.took(missing[0].name.rpartition("-")[0], started)

    def forget(self, *stages: Stage) -> None:
        self._wanted -= {stage.file for stage in stages}

    def took(self, step: str, started: float) -> None:
        self.seconds[step] = self.seconds.get(step, 0) + time.perf_counter() - started

    def drop_others(self) -> None:
        """Only once a run is whole, so that the last one's models work until then."""
        files = (f"{FOLDER}/{name}" for name in self.storage.names(FOLDER))
        self.storage.delete(
            [f for f in files if f.endswith(".safetensors") and f not in self._wanted]
        )
