"""Reading a batch for the kernels. Decoding is all the work that a GPU leaves to the host."""

import numpy as np

from stormlens.archive.schema import VISIBLE
from stormlens.archive.window import Window
from stormlens.kernels.illumination import sun_may_reach
from stormlens.kernels.infrared_features import REACH
from stormlens.kernels.overshoot import Features, Scan, find_features
from stormlens.kernels.parts import find_extended_features
from stormlens.kernels.tally import absent
from stormlens.overshoot.view import lighting_of
from stormlens.runtime.batches import Batch
from stormlens.runtime.selection import Box, inside_box

FEATURE_HALO = 1  # the 9x9 mean reaches four 0.5 km pixels
INFRARED_HALO = REACH
SKETCH_STEP = 8


def read_scan(batch: Batch, halo: int, max_zenith_deg: float | None, box: Box | None) -> Scan:
    """With no `max_zenith_deg`, the sun and channel 2 play no part."""
    scenes, tile, empty = batch.scenes, batch.tile, batch.device.empty
    window = tile.grown(halo, scenes.shape)
    infrared = scenes.usable_counts("infrared", window, empty)
    light = lighting_of(scenes.rows, window, max_zenith_deg)
    outside = ~inside_box(box, scenes.rows, tile) if box else absent(np.bool_)
    if (
        max_zenith_deg
        and VISIBLE.within(scenes.rows).any()
        and not (box and outside.all())
        and sun_may_reach(light, SKETCH_STEP, SKETCH_STEP).any()
    ):
        visible = scenes.usable_counts("visible", window, empty)
    else:  # at night, channel 2 need not be decoded
        scenes.pass_over_visible()
        visible = absent(np.uint16)
    return Scan(
        infrared,
        scenes.kelvin_tables(),
        visible,
        scenes.visible_calibration(),
        light,
        _placed(tile, window),
        outside,
        absent(np.int8),
    )


def extract_features(
    batch: Batch, max_zenith_deg: float, box: Box | None, extended: bool = False
) -> Features:
    if extended:
        scan = read_scan(batch, INFRARED_HALO, max_zenith_deg, box)
        return batch.device.run(find_extended_features, scan)
    return batch.device.run(find_features, read_scan(batch, FEATURE_HALO, max_zenith_deg, box))


def _placed(tile: Window, window: Window) -> tuple[int, int, int, int]:
    _, rows, columns = tile.within(window)
    return rows.start, rows.stop, columns.start, columns.stop
