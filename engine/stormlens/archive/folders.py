"""An output folder says what it holds, so that no command writes into another's."""

import json
from collections.abc import Mapping
from typing import Any

from stormlens.archive.storage import PathLike, Storage, local_path
from stormlens.archive.store import storage_at
from stormlens.archive.writer import describe_differences
from stormlens.errors import UsageError

CLAIM = "folder.json"


def folder_at(place: PathLike) -> Storage:
    return storage_at(local_path(place))


def claim_of(folder: Storage) -> dict[str, Any]:
    """Its kind and settings; empty if it has none."""
    try:
        recorded = json.loads(folder.get(CLAIM)) if folder.has(CLAIM) else {}
    except ValueError:
        return {}
    return recorded if isinstance(recorded, dict) else {}


def require_own_folder(
    folder: Storage, kind: str, settings: Mapping[str, Any] | None = None
) -> None:
    """It must be vacant, or hold this kind of output, made with these settings."""
    if folder.is_vacant():
        return
    if (recorded := claim_of(folder)).pop("kind", None) != kind:
        raise UsageError(f"{folder.root} exists and holds something else. Choose another output.")
    if settings and (differences := describe_differences(recorded, settings)):
        raise UsageError(f"{folder.root} was made with {differences}. Choose another output.")


def claim(folder: Storage, kind: str, settings: Mapping[str, Any] | None = None) -> None:
    require_own_folder(folder, kind, settings)
    if not folder.has(CLAIM):
        folder.put({CLAIM: json.dumps({"kind": kind, **(settings or {})}).encode()})
