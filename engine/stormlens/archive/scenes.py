"""Scenes of one sector, whether they lie in a store, in NOAA's files or are generated."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stormlens.archive.schema import INFRARED_CALIBRATION
from stormlens.archive.sector import Sector
from stormlens.archive.window import Shape, Window
from stormlens.kernels import calibration
from stormlens.kernels.jit import Array, Empty

Pixels = Mapping[str, Array]


@dataclass(frozen=True)
class Scenes(ABC):
    """In time order, and cheap to cut up and send to a worker."""

    sector: str
    shape: Shape
    rows: Array
    """Index rows. Times, layers and issue times are known at once; the rest after a read."""
    addresses: Array
    """Where each scene is found, in the subclass's own terms."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def work_shape(self) -> Shape:
        """The size that says how much work a scene is."""
        return self.shape

    @property
    def pixels(self) -> int:
        return len(self) * self.shape[0] * self.shape[1]

    @property
    def is_downloaded(self) -> bool:
        """Whether reading any part of a scene fetches all of it."""
        return False

    def take(self, chosen: Array) -> Self:
        """The scenes at these positions, or under this mask, with rows of their own."""
        return replace(self, rows=self.rows[chosen], addresses=self.addresses[chosen])

    def split(self, size: int) -> Iterator[Self]:
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))

    @abstractmethod
    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        """Stored values over (scene, y, x). Raises BadFilesError for unusable inputs.

        `empty` gives the memory to decode into, from which a device can take them fastest.
        """

    def pass_over_visible(self) -> None:  # noqa: B027
        """Called where a job has no use for channel 2. A bad file may still be reported."""

    def usable_counts(self, band: str, window: Window, empty: Empty = np.empty) -> Array:
        """Counts of "visible" or "infrared", missing where the quality flag rules them out."""
        name, quality = f"{band}_counts", f"{band}_quality"
        if f"{band}_flagged" not in (self.rows.dtype.names or ()):  # flags were applied on writing
            return self.read([name], window, empty)[name]
        pixels = self.read([name, quality], window, empty)
        if self.rows[f"{band}_flagged"].any():
            calibration.drop_flagged(pixels[name], pixels[quality])
        return pixels[name]

    def visible_calibration(self) -> Array:
        """Gain and bias from counts to reflectance factor, over (scene, 2)."""
        linear = np.stack([self.rows["visible_scale"], self.rows["visible_offset"]], axis=1)
        scaled: Array = linear * self.rows["kappa0"][:, None]
        return scaled

    def kelvin_tables(self) -> calibration.KelvinTables:
        coefficients = np.stack([self.rows[column.name] for column in INFRARED_CALIBRATION], axis=1)
        return calibration.kelvin_tables(coefficients)

    def temperature(self, window: Window) -> Array:
        counts = self.usable_counts("infrared", window)
        return calibration.temperature(counts, self.kelvin_tables())

    def reflectance(self, window: Window) -> Array:
        counts = self.usable_counts("visible", window)
        return calibration.reflectance(counts, self.visible_calibration())


@dataclass(frozen=True)
class StoredScenes(Scenes):
    """Addresses are slots."""

    arrays: Sector

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        return {
            name: self.arrays.read(name, self.addresses, self.rows, window, empty)
            for name in variables
        }


def stored_scenes(sector: Sector, slots: Array, rows: Array) -> StoredScenes:
    return StoredScenes(sector.name, sector.shape, rows, slots, sector)
