"""The paper's features of one batch."""

from typing import NamedTuple

import numpy as np

from stormlens.archive.schema import VISIBLE
from stormlens.kernels.features import paper_features
from stormlens.kernels.illumination import IN_VIEW, LIMB
from stormlens.kernels.jit import Array
from stormlens.overshoot.view import mark_outside, view_of
from stormlens.runtime.batches import Batch
from stormlens.runtime.selection import Box

HALO = 1  # the 9x9 mean reaches four 0.5 km pixels


class Extracted(NamedTuple):
    """All over (scene, y, x) of the batch's tile."""

    features: tuple[Array, ...]
    infrared_counts: Array
    codes: Array


def extract_features(batch: Batch, max_zenith_deg: float, box: Box | None) -> Extracted:
    scenes, window = batch.scenes, batch.tile.grown(HALO, batch.scenes.shape)
    counts = scenes.usable_counts("infrared", window)
    kelvin = scenes.kelvin(counts)
    secant, codes = view_of(scenes.rows, window, max_zenith_deg)
    inner = batch.tile.within(window)
    if box:
        mark_outside(box, scenes.rows, batch.tile, codes[inner])
    if VISIBLE.within(scenes.rows).any() and codes[inner].min() == IN_VIEW:
        visible = scenes.usable_counts("visible", window)
        features = paper_features(visible, scenes.visible_calibration(), secant, codes, kelvin)
    else:  # at night, channel 2 need not be decoded
        scenes.pass_over_visible()
        kelvin[codes >= LIMB] = np.nan
        features = np.full_like(kelvin, np.nan), np.full_like(kelvin, np.nan), kelvin
    cropped = tuple(np.ascontiguousarray(feature[inner]) for feature in features)
    return Extracted(cropped, counts[inner], codes[inner])
