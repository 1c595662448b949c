"""Radar labels beside the scenes that they judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stormlens.archive.placement import stored_versions
from stormlens.archive.scenes import Pixels, Scenes, StoredScenes, stored_scenes
from stormlens.archive.schema import CONVECTION, same_place
from stormlens.archive.store import Store
from stormlens.archive.window import Window
from stormlens.errors import UsageError
from stormlens.kernels.features import COOL_K
from stormlens.kernels.jit import Array, Empty
from stormlens.runtime.batches import Batch
from stormlens.settings import Label


@dataclass(frozen=True)
class LabelledScenes(StoredScenes):
    """Scenes whose `convection` may come from another store; all missing where there is none."""

    labels: Scenes

    @property
    def labelled(self) -> Array:
        return CONVECTION.within(self.labels.rows)

    @property
    def sources(self) -> tuple[Scenes, ...]:
        """All whose pixels decide a count."""
        return self, self.labels

    def take(self, chosen: Array) -> Self:
        return replace(super().take(chosen), labels=self.labels.take(chosen))

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        own = [name for name in variables if name != "convection"]
        theirs = [name for name in variables if name == "convection"]
        return {**super().read(own, window, empty), **self.labels.read(theirs, window, empty)}


def with_labels(scenes: StoredScenes, store: Store) -> LabelledScenes:
    own = scenes.sector, scenes.shape, scenes.rows, scenes.addresses, scenes.arrays
    return LabelledScenes(*own, counterparts(scenes, store))


def counterparts(scenes: StoredScenes, store: Store) -> StoredScenes:
    """The same scenes in another store. One that is not there, or lay elsewhere, has no layer."""
    index = store.indexes.get(scenes.sector)
    if index is None:
        others = stored_scenes(scenes.arrays, scenes.addresses, scenes.rows.copy())
        others.rows["layers"] = 0
        return others
    if index.sector.shape != scenes.shape:
        raise UsageError(
            f"{store.path} holds {scenes.sector} scenes of {index.sector.shape} pixels, which "
            f"cannot label scenes of {scenes.shape}."
        )
    slots, rows = stored_versions(index, scenes.rows["time"])
    rows["layers"][~same_place(rows, scenes.rows)] = 0
    return stored_scenes(index.sector, slots, rows)


def read_labels(batch: Batch, settings: Label, kelvin: Array | None = None) -> Array:
    """`kelvin` is the tile's channel 13, where the caller has decoded it."""
    labels = batch.scenes.read(["convection"], batch.tile, batch.device.empty)["convection"]
    if settings.mask_warm_labels:  # as the paper does: no convection under warm cloud
        kelvin = batch.scenes.temperature(batch.tile) if kelvin is None else kelvin
        np.minimum(labels, 0, out=labels, where=kelvin > COOL_K)
    return labels
