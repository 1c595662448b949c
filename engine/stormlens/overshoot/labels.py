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
from stormlens.kernels.jit import Array


@dataclass(frozen=True)
class LabelledScenes(StoredScenes):
    """Scenes whose `convection` may come from another store; all missing where there is none."""

    labels: Scenes

    @property
    def labelled(self) -> Array:
        return CONVECTION.within(self.labels.rows)

    def take(self, chosen: Array) -> Self:
        return replace(super().take(chosen), labels=self.labels.take(chosen))

    def read(self, variables: Sequence[str], window: Window) -> Pixels:
        own = [name for name in variables if name != "convection"]
        theirs = [name for name in variables if name == "convection"]
        return {**super().read(own, window), **self.labels.read(theirs, window)}


def with_labels(scenes: StoredScenes, store: Store) -> LabelledScenes:
    """Match by sector and time. A label of a scene that lay elsewhere is no label."""
    index = store.indexes.get(scenes.sector)
    if index is None:
        labels = stored_scenes(scenes.arrays, scenes.addresses, scenes.rows.copy())
        labels.rows["layers"] = 0
    elif index.sector.shape != scenes.shape:
        raise UsageError(
            f"{store.path} holds {scenes.sector} scenes of {index.sector.shape} pixels, which "
            f"cannot label scenes of {scenes.shape}."
        )
    else:
        slots, rows = stored_versions(index, scenes.rows["time"])
        rows["layers"][~same_place(rows, scenes.rows)] = 0
        labels = stored_scenes(index.sector, slots, rows)
    return LabelledScenes(
        scenes.sector, scenes.shape, scenes.rows, scenes.addresses, scenes.arrays, labels
    )


def mask_warm(labels: Array, kelvin: Array) -> None:
    """The paper's masking: no convection under cloud warmer than 250 K."""
    np.minimum(labels, 0, out=labels, where=kelvin > COOL_K)
