"""`demo`: synthetic storms through train, detect, verify and the report."""

import shutil
from typing import Any

from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import is_store, open_store
from stormlens.errors import UsageError
from stormlens.overshoot.detect import ot_detect
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic
from stormlens.overshoot.train import ot_train
from stormlens.overshoot.verify import Verification, ot_verify
from stormlens.runtime.engine import start_engine
from stormlens.settings import Compute, parse

DAYS = 15
QUICK_FIT = {"sample_size": 30_000, "bags": 2}


def demo(folder: PathLike, **settings: Any) -> Verification:
    """Leave archive.zarr, model.json, detections.zarr and report/ in `folder`; all synthetic."""
    chosen = parse(Compute, settings)
    names = ("archive.zarr", "model.json", "detections.zarr", "report")
    archive, model, detections, report = paths = [local_path(folder) / name for name in names]
    if not _is_synthetic(archive) and (taken := [path for path in paths if path.exists()]):
        raise UsageError(f"{taken[0]} is not from an earlier demo. Choose another folder.")
    with start_engine(chosen) as engine:  # the steps share GPU workers, which are slow to start
        compute = chosen.model_dump() | {"scheduler": engine.address}
        write_synthetic(synthetic_scenes(DAYS), archive, **compute)
        ot_train(archive, model, **QUICK_FIT, **compute)
        if _is_synthetic(detections):  # an earlier demo's, perhaps by another model
            shutil.rmtree(detections)
        ot_detect(archive, detections, model, **compute)
        return ot_verify(detections, report, archive, **compute)


def _is_synthetic(store: PathLike) -> bool:
    return is_store(store) and open_store(store).manifest.synthetic
