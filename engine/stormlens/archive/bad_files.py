"""A store's memory of the input files that it could not use, so that each is reported once."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace

from stormlens.archive.storage import NOTES, Storage
from stormlens.errors import DamagedStoreError, SetAside, without_secrets
from stormlens.version import __version__

KEY = f"{NOTES}/set-aside.json"


def as_remembered(file: SetAside) -> SetAside:
    return replace(file, url=without_secrets(file.url), cause=without_secrets(file.cause))


def remembered_files(storage: Storage) -> tuple[dict[str, SetAside], bool]:
    """By URL, and whether this release judged them. If the list is lost, they are tried again."""
    try:
        content = json.loads(storage.get(KEY))
        files = {entry["url"]: SetAside(**entry) for entry in content["files"]}
        return files, content["stormlens"] == __version__
    except (FileNotFoundError, DamagedStoreError, ValueError, LookupError, TypeError):
        return {}, True


def remember_files(storage: Storage, files: Iterable[SetAside]) -> None:
    content = {"stormlens": __version__, "files": [asdict(file) for file in files]}
    storage.put({KEY: json.dumps(content, indent=1).encode()})
