"""The stages that are timed. Each is the real command, on a sample, into a scratch store."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from stormlens.archive.schema import CONVECTION, INFRARED, VISIBLE
from stormlens.archive.store import open_store
from stormlens.benchmark.results import FLOOR
from stormlens.ingest.abi import ingest_abi
from stormlens.kernels.jit import Array
from stormlens.overshoot.count import CountScenes, count_slab
from stormlens.overshoot.detect import ot_detect
from stormlens.overshoot.features import ot_features
from stormlens.overshoot.labels import with_labels
from stormlens.overshoot.method import choose_method
from stormlens.overshoot.model import Model
from stormlens.runtime.batches import Batch, Reduction, reduce
from stormlens.runtime.engine import start_engine
from stormlens.runtime.selection import Selection, select_stored
from stormlens.settings import Verify

BY_MODEL, BY_TEXTURE, INGEST = "detect by model", "detect by texture", "ingest"


class ReadOnly(Reduction[int]):
    """Fetches and decodes both bands. No stage that needs them can be faster."""

    label = "reading"

    def summarise(self, batch: Batch) -> int:
        for band in (INFRARED, VISIBLE):
            batch.scenes.usable_counts(band.name, batch.tile)
        return len(batch.scenes)

    def combine(self, total: int, part: int) -> int:
        return total + part


def spanning(times_ms: Array) -> dict[str, datetime]:
    """The window that just holds these rising times."""
    edges = {"start": times_ms[0], "end": times_ms[-1] + 1}
    return {name: datetime.fromtimestamp(ms / 1000, UTC) for name, ms in edges.items()}


@dataclass(frozen=True)
class Stages:
    archive: str
    files: list[str]
    model: Model
    scratch: Path
    settings: dict[str, Any]
    """Those that choose the sample, and say where it runs."""

    def possible(self) -> dict[str, Callable[["Stages"], Any]]:
        layers = self.selected().column("layers")
        stages: dict[str, Callable[[Stages], Any]] = {INGEST: Stages.ingest} if self.files else {}
        stages |= {FLOOR: Stages.read, BY_TEXTURE: Stages.detect_by_texture}
        if (layers & VISIBLE.bit).any():
            stages |= {"features": Stages.features, BY_MODEL: Stages.detect_by_model}
            if (layers & CONVECTION.bit).any():
                stages["verify by model"] = Stages.verify
            if self.files:
                stages[f"{BY_MODEL}, from files"] = Stages.detect_from_files
        return stages

    def selected(self) -> Selection:
        return select_stored(open_store(self.archive), Verify(**self.settings))

    def clear(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)

    def ingest(self) -> Any:
        return ingest_abi(self.files, self.scratch, **self.settings)

    def read(self) -> Any:
        chosen, scenes = Verify(**self.settings), self.selected()
        with start_engine(chosen, [self.archive], has_kernels=False) as engine:
            return reduce(engine, ReadOnly(), scenes, len(scenes), chosen)

    def features(self) -> Any:
        return ot_features(self.archive, self.scratch, **self.settings)

    def detect_by_texture(self) -> Any:
        return ot_detect(self.archive, self.scratch, **self.settings)

    def detect_by_model(self) -> Any:
        return ot_detect(self.archive, self.scratch, self.model, **self.settings)

    def detect_from_files(self) -> Any:
        return ot_detect(self.files, self.scratch, self.model, **self.settings)

    def verify(self) -> Any:
        """Detecting and counting, without drawing the report."""
        chosen, store = Verify(**self.settings), open_store(self.archive)
        job = CountScenes(chosen, choose_method(self.model, chosen).detector)
        with start_engine(chosen, [self.archive]) as engine:
            slabs = (with_labels(slab, store) for slab in self.selected())
            return [count_slab(engine, slab, job, lambda _: None) for slab in slabs]
