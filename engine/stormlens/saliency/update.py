"""Bringing a saliency store up to date. A task owns the chunks and overlays of its items."""

import filecmp
import os
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from heapq import nsmallest
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from stormlens.archive.saliency import NO_MAP, Entry, Maps, overlay_key
from stormlens.archive.storage import Content
from stormlens.errors import FileFormatError, SetAside, UsageError
from stormlens.runtime.engine import Engine, stop_if_unwanted
from stormlens.runtime.progress import progress
from stormlens.runtime.update import COMMIT_SECONDS, Outcome
from stormlens.saliency.overlay import overlay
from stormlens.saliency.project import project_files
from stormlens.saliency.subject import Explained, Explainer, Item, Subject

BAD = "bad:"  # begins the key of a file that was set aside
COMMIT_SHARE = 0.05  # of the time, at most


class _Work(NamedTuple):
    slot: int
    stored: Entry
    item: Item
    wants_overlay: bool


class _Done(NamedTuple):
    slot: int
    entry: Entry
    is_new: bool
    set_aside: SetAside | None = None


@dataclass(frozen=True)
class _Write:
    maps: Maps
    explainer: Explainer

    def __call__(self, task: list[_Work]) -> list[_Done]:
        done, pending = [], []
        for work in task:
            stop_if_unwanted()
            item = work.item
            try:
                item = self.explainer.opened(item)
                if item.key == work.stored.key and self._is_whole(work):
                    done.append(_Done(work.slot, work.stored, False))
                else:
                    pending.append(work._replace(item=self.explainer.decoded(item)))
            except FileFormatError as error:
                # The map of a file that was good once is kept.
                entry = work.stored._replace(key=BAD + item.key)
                why = SetAside(work.item.source, str(error))
                done.append(_Done(work.slot, entry, entry.key != work.stored.key, why))
        files: dict[str, Content] = {}
        results = self.explainer.explain([work.item for work in pending]) if pending else []
        for work, found in zip(pending, results, strict=True):
            done.append(_Done(work.slot, self._encode(work, found, files), True))
        self.maps.storage.put(files)
        return done

    def _is_whole(self, work: _Work) -> bool:
        if work.stored.checksum == NO_MAP:
            return True
        lacks_overlay = work.wants_overlay and not work.stored.has_overlay
        return not lacks_overlay and not self.maps.damage(work.slot, work.stored)

    def _encode(self, work: _Work, found: Explained | None, files: dict[str, Content]) -> Entry:
        item = work.item
        if found is None:
            self.maps.storage.delete([*self.maps.keys(work.slot), overlay_key(item.image)])
            return Entry(item.image, item.key, time=item.time)
        terms = {} if found.contribution is None else {"contribution": found.contribution}
        chunks, checksum = self.maps.chunks(work.slot, {"saliency": found.saliency, **terms})
        files |= chunks
        if work.wants_overlay:
            files[overlay_key(item.image)] = overlay(found.picture(), found.saliency, not terms)
        verdict = found.predicted, round(float(found.probability), 6)
        return Entry(
            item.image, item.key, checksum, *verdict, *found.size, item.time, work.wants_overlay
        )


def update_maps(engine: Engine, maps: Maps, subject: Subject, overlays: int) -> Outcome:
    started, entries = time.perf_counter(), maps.entries()
    outcome = Outcome(maps.storage.root, maps.manifest.synthetic, noun=subject.noun)
    known = {entry.image for entry in entries}
    entries += [Entry(image) for image in subject.images if image not in known]
    if subject.files:
        entries = _with_files(entries, subject.files, maps.storage.root)
    committed, due = list[Entry](), time.monotonic() + COMMIT_SECONDS

    def commit() -> None:
        nonlocal due
        if entries != committed:
            began = time.monotonic()
            maps.commit(entries)
            committed[:] = entries
            due = began + max(COMMIT_SECONDS, (time.monotonic() - began) / COMMIT_SHARE)

    commit()
    try:
        with (
            progress("mapping saliency", len(subject.images), f"{subject.noun}s") as advance,
            engine.map(
                _Write(maps, subject.explainer), _tasks(subject, entries, overlays)
            ) as results,
        ):
            for result in results:
                for done in result:
                    entries[done.slot] = done.entry._replace(file=entries[done.slot].file)
                    _count(done, outcome)
                advance(len(result))
                if time.monotonic() > due:
                    commit()
    finally:
        commit()
    maps.storage.put(project_files(entries))
    outcome.seconds = time.perf_counter() - started
    return outcome


def _with_files(entries: list[Entry], files: Mapping[str, str], store: str) -> list[Entry]:
    """Boxes name an image by its id, so an id stays with its file, unless that has moved."""
    own = {image: os.path.relpath(file, store) for image, file in files.items()}
    ids = {file: image for image, file in own.items()}
    for entry in (entry for entry in entries if entry.file):
        file = Path(os.path.normpath(Path(store, entry.file)))
        if ids.get(entry.file, entry.image) != entry.image:
            raise UsageError(
                f"{store} has {file} as {entry.image}. Name the same folder as before."
            )
        other = files[entry.image] if own.get(entry.image, entry.file) != entry.file else None
        if other and file.is_file() and not filecmp.cmp(file, other, shallow=False):
            raise UsageError(
                f"{store} has {file} as {entry.image}, and {other} would replace it. Make a new "
                "store from a folder above both."
            )
    return [entry._replace(file=own.get(entry.image, entry.file)) for entry in entries]


def _tasks(subject: Subject, entries: list[Entry], overlays: int) -> Iterator[list[_Work]]:
    """Overlays are kept, and new ones go to a sample that is spread over all."""
    slots = {entry.image: slot for slot, entry in enumerate(entries)}
    shown = {entry.image for entry in entries if entry.has_overlay}
    own = (entries[slots[image]] for image in subject.images if image not in shown)
    others = (entry.image for entry in own if not entry.key or entry.checksum != NO_MAP)
    shown.update(nsmallest(overlays - len(shown), others, lambda image: zlib.crc32(image.encode())))
    works = (
        _Work(slot := slots[item.image], entries[slot], item, item.image in shown)
        for item in subject.items
    )
    return iter(lambda: list(islice(works, subject.at_once)), [])


def _count(done: _Done, outcome: Outcome) -> None:
    if done.set_aside and done.is_new:
        outcome.set_aside += (done.set_aside,)
    elif done.set_aside:
        outcome.still_set_aside += 1
    else:
        outcome.written += done.is_new
        outcome.unchanged += not done.is_new
