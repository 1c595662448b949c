"""`demo`: each method on synthetic data, in one folder."""

from pathlib import Path
from typing import Any

from stormlens.archive.holding import reserving
from stormlens.archive.storage import PathLike, local_path
from stormlens.archive.store import is_synthetic, storage_at
from stormlens.errors import UsageError
from stormlens.extras import NO_TORCH, has_torch
from stormlens.overshoot import demo as tops
from stormlens.overshoot.verify import Verification
from stormlens.runtime.engine import start_engine
from stormlens.runtime.progress import log
from stormlens.settings import Compute, Demo, parse, part_of


def demo(folder: PathLike, **settings: Any) -> Verification:
    """Leave a report on overshooting tops in `folder`, and with PyTorch a concept atlas.

    Settings: `settings.Demo`.
    """
    chosen, path = parse(Demo, settings), local_path(folder)
    _require_own(path, tops.NAMES)
    if with_concepts := chosen.concepts and has_torch():
        from stormlens.concepts import demo as concepts

        _require_own(path, concepts.NAMES)
    # The steps share GPU workers, which are slow to start.
    with reserving([storage_at(path / tops.NAMES[0])]), start_engine(chosen) as engine:
        compute = part_of(Compute, chosen).model_dump() | {"scheduler": engine.address}
        verified = tops.tops_demo(path, **compute)
        if with_concepts:
            concepts.concept_demo(path, **compute)
        elif chosen.concepts:
            log.info("The concept demo is left out. %s", NO_TORCH)
    return verified


def _require_own(folder: Path, names: tuple[str, ...]) -> None:
    """The first is the archive."""
    taken = [folder / name for name in names if not storage_at(folder / name).is_vacant()]
    if taken and not is_synthetic(folder / names[0]):
        raise UsageError(f"{taken[0]} is not from an earlier demo. Choose another folder.")
