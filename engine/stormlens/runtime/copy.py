"""The simplest job: store the layers that the scenes offer, as they are."""

import numpy as np

from stormlens.archive.placement import Placement
from stormlens.archive.scenes import Pixels
from stormlens.archive.schema import CONVECTION, INFRARED, POSITION, VISIBLE
from stormlens.kernels.counts import count_pixels
from stormlens.kernels.jit import Array
from stormlens.runtime.batches import Batch
from stormlens.runtime.update import WriteJob

BANDS = VISIBLE.bit | INFRARED.bit
ISSUE_COLUMNS = {VISIBLE: "visible_issued", INFRARED: "infrared_issued", CONVECTION: "radar_time"}


class CopyLayers(WriteJob):
    label = "ingesting"

    def pending(self, offered: Array, stored: Array) -> Array:
        """A band that is new or was issued later; labels that are new or nearer in time."""
        written = offered["layers"] & ~stored["layers"]
        both = offered["layers"] & stored["layers"]
        for layer in (VISIBLE, INFRARED):
            if (both & layer.bit).any():
                issued = f"{layer.name}_issued"
                written[offered[issued] > stored[issued]] |= layer.bit
        labelled = np.flatnonzero(both & CONVECTION.bit)
        gaps = [_radar_gap(rows[labelled]) for rows in (offered, stored)]
        written[labelled[gaps[0] < gaps[1]]] |= CONVECTION.bit
        pending: Array = written
        return pending

    def repairs(self, offered: Array, stored: Array, lost: Array) -> Array:
        """Only from the same issue: an older one would pass for the one that is recorded."""
        repaired: Array = lost & offered["layers"]
        for layer, column in ISSUE_COLUMNS.items():
            if (chosen := repaired & layer.bit != 0).any():
                repaired[chosen & (offered[column] != stored[column])] -= layer.bit
        return repaired

    def compute(self, batch: Batch, placement: Placement) -> tuple[Array, Pixels]:
        rows, previous = batch.scenes.rows, placement.previous
        rows["layers"] = placement.written
        # A band that joins a stored one is checked against that one's position as it is read.
        joining = previous["layers"] & BANDS & ~placement.written != 0
        for column in POSITION:
            rows[column.name][joining] = previous[column.name][joining]
        layers = [layer for layer in placement.sector.schema.layers if layer.within(rows).any()]
        names = [variable.name for layer in layers for variable in layer.variables]
        pixels = batch.scenes.read(names, batch.tile)
        if CONVECTION in layers:
            rows["covered_pixels"] = count_pixels(pixels["convection"] >= 0)
            rows["convective_pixels"] = count_pixels(pixels["convection"] == 1)
        return rows, pixels


def _radar_gap(rows: Array) -> Array:
    """Distance in time to the radar file. Of two equally near, the earlier counts as nearer."""
    ahead = rows["radar_time"] - rows["time"]
    gap: Array = 2 * abs(ahead) + (ahead > 0)
    return gap
