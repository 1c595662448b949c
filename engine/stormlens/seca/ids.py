"""Finding an image by its id, which a tool may have spelt with a folder or another ending."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from stormlens.archive.saliency import OVERLAYS
from stormlens.kernels.jit import Array
from stormlens.readers.images import SUFFIXES

NOT_FOUND = -1
UPLOADED = re.compile(r"^(.*/)?[0-9a-f]{8}(-|__)")  # as Label Studio renames a file
ENDINGS = re.compile(f"(?:{'|'.join(map(re.escape, SUFFIXES))})+$")


def _path(image: str) -> str:
    return unicodedata.normalize("NFC", image).casefold().replace("\\", "/").removeprefix("./")


def _as_overlaid(image: str) -> str:
    path = _path(image).rpartition(f"{OVERLAYS}/")[2]
    return bare if ENDINGS.search(bare := path.removesuffix(".jpg")) else path


def _as_uploaded(image: str) -> str:
    return _as_overlaid(UPLOADED.sub("", _path(image)))


def find_ids(wanted: Sequence[str], known: Sequence[str]) -> Array:
    """Places in `known`. A looser spelling counts only if it leaves one candidate.

    A folder may be missing on one side, but cat/1.jpg is never dog/1.jpg, nor 1.png 1.jpg.
    """
    places = pd.Index(known).get_indexer(pd.Index(wanted))
    if not len(lost := np.flatnonzero(places == NOT_FOUND)):
        return places
    paths, by_name = list(map(_path, known)), dict[str, list[int]]()
    for place, path in enumerate(paths):
        for end in {path.rpartition("/")[2], "/".join(path.split("/")[-2:])}:
            by_name.setdefault(ENDINGS.sub("", end), []).append(place)
    spellings: list[Callable[[str], str]] = [_path, _as_overlaid, _as_uploaded]
    for n in lost.tolist():
        for path in (spelt(wanted[n]) for spelt in spellings):
            ends = (ENDINGS.sub("", "/".join(path.split("/")[-k:])) for k in (2, 1))
            near = next((by_name[end] for end in ends if end in by_name), [])
            fits = [p for p in near if paths[p] == path] or [
                p for p in near[:100] if _alike(path, paths[p])
            ]
            if len(fits) == 1 and (len(near) <= 100 or paths[fits[0]] == path):
                places[n] = fits[0]
                break
    return places


def _alike(one: str, other: str) -> bool:
    if not (ENDINGS.search(one) and ENDINGS.search(other)):
        one, other = ENDINGS.sub("", one), ENDINGS.sub("", other)
    return f"/{one}".endswith(f"/{other}") or f"/{other}".endswith(f"/{one}")
