"""What is to be explained: some images or scenes, and the job that maps them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from stormlens.archive.saliency import SaliencyManifest
from stormlens.archive.schema import time_text
from stormlens.kernels.jit import Array


class Item(NamedTuple):
    """Small enough to travel with a task."""

    image: str
    source: Any
    """In the explainer's own terms."""
    key: str
    """Changes with the input."""
    time: str = ""


class Explained(NamedTuple):
    saliency: Array
    """NaN where nothing could be assessed."""
    predicted: str
    probability: float
    size: tuple[int, int]
    """Height and width of the picture."""
    picture: Callable[[], Image.Image]
    contribution: Array | None = None


class Explainer(ABC):
    def opened(self, item: Item) -> Item:
        """With its true key, where that takes reading it. Raises FileFormatError."""
        return item

    def decoded(self, item: Item) -> Item:
        """Ready to be explained. Raises FileFormatError."""
        return item

    @abstractmethod
    def explain(self, items: Sequence[Item]) -> Iterator[Explained | None]:
        """None for an item of which nothing can be assessed."""


class Subject(NamedTuple):
    manifest: SaliencyManifest
    explainer: Explainer
    images: list[str]
    items: Iterator[Item]
    """In the order of `images`."""
    at_once: int
    files: Mapping[str, str] | None = None
    """By id, if they are image files."""

    @property
    def noun(self) -> str:
        return "image" if self.files else "scene"


def scene_id(sector: str, time_ms: int) -> str:
    return f"{sector}_{time_text(time_ms).replace('-', '').replace(':', '')}"


def row_keys(rows: Array, columns: Sequence[str]) -> list[str]:
    """Index rows hold checksums of the pixels, so they change whenever the pixels do."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame({c: rows[c] for c in columns}), index=False)
    return [f"{value:x}" for value in np.asarray(hashes).tolist()]
