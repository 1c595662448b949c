"""The two detectors: a trained model, and infrared-window texture."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.schema import (
    CONVECTION,
    DETECTIONS,
    INFRARED,
    NO_TIME,
    PARTS,
    PROBABILITY,
    TROPOPAUSE,
    VISIBLE,
    Layer,
)
from stormlens.archive.window import Window
from stormlens.kernels import infrared_window
from stormlens.kernels.counts import count_pixels
from stormlens.kernels.features import FEATURES
from stormlens.kernels.geometry import sines
from stormlens.kernels.illumination import LOW_SUN, illuminate, sun_may_be_low
from stormlens.kernels.jit import Array
from stormlens.kernels.overshoot import (
    Detections,
    Scan,
    detect_by_model,
    detect_by_texture,
    find_features,
)
from stormlens.kernels.parts import (
    BY_NIGHT,
    EXTENDED_FEATURES,
    Part,
    deciding_parts,
    detect_by_parts,
    find_extended_features,
    judge_by_parts,
)
from stormlens.kernels.tally import YES
from stormlens.overshoot.derive import DeriveJob
from stormlens.overshoot.scan import FEATURE_HALO, INFRARED_HALO, SKETCH_STEP, read_scan
from stormlens.runtime.batches import Batch, over_tiles
from stormlens.runtime.device import Device

if TYPE_CHECKING:
    from stormlens.readers.tropopause import Tropopause

NEVER_HIGH_ENOUGH = np.float32(2)  # as a cosine


class Call(NamedTuple):
    """A kernel with its arguments, ready for a device."""

    kernel: Callable[..., Detections]
    scan: Scan
    more: tuple[Any, ...]


class Detector(DeriveJob):
    label = "detecting"
    kind = "detections"
    leaves_room_for = (CONVECTION,)

    @property
    def other_inputs(self) -> list[int]:
        """The versions of what it reads beside the scenes."""
        return []

    @abstractmethod
    def prepare(self, batch: Batch) -> Call:
        """Reads the batch."""

    def derive(self, batch: Batch) -> tuple[Array, Pixels]:
        kernel, scan, more = self.prepare(batch)
        found = batch.device.run(kernel, scan, *more)
        rows = self.tallied_rows(batch.scenes, found.tally)
        rows["detected_pixels"] = found.tally[:, YES].sum(axis=1)
        if VISIBLE not in self.needs:
            rows["visible_issued"] = NO_TIME
        pixels = {"detected": found.detected, "infrared_counts": scan.cropped(scan.infrared)}
        if found.probability_steps is not None:
            pixels["probability"] = found.probability_steps
        if found.decided_by is not None and PARTS in self.makes:
            pixels["decided_by"] = found.decided_by
            rows["night_part_pixels"] = count_pixels(found.decided_by == BY_NIGHT)
        elif PARTS in self.makes:  # all by day: 0, or -1
            pixels["decided_by"] = found.detected >> 1
        return rows, pixels

    def find(self, batch: Batch, labels: Array) -> Detections:
        """With the tally against these labels."""
        kernel, scan, more = self.prepare(batch)
        return batch.device.run(kernel, scan._replace(labels=labels), *more)

    def tally(self, batch: Batch, labels: Array) -> Array:
        """As `find`, but no pixel comes back from the device."""
        kernel, scan, more = self.prepare(batch)
        return batch.device.run(partial(_tally_of, kernel), scan._replace(labels=labels), *more)


def _tally_of(kernel: Callable[..., Detections], *arguments: Any) -> Array:
    return kernel(*arguments).tally


class Judged(NamedTuple):
    """Over (scene, y, x)."""

    features: dict[str, Array]
    steps: Array
    detected: Array
    decided_by: Array


@dataclass(frozen=True)
class DetectByModel(Detector):
    day: Part
    night: Part | None
    max_zenith_deg: float | None
    """With none, the night part decides everywhere."""

    @property
    def needs(self) -> tuple[Layer, ...]:
        return (INFRARED, VISIBLE) if self.max_zenith_deg else (INFRARED,)

    @property
    def makes(self) -> tuple[Layer, ...]:
        return (DETECTIONS, PROBABILITY, PARTS) if self.night else (DETECTIONS, PROBABILITY)

    @property
    def without_visible(self) -> str | None:
        advice = "The model needs it; leave out --model to detect with channel 13 alone."
        return None if self.night else advice

    def advice(self, cause: str) -> str:
        if cause == "missing" and self.night and self.max_zenith_deg:
            return " By day the model needs channel 2; --part night does without it."
        advice = " Raise --max-zenith (up to 80), or leave out --model to detect at night."
        return advice * (cause == "low_sun")

    def prepare(self, batch: Batch) -> Call:
        scan = self._read(batch)
        if self._takes_infrared(scan):
            return Call(detect_by_parts, scan, (self.day, self.night))
        return Call(detect_by_model, scan, self.day)

    def judge(self, batch: Batch) -> Judged:
        """With the features, at least those that the model asks for."""
        return self._judged(self._features(batch))

    def whole(self, scenes: Scenes, tile_size: int, device: Device) -> Judged:
        return self._judged(over_tiles(self._features, scenes, tile_size, device))

    def _features(self, batch: Batch) -> list[Array]:
        """After the pixels of the night part."""
        scan = self._read(batch)
        dark = np.zeros(scan.tile_shape, bool)
        if self.night:
            dark = scan.cropped(illuminate(scan.light)[1]) == LOW_SUN
        kernel = find_extended_features if self._may_take_infrared else find_features
        return [dark, *batch.device.run(kernel, scan).values]

    def _judged(self, planes: list[Array]) -> Judged:
        dark, *features = planes
        steps, detected = judge_by_parts(tuple(features), dark, self.day, self.night)
        named = dict(zip(EXTENDED_FEATURES, features, strict=False))
        return Judged(named, steps, detected, deciding_parts(detected, dark))

    def _read(self, batch: Batch) -> Scan:
        halo = INFRARED_HALO if self._may_take_infrared else FEATURE_HALO
        scan = read_scan(batch, halo, self.max_zenith_deg, self.box)
        if self.max_zenith_deg:
            return scan
        return scan._replace(light=scan.light._replace(min_sun_cosine=NEVER_HIGH_ENOUGH))

    @property
    def _may_take_infrared(self) -> bool:
        return bool(self.night) or self.day.features > len(FEATURES)

    def _takes_infrared(self, scan: Scan) -> bool:
        if self.day.features > len(FEATURES) or not self.max_zenith_deg:
            return True
        return bool(self.night and sun_may_be_low(scan.light, SKETCH_STEP, SKETCH_STEP).any())


@dataclass(frozen=True)
class DetectByTexture(Detector):
    warmest_candidate_k: float = float(infrared_window.CANDIDATE_K)

    @property
    def needs(self) -> tuple[Layer, ...]:
        return (INFRARED,)

    @property
    def makes(self) -> tuple[Layer, ...]:
        return (DETECTIONS,)

    @property
    def without_visible(self) -> None:
        return None

    def prepare(self, batch: Batch) -> Call:
        scan, rows = read_scan(batch, infrared_window.HALO, None, self.box), batch.scenes.rows
        window = batch.tile.grown(infrared_window.HALO, batch.scenes.shape)
        centres = sines(*window.angles(rows["x_origin"], rows["y_origin"]))
        return Call(detect_by_texture, scan, (centres, self._limits(rows, window)))

    def _limits(self, rows: Array, window: Window) -> infrared_window.Limits:
        return infrared_window.same_limits((len(rows), *window.shape), self.warmest_candidate_k)


@dataclass(frozen=True, kw_only=True)
class DetectUnderTropopause(DetectByTexture):
    """A scene waits for its tropopause, and is redone when that changes."""

    tropopause: "Tropopause"

    why_left_out = f"the tropopause files lack their time, or {DeriveJob.why_left_out}"

    @property
    def makes(self) -> tuple[Layer, ...]:
        return DETECTIONS, TROPOPAUSE

    @property
    def other_inputs(self) -> list[int]:
        return [file.version for file in self.tropopause.files]

    def advice(self, cause: str) -> str:
        return " Check that the tropopause's grid covers them." * (cause == "missing")

    def derive(self, batch: Batch) -> tuple[Array, Pixels]:
        rows, pixels = super().derive(batch)
        rows["source_hash"] = self.tropopause.versions(rows["time"])
        return rows, pixels

    def lacking(self, offered: Array, stored: Array) -> Array:
        uncovered = self._is_new(offered, stored) & (self.tropopause.versions(offered["time"]) == 0)
        return np.asarray(super().lacking(offered, stored) | uncovered)

    def repairs(self, offered: Array, stored: Array, lost: Array) -> Array:
        covered = self.tropopause.versions(offered["time"]) != 0
        return np.asarray(super().repairs(offered, stored, lost) * covered)

    def _is_new(self, offered: Array, stored: Array) -> Array:
        versions = self.tropopause.versions(offered["time"])
        changed = (versions != 0) & (versions != stored["source_hash"])
        return np.asarray(super()._is_new(offered, stored) | changed)

    def _limits(self, rows: Array, window: Window) -> infrared_window.Limits:
        side = infrared_window.BLOCK
        kelvin = self.tropopause.in_blocks(rows, window, side)
        return infrared_window.Limits(kelvin, window.top % side, window.left % side)
