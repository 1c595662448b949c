"""What a report's folder keeps, so that the next report reads and draws only what is new.

Everything is filed under a hash of all that decides it. What is lost or damaged is made again.
"""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

import numpy as np
import pandas as pd

from stormlens.archive.storage import NOTES, Storage
from stormlens.errors import DamagedStoreError
from stormlens.kernels.jit import Array
from stormlens.version import __version__

COUNTS_KEY, PICTURES_KEY = f"{NOTES}/counts", f"{NOTES}/pictures"
HISTOGRAMS_KEY = f"{NOTES}/histograms"
LARGEST_BYTES = 1 << 32
SEAL_BYTES = 32


def digest(*parts: object) -> str:
    """Of plain values and pydantic models."""
    text = json.dumps(parts, sort_keys=True, default=lambda model: model.model_dump(mode="json"))
    return hashlib.sha256(text.encode()).hexdigest()


class KeptCounts:
    """A row of integers for each scene: its fingerprint, its time, and its counts."""

    def __init__(self, folder: Storage, fields: Sequence[str], key: str = COUNTS_KEY) -> None:
        self._folder, self._key, self._unsaved = folder, key, False
        self._heading = bytes.fromhex(digest(fields))
        content = _unsealed(folder, key)
        rows = content[len(self._heading) :] if content.startswith(self._heading) else b""
        self._parts = [np.frombuffer(rows, "<i8").reshape(-1, 1 + len(fields))]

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
            rows = rows[np.sort(np.unique(rows[:, 0], return_index=True)[1])]
            _seal(self._folder, self._key, self._heading + rows.astype("<i8").tobytes())
            self._parts, self._unsaved = [rows], False


class KeptHistograms:
    """One for each day, with its scenes' fingerprints. One a scene would be too many."""

    def __init__(self, folder: Storage, blank: Array) -> None:
        self._folder, self._blank, self._unsaved = folder, blank, False
        self._days: dict[int, tuple[Array, Array]] = {}
        rest = np.frombuffer(_unsealed(folder, HISTOGRAMS_KEY), "<i8")
        while len(rest):
            (day, _), scenes, bins, rest = np.split(rest, np.cumsum([2, rest[1], blank.size]))
            self._days[int(day)] = scenes, bins.reshape(blank.shape)

    def keep_only(self, days: Array, fingerprints: Array, usable: Array) -> Array:
        """Forgets a day that holds any other scene. Says which of these are still held."""
        held = np.zeros(len(days), bool)
        for day, places in pd.Series(days).groupby(days).indices.items():
            scenes, _ = self._days.get(cast(int, day), (fingerprints[:0], None))
            inside = np.isin(fingerprints[places], scenes) & usable[places]
            if inside.sum() == len(scenes):
                held[places] = inside
            else:
                del self._days[cast(int, day)]
        return held

    def add(self, day: int, fingerprints: Array, histogram: Array) -> None:
        scenes, before = self._days.get(day, (fingerprints[:0], self._blank))
        self._days[day], self._unsaved = (np.append(scenes, fingerprints), before + histogram), True

    def of(self, days: Array) -> Array:
        own = (self._days[day][1] for day in np.unique(days).tolist() if day in self._days)
        return sum(own, self._blank)

    def save(self) -> None:
        if self._unsaved:
            entries = sorted(self._days.items())
            parts = (
                np.r_[day, len(scenes), scenes, bins.ravel()] for day, (scenes, bins) in entries
            )
            _seal(
                self._folder, HISTOGRAMS_KEY, b"".join(own.astype("<i8").tobytes() for own in parts)
            )
            self._unsaved = False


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
