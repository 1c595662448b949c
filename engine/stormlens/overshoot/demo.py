"""The demo of overshooting tops: synthetic storms through train, detect, verify and the report."""

from pathlib import Path
from typing import Any

from stormlens.archive.holding import holding
from stormlens.archive.storage import PathLike
from stormlens.archive.store import is_synthetic, open_store, storage_at
from stormlens.archive.writer import empty
from stormlens.overshoot.detect import ot_detect
from stormlens.overshoot.model import Model
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic
from stormlens.overshoot.train import ot_train
from stormlens.overshoot.verify import Verification, ot_verify

DAYS, HOURS_UTC = 30, (18, 22)
QUICK_FIT = {"sample_size": 90_000}
NAMES = ("archive.zarr", "model.json", "detections.zarr", "report")


def tops_demo(folder: Path, **compute: Any) -> Verification:
    archive, model, detections, report = (folder / name for name in NAMES)
    write_synthetic(synthetic_scenes(DAYS, hours=HOURS_UTC), archive, **compute)
    fitted = ot_train(archive, model, **QUICK_FIT, **compute)
    if is_synthetic(detections) and not _is_by(fitted, detections):
        with holding(storage_at(detections)) as outdated:
            empty(outdated)
    ot_detect(archive, detections, model, **compute)
    return ot_verify(detections, report, archive, **compute)


def _is_by(model: Model, detections: PathLike) -> bool:
    return open_store(detections).manifest.settings.get("model_sha256") == model.sha256()
