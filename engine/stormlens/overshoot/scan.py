"""Reading a batch for the kernels. Decoding is all the work that a GPU leaves to the host."""

import numpy as np

from stormlens.archive.schema import VISIBLE
from stormlens.archive.window import Window
from stormlens.kernels.overshoot import Features, Scan, find_features
from stormlens.kernels.tally import absent
from stormlens.overshoot.view import lighting_of, window_may_be_lit
from stormlens.runtime.batches import Batch
from stormlens.runtime.selection import Box, inside_box

FEATURE_HALO = 1  # the 9x9 mean reaches four 0.5 km pixels


def read_scan(batch: Batch, halo: int, max_zenith_deg: float | None, box: Box | None) -> Scan:
    """With no `max_zenith_deg`, the sun and channel 2 play no part."""
    scenes, tile, empty = batch.scenes, batch.tile, batch.device.empty
    window = tile.grown(halo, scenes.shape)
    infrared = scenes.usable_counts("infrared", window, empty)
    outside = ~inside_box(box, scenes.rows, tile) if box else absent(np.bool_)
    if (
        max_zenith_deg
        and VISIBLE.within(scenes.rows).any()
        and not (box and outside.all())
        and window_may_be_lit(max_zenith_deg, scenes.rows, tile).any()
    ):
        visible = scenes.usable_counts("visible", window, empty)
    else:
        scenes.pass_over_visible()
        visible = absent(np.uint16)
    return Scan(
        infrared,
        scenes.kelvin_tables(),
        visible,
        scenes.visible_calibration(),
        lighting_of(scenes.rows, window, max_zenith_deg),
        _placed(tile, window),
        outside,
        absent(np.int8),
    )


def extract_features(batch: Batch, max_zenith_deg: float, box: Box | None) -> Features:
    return batch.device.run(find_features, read_scan(batch, FEATURE_HALO, max_zenith_deg, box))


def _placed(tile: Window, window: Window) -> tuple[int, int, int, int]:
    _, rows, columns = tile.within(window)
    return rows.start, rows.stop, columns.start, columns.stop
