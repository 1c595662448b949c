"""The scenes of a detections store that a catalogue or a climatology is made from."""

import numpy as np

from stormlens.archive.schema import CONVECTION, DETECTIONS
from stormlens.archive.store import Store
from stormlens.errors import StormlensError
from stormlens.kernels.jit import Array
from stormlens.overshoot.view import CAUSE_OF_CODE, explain_unassessed
from stormlens.runtime.gathering import fingerprints_of
from stormlens.runtime.progress import log
from stormlens.runtime.selection import Selection, select_stored
from stormlens.settings import Select

NOT_OF_THE_DETECTIONS = {"layers", "revision", *(column.name for column in CONVECTION.columns)}


def detected_scenes(store: Store, settings: Select) -> Selection:
    """With a warning if most of their pixels were not assessed, since those show no top."""
    scenes = select_stored(store, settings)
    if not len(scenes := scenes.only(scenes.column("layers") & DETECTIONS.bit != 0)):
        raise StormlensError(f"{store.path} has lost these detections. Run `ot detect` again.")
    causes = {name: int(scenes.column(f"{name}_pixels").sum()) for name in CAUSE_OF_CODE.values()}
    if warning := explain_unassessed(scenes.pixels, causes):
        log.warning("%s", warning)
    return scenes


def fingerprints(scenes: Selection, salt: str = "") -> Array:
    """Labels that arrive later do not change them."""
    found = []
    for slab in scenes:
        names = [name for name in slab.rows.dtype.names or () if name not in NOT_OF_THE_DETECTIONS]
        found.append(fingerprints_of([slab.rows[names]], salt + slab.sector))
    return np.concatenate(found)
