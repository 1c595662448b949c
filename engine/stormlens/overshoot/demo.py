"""`demo`: synthetic storms through train, detect, verify and the report."""

from typing import Any

from stormlens.archive.holding import holding, reserving
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import is_store, open_store, storage_at
from stormlens.archive.writer import empty
from stormlens.errors import UsageError
from stormlens.overshoot.detect import ot_detect
from stormlens.overshoot.model import Model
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
    taken = [path for path in paths if not storage_at(path).is_vacant()]
    if taken and not _is_synthetic(archive):
        raise UsageError(f"{taken[0]} is not from an earlier demo. Choose another folder.")
    # The steps share GPU workers, which are slow to start.
    with reserving([storage_at(archive)]), start_engine(chosen) as engine:
        compute = chosen.model_dump() | {"scheduler": engine.address}
        write_synthetic(synthetic_scenes(DAYS), archive, **compute)
        fitted = ot_train(archive, model, **QUICK_FIT, **compute)
        if _is_synthetic(detections) and not _is_by(fitted, detections):
            with holding(storage_at(detections)) as outdated:
                empty(outdated)
        ot_detect(archive, detections, model, **compute)
        return ot_verify(detections, report, archive, **compute)


def _is_by(model: Model, detections: PathLike) -> bool:
    return open_store(detections).manifest.settings.get("model_sha256") == model.sha256()


def _is_synthetic(store: PathLike) -> bool:
    return is_store(store) and open_store(store).manifest.synthetic
