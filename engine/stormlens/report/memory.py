"""What a report's folder keeps, so that the next report reads and draws only what is new.

Everything is filed under a hash of all that decides it. What is lost or damaged is made again.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from stormlens.archive.storage import NOTES, Storage
from stormlens.errors import DamagedStoreError
from stormlens.kernels.jit import Array
from stormlens.version import __version__

COUNTS_KEY, PICTURES_KEY = f"{NOTES}/counts", f"{NOTES}/pictures"
LARGEST_BYTES = 1 << 32
SEAL_BYTES = 32


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


class KeptCounts:
    """A row of integers for each scene: its fingerprint, its time, and its counts."""

    def __init__(self, folder: Storage, fields: Sequence[str]) -> None:
        self._folder, self._unsaved = folder, False
        content = _unsealed(folder, COUNTS_KEY)
        self._parts = [np.frombuffer(content, "<i8").reshape(-1, 1 + len(fields))]

    def add(self, fingerprints: Array, records: Array) -> None:
        self._parts.append(np.column_stack([fingerprints, records]))
        self._unsaved = True

    def has(self, fingerprints: Array) -> Array:
        return np.isin(fingerprints, np.concatenate([part[:, 0] for part in self._parts]))

    def of(self, fingerprints: Array) -> Array:
        rows = np.concatenate(self._parts)
        order = np.argsort(rows[:, 0])
        return rows[order[np.searchsorted(rows[:, 0], fingerprints, sorter=order)], 1:]

    def save(self, fingerprints: Array, times: Array) -> None:
        """Given the scenes as they are now, so that their earlier counts can go."""
        if self._unsaved:
            rows = np.concatenate(self._parts)
            rows = rows[np.isin(rows[:, 0], fingerprints) | ~np.isin(rows[:, 1], times)]
            _seal(self._folder, COUNTS_KEY, rows.astype("<i8").tobytes())
            self._parts, self._unsaved = [rows], False


class KeptPictures:
    def __init__(self, folder: Storage) -> None:
        self._folder = folder
        self._before: dict[str, str] = json.loads(_unsealed(folder, PICTURES_KEY) or "{}")
        self._shown: dict[str, str] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._before

    def get(self, key: str, draw: Callable[[], str]) -> str:
        self._shown[key] = self._before.get(key) or draw()
        return self._shown[key]

    def save(self) -> None:
        if self._shown != self._before:
            _seal(self._folder, PICTURES_KEY, json.dumps(self._shown).encode())


def _seal(folder: Storage, key: str, content: bytes) -> None:
    folder.put({key: (_seal_of(content), content)})


def _unsealed(folder: Storage, key: str) -> bytes:
    with suppress(FileNotFoundError, DamagedStoreError):
        stored = folder.get(key, LARGEST_BYTES)
        if stored[:SEAL_BYTES] == _seal_of(content := stored[SEAL_BYTES:]):
            return content
    return b""


def _seal_of(content: bytes) -> bytes:
    """With the release, as another may count or draw differently."""
    seal = hashlib.sha256(__version__.encode())
    seal.update(content)
    return seal.digest()
