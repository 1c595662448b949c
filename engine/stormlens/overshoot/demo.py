"""`demo`: synthetic storms through train, detect, verify and the report."""

import shutil
from typing import Any

from stormlens.archive.manifest import Manifest
from stormlens.archive.scenes import Scenes
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import is_store, open_store
from stormlens.archive.writer import writing
from stormlens.errors import UsageError
from stormlens.overshoot.detect import ot_detect
from stormlens.overshoot.synthetic import synthetic_scenes
from stormlens.overshoot.train import ot_train
from stormlens.overshoot.verify import Verification, ot_verify
from stormlens.runtime.copy import CopyLayers
from stormlens.runtime.engine import start_engine
from stormlens.runtime.inputs import FixedInputs
from stormlens.runtime.update import Outcome, update
from stormlens.settings import Compute, Write, parse

DAYS = 15
QUICK_FIT = {"sample_size": 30_000, "bags": 2}


def demo(folder: PathLike, **settings: Any) -> Verification:
    """Leave archive.zarr, model.json, detections.zarr and report/ in `folder`; all synthetic."""
    compute = parse(Compute, settings).model_dump()
    names = ("archive.zarr", "model.json", "detections.zarr", "report")
    archive, model, detections, report = paths = [local_path(folder) / name for name in names]
    if not _is_synthetic(archive) and (taken := [path for path in paths if path.exists()]):
        raise UsageError(f"{taken[0]} is not from an earlier demo. Choose another folder.")
    write_synthetic(synthetic_scenes(DAYS), archive, **compute)
    ot_train(archive, model, **QUICK_FIT, **compute)
    if _is_synthetic(detections):  # an earlier demo's, perhaps by another model
        shutil.rmtree(detections)
    ot_detect(archive, detections, model, **compute)
    return ot_verify(detections, report, archive, **compute)


def write_synthetic(scenes: Scenes, archive: PathLike, **settings: Any) -> Outcome:
    chosen = parse(Write, settings)
    with start_engine(chosen) as engine, writing(archive, Manifest.for_archive(True)) as store:
        return update(engine, CopyLayers(), FixedInputs([scenes]), store, chosen)


def _is_synthetic(store: PathLike) -> bool:
    return is_store(store) and open_store(store).manifest.synthetic
