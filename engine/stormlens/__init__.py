"""stormlens finds overshooting storm tops in years of GOES imagery."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stormlens.errors import DamagedStoreError, StoreBusyError, StormlensError, UsageError
from stormlens.version import __version__

if TYPE_CHECKING:
    from stormlens.archive.dataset import open
    from stormlens.archive.describe import info
    from stormlens.audit import check
    from stormlens.benchmark.measure import bench
    from stormlens.fields.segment import segment
    from stormlens.fields.texture import texture
    from stormlens.fields.texture_store import texture_store
    from stormlens.fields.watershed import watershed
    from stormlens.ingest.abi import ingest_abi
    from stormlens.ingest.mrms import ingest_mrms
    from stormlens.jobs.runner import run
    from stormlens.overshoot.demo import demo
    from stormlens.overshoot.detect import ot_detect
    from stormlens.overshoot.features import ot_features
    from stormlens.overshoot.model import load_model
    from stormlens.overshoot.train import ot_train
    from stormlens.overshoot.verify import ot_verify
    from stormlens.verify.contingency import contingency
    from stormlens.verify.scores import skill_scores

# Imported on first use: together they take seconds, and no command needs them all.
_HOMES = {
    "bench": "benchmark.measure",
    "check": "audit",
    "contingency": "verify.contingency",
    "demo": "overshoot.demo",
    "info": "archive.describe",
    "ingest_abi": "ingest.abi",
    "ingest_mrms": "ingest.mrms",
    "load_model": "overshoot.model",
    "open": "archive.dataset",
    "ot_detect": "overshoot.detect",
    "ot_features": "overshoot.features",
    "ot_train": "overshoot.train",
    "ot_verify": "overshoot.verify",
    "run": "jobs.runner",
    "segment": "fields.segment",
    "skill_scores": "verify.scores",
    "texture": "fields.texture",
    "texture_store": "fields.texture_store",
    "watershed": "fields.watershed",
}
__all__ = [
    "DamagedStoreError",
    "StoreBusyError",
    "StormlensError",
    "UsageError",
    "__version__",
    "bench",
    "check",
    "contingency",
    "demo",
    "info",
    "ingest_abi",
    "ingest_mrms",
    "load_model",
    "open",
    "ot_detect",
    "ot_features",
    "ot_train",
    "ot_verify",
    "run",
    "segment",
    "skill_scores",
    "texture",
    "texture_store",
    "watershed",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stormlens' has no attribute {name!r}")
    return getattr(import_module(f"stormlens.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
