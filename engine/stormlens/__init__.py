"""stormlens finds storms in years of satellite and radar imagery, and explains its models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stormlens.errors import DamagedStoreError, StoreBusyError, StormlensError, UsageError
from stormlens.extras import NO_TORCH, has_torch
from stormlens.version import __version__

if TYPE_CHECKING:
    from stormlens.archive.dataset import open
    from stormlens.archive.describe import info
    from stormlens.audit import check
    from stormlens.benchmark.measure import bench
    from stormlens.catalog.catalog import ot_catalog
    from stormlens.catalog.climatology import ot_climatology
    from stormlens.concepts.apply import concepts_apply
    from stormlens.concepts.discover import concepts_discover
    from stormlens.concepts.similar import concepts_similar
    from stormlens.concepts.survey import concepts_survey
    from stormlens.fields.segment import segment
    from stormlens.fields.texture import texture
    from stormlens.fields.texture_store import texture_store
    from stormlens.fields.watershed import watershed
    from stormlens.ingest.abi import ingest_abi
    from stormlens.ingest.mrms import ingest_mrms
    from stormlens.ingest.radar import ingest_radar
    from stormlens.jobs.runner import run
    from stormlens.nowcast.train import nowcast_train
    from stormlens.overshoot.compare import ot_compare
    from stormlens.overshoot.detect import ot_detect
    from stormlens.overshoot.edit import ot_edit
    from stormlens.overshoot.explain import ot_explain
    from stormlens.overshoot.features import ot_features
    from stormlens.overshoot.model import load_model
    from stormlens.overshoot.train import ot_train
    from stormlens.overshoot.verify import ot_verify
    from stormlens.saliency.command import seca_saliency
    from stormlens.seca.analyze import seca_analyze
    from stormlens.seca.nowcaster import seca_nowcast
    from stormlens.seca.query import seca_query
    from stormlens.seca.rules import association_rules
    from stormlens.seca.tops import seca_tops
    from stormlens.seca.typicality import typicality
    from stormlens.showcase import demo
    from stormlens.verify.contingency import contingency
    from stormlens.verify.neighbourhood import contingency_within, fractions_skill_score
    from stormlens.verify.scores import skill_scores
    from stormlens.verify.silhouette import soft_silhouette

# Imported on first use: together they take seconds, and no command needs them all.
_HOMES = {
    "association_rules": "seca.rules",
    "bench": "benchmark.measure",
    "check": "audit",
    "concepts_apply": "concepts.apply",
    "concepts_discover": "concepts.discover",
    "concepts_similar": "concepts.similar",
    "concepts_survey": "concepts.survey",
    "contingency": "verify.contingency",
    "contingency_within": "verify.neighbourhood",
    "demo": "showcase",
    "fractions_skill_score": "verify.neighbourhood",
    "info": "archive.describe",
    "ingest_abi": "ingest.abi",
    "ingest_mrms": "ingest.mrms",
    "ingest_radar": "ingest.radar",
    "load_model": "overshoot.model",
    "nowcast_train": "nowcast.train",
    "open": "archive.dataset",
    "ot_catalog": "catalog.catalog",
    "ot_climatology": "catalog.climatology",
    "ot_compare": "overshoot.compare",
    "ot_detect": "overshoot.detect",
    "ot_edit": "overshoot.edit",
    "ot_explain": "overshoot.explain",
    "ot_features": "overshoot.features",
    "ot_train": "overshoot.train",
    "ot_verify": "overshoot.verify",
    "run": "jobs.runner",
    "seca_analyze": "seca.analyze",
    "seca_nowcast": "seca.nowcaster",
    "seca_query": "seca.query",
    "seca_saliency": "saliency.command",
    "seca_tops": "seca.tops",
    "segment": "fields.segment",
    "skill_scores": "verify.scores",
    "soft_silhouette": "verify.silhouette",
    "texture": "fields.texture",
    "texture_store": "fields.texture_store",
    "typicality": "seca.typicality",
    "watershed": "fields.watershed",
}
__all__ = [
    "DamagedStoreError",
    "StoreBusyError",
    "StormlensError",
    "UsageError",
    "__version__",
    "association_rules",
    "bench",
    "check",
    "concepts_apply",
    "concepts_discover",
    "concepts_similar",
    "concepts_survey",
    "contingency",
    "contingency_within",
    "demo",
    "fractions_skill_score",
    "info",
    "ingest_abi",
    "ingest_mrms",
    "ingest_radar",
    "load_model",
    "nowcast_train",
    "open",
    "ot_catalog",
    "ot_climatology",
    "ot_compare",
    "ot_detect",
    "ot_edit",
    "ot_explain",
    "ot_features",
    "ot_train",
    "ot_verify",
    "run",
    "seca_analyze",
    "seca_nowcast",
    "seca_query",
    "seca_saliency",
    "seca_tops",
    "segment",
    "skill_scores",
    "soft_silhouette",
    "texture",
    "texture_store",
    "typicality",
    "watershed",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stormlens' has no attribute {name!r}")
    if _HOMES[name].startswith(("concepts.", "nowcast.", "seca.nowcaster")) and not has_torch():
        return _needing_torch
    return getattr(import_module(f"stormlens.{_HOMES[name]}"), name)


def _needing_torch(*arguments: Any, **settings: Any) -> None:
    raise UsageError(NO_TORCH)


def __dir__() -> list[str]:
    return __all__
