"""What the jobs that derive a store from ABI scenes have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from stormlens.archive.manifest import Kind, Manifest
from stormlens.archive.placement import Placement
from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.schema import INFRARED, VISIBLE, Layer, schema_of
from stormlens.archive.storage import PathLike
from stormlens.archive.store import Store, is_store, open_store, reference_to
from stormlens.archive.writer import writing
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.overshoot.view import causes_in, explain_unassessed
from stormlens.readers.sources import Sources, as_list
from stormlens.runtime.batches import Batch
from stormlens.runtime.engine import start_engine
from stormlens.runtime.inputs import FixedInputs, Inputs
from stormlens.runtime.progress import log
from stormlens.runtime.selection import Box, select_stored
from stormlens.runtime.update import Outcome, WriteJob, update
from stormlens.settings import Write


@dataclass(frozen=True)
class DeriveJob(WriteJob):
    """A scene is redone when one of the bands that the job needs is new or was issued later."""

    box: Box | None

    kind: ClassVar[Kind]
    leaves_room_for: ClassVar[tuple[Layer, ...]] = ()
    why_left_out = (
        "the sources lack channel 13, or a band that the stored result was made from. Give both "
        "bands of a scan in one run, or gather them in an archive."
    )

    @property
    def needs(self) -> tuple[Layer, ...]:
        return INFRARED, VISIBLE

    @property
    @abstractmethod
    def makes(self) -> tuple[Layer, ...]: ...

    @property
    def without_visible(self) -> str | None:
        """What to do if no scene has channel 2; None if the job can do without."""
        return "Add the C02 files."

    def advice(self, cause: str) -> str:
        """Where this cause left most pixels unassessed."""
        return ""

    def tallied_rows(self, scenes: Scenes, tally: Array) -> Array:
        """Rows for what this job makes, with all that they share with the scenes' own."""
        rows = schema_of(*(layer.name for layer in self.makes)).rows_like(scenes.rows)
        for cause, pixels in causes_in(tally).items():
            rows[f"{cause}_pixels"] = pixels
        return rows

    @abstractmethod
    def derive(self, batch: Batch) -> tuple[Array, Pixels]:
        """Index rows and pixels of the batch's tile."""

    def compute(self, batch: Batch, placement: Placement) -> tuple[Array, Pixels]:
        parts = [self.derive(piece) for piece in batch.pieces()]
        if len(parts) == 1:
            return parts[0]
        rows = np.concatenate([rows for rows, _ in parts], dtype=parts[0][0].dtype)
        return rows, {name: np.concatenate([p[name] for _, p in parts]) for name in parts[0][1]}

    def accept(self, layers: Array, inputs: Inputs) -> None:
        if not (layers & INFRARED.bit).any():
            raise inputs.nothing_usable("No scene has channel 13. Add the C13 files.")
        both = INFRARED.bit | VISIBLE.bit
        if self.without_visible and not (layers & both == both).any():
            raise inputs.nothing_usable(
                f"No scene has channel 2 beside channel 13. {self.without_visible}"
            )

    def pending(self, offered: Array, stored: Array) -> Array:
        ready: Array = self._is_new(offered, stored) & ~self.lacking(offered, stored)
        return ready * sum(layer.bit for layer in self.makes)

    def repairs(self, offered: Array, stored: Array, lost: Array) -> Array:
        made = sum(layer.bit for layer in self.makes)
        possible: Array = (lost & made != 0) & ~self._is_later(stored, offered)
        return possible * made

    def lacking(self, offered: Array, stored: Array) -> Array:
        incomplete = self._is_later(stored, offered) | ~INFRARED.within(offered)
        lacking: Array = self._is_new(offered, stored) & incomplete
        return lacking

    def _is_new(self, offered: Array, stored: Array) -> Array:
        new: Array = self._is_later(offered, stored) | (stored["layers"] == 0)
        return new

    def _is_later(self, rows: Array, others: Array) -> Array:
        issued = [f"{layer.name}_issued" for layer in self.needs]
        return np.asarray(np.any([rows[name] > others[name] for name in issued], axis=0))


def recorded_with_box(recorded: Mapping[str, Any], box: Box | None) -> dict[str, Any]:
    return {**recorded, "bbox": list(box) if box else None}


def sole_archive(sources: list[str]) -> Store | None:
    """None where the sources are NOAA's files."""
    archives = [source for source in sources if is_store(source)]
    if archives and len(sources) > 1:
        raise UsageError(f"{archives[0]} is a store. Give one archive, or only NOAA's files.")
    return open_store(archives[0], "archive") if archives else None


def derive(
    job: DeriveJob,
    sources: Sources,
    output: PathLike,
    settings: Write,
    recorded: Mapping[str, Any],
    attachments: Mapping[str, bytes] | None = None,
) -> Outcome:
    """Run a job on an archive, or straight on NOAA's files. `recorded` is what decides values."""
    listed = as_list(sources)
    archive = sole_archive(listed)
    manifest = Manifest.model_validate(
        {
            "kind": job.kind,
            "layers": [layer.name for layer in (*job.makes, *job.leaves_room_for)],
            "synthetic": bool(archive and archive.manifest.synthetic),
            "settings": recorded_with_box(recorded, job.box),
            "source": archive and reference_to(archive, output),
        }
    )
    with (
        writing(output, manifest, attachments) as store,
        start_engine(settings, [*listed, output]) as engine,
    ):
        if archive:
            inputs: Inputs = FixedInputs(select_stored(archive, settings))
        else:
            from stormlens.runtime.abi_inputs import AbiInputs  # with h5py

            inputs = AbiInputs(listed, settings, engine, store)
        outcome = update(engine, job, inputs, store, settings)
    if warning := explain_unassessed(outcome.pixels.get("all", 0), outcome.pixels):
        cause = max(("low_sun", "missing", "limb"), key=outcome.pixels.__getitem__)
        log.warning("%s%s", warning, job.advice(cause))
    return outcome
