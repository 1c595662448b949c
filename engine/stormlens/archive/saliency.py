"""A saliency store: Zarr v3 with one chunk for each image or scene, and an index of them."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numcodecs import VLenUTF8
from pydantic import JsonValue, ValidationError

from stormlens.archive import codec, metadata
from stormlens.archive.schema import Column
from stormlens.archive.storage import NOTES, Content, PathLike, Storage
from stormlens.archive.store import GARBLED, MISSHAPEN, SALIENCY, storage_at
from stormlens.archive.tables import read_table, table_bytes
from stormlens.errors import DamagedStoreError, StormlensError, UsageError
from stormlens.kernels.jit import Array
from stormlens.settings import Frozen
from stormlens.version import __version__

if TYPE_CHECKING:
    import xarray

FORMAT = 1
INDEX, OVERLAYS = f"{NOTES}/maps.parquet", "overlays"
SHUFFLES = {"saliency": "shuffle", "contribution": "noshuffle"}  # a term has few distinct values
NO_MAP = -1
AGAIN = "Run `stormlens seca saliency` again."


class SaliencyManifest(Frozen):
    format: int = FORMAT
    version: str = __version__
    synthetic: bool = False
    shape: tuple[int, int]
    """Of every map. A map covers its whole image."""
    terms: tuple[str, ...] = ()
    """Of an Explainable Boosting Machine. Their contributions add up to the saliency."""
    settings: dict[str, JsonValue]
    """Everything that decides the values, the model's hash included."""

    def arrays(self) -> dict[str, tuple[tuple[str, ...], tuple[int, ...]]]:
        """The axes and the shape of each, for one image."""
        terms = {"contribution": (("term", "y", "x"), (len(self.terms), *self.shape))}
        return {"saliency": (("y", "x"), self.shape), **(terms if self.terms else {})}


class Entry(NamedTuple):
    """A row of the index. Its place there is its place in the arrays."""

    image: str
    key: str = ""
    """Changes with the input."""
    checksum: int = NO_MAP
    predicted_label: str = ""
    probability: float = np.nan
    height: int = 0
    """Of the image and of its overlay."""
    width: int = 0
    time: str = ""
    has_overlay: bool = False
    file: str = ""
    """Of an image, relative to the store."""


def overlay_key(image: str) -> str:
    return f"{OVERLAYS}/{image}.jpg"


@dataclass(frozen=True)
class Maps:
    storage: Storage
    manifest: SaliencyManifest

    @classmethod
    def at(cls, place: PathLike | Storage) -> Self:
        storage = place if isinstance(place, Storage) else storage_at(place)
        try:
            record = json.loads(storage.get(metadata.DOCUMENT_NAME))["attributes"][SALIENCY]
            if record["format"] > FORMAT:
                raise StormlensError(f"{storage.root} is of a later release. Upgrade stormlens.")
            return cls(storage, SaliencyManifest.model_validate(record))
        except (FileNotFoundError, NotADirectoryError, ValidationError, *GARBLED, *MISSHAPEN):
            raise UsageError(
                f"{storage.root} is not a store from `stormlens seca saliency`. Check the path."
            ) from None

    def entries(self) -> list[Entry]:
        """Empty if the index is lost or damaged."""
        table = read_table(self.storage, INDEX)
        return [] if table is None else list(map(Entry._make, table.itertuples(index=False)))

    def mapped(self) -> pd.DataFrame:
        """The entries that have a map, by their place."""
        if (table := read_table(self.storage, INDEX)) is None:
            raise DamagedStoreError(f"{self.storage.place(INDEX)} is lost or damaged. {AGAIN}")
        return table[table["checksum"] != NO_MAP]

    def chunks(self, slot: int, arrays: Mapping[str, Array]) -> tuple[dict[str, Content], int]:
        """An image's files, and its checksum."""
        whole = {name: np.ascontiguousarray(own, np.float32) for name, own in arrays.items()}
        files = {
            self._key(name, slot): codec.encode(own, SHUFFLES[name]) for name, own in whole.items()
        }
        return files, codec.checksum(whole["saliency"], 0)

    def read(self, slot: int, checksum: int, name: str = "saliency") -> Array:
        chunk, key = np.empty(self.manifest.arrays()[name][1], np.float32), self._key(name, slot)
        try:
            codec.load(self.storage, key, chunk)
        except DamagedStoreError as error:
            raise DamagedStoreError(f"{error}. {AGAIN}") from None
        if name == "saliency" and codec.checksum(chunk, 0) != checksum:
            raise DamagedStoreError(f"{self.storage.place(key)} is another map. {AGAIN}")
        return chunk

    def damage(self, slot: int, entry: Entry) -> DamagedStoreError | None:
        """The first fault in an image's files."""
        try:
            for name in self.manifest.arrays():
                self.read(slot, entry.checksum, name)
        except DamagedStoreError as error:
            return error
        if entry.has_overlay and not self.storage.has(key := overlay_key(entry.image)):
            return DamagedStoreError(f"{self.storage.place(key)} is lost. {AGAIN}")
        return None

    def keys(self, slot: int) -> list[str]:
        return [self._key(name, slot) for name in self.manifest.arrays()]

    def commit(self, entries: list[Entry]) -> None:
        """The root comes first, since it claims the place, and the index last."""
        table, nodes, files = pd.DataFrame(entries), {}, dict[str, Content]()
        for name, (axes, shape) in self.manifest.arrays().items():
            content, names = Column(name, "float32", np.nan, {}), ("image", *axes)
            sizes = (len(entries), *shape), (1, *shape)
            nodes[name] = metadata.array_node(content, names, *sizes, SHUFFLES[name], ".")
        texts = {
            "image": ("image", table["image"]),
            "predicted_label": ("image", table["predicted_label"]),
        }
        for name, (axis, text) in (
            texts | {"term": ("term", pd.Series(self.manifest.terms))}
        ).items():
            if len(text):
                nodes[name] = _text_node(axis, len(text))
                files[f"{name}/c.0"] = bytes(VLenUTF8().encode(text.to_numpy(object)))
        root = metadata.group_node({SALIENCY: self.manifest.model_dump(mode="json")}, nodes)
        files |= {
            f"{name}/{metadata.DOCUMENT_NAME}": metadata.to_bytes(node)
            for name, node in nodes.items()
        }
        self.storage.put({metadata.DOCUMENT_NAME: metadata.to_bytes(root)})
        self.storage.put(files)
        self.storage.put({INDEX: table_bytes(table, ["predicted_label"])})

    def dataset(self) -> "xarray.Dataset":
        import dask.array
        import xarray

        table = self.mapped().sort_values(["time", "image"])
        places = np.column_stack([table.index, table["checksum"]])
        variables: dict[str, Any] = {
            name: ("image", table[name].to_numpy()) for name in ("predicted_label", "probability")
        }
        for name, (axes, shape) in self.manifest.arrays().items():
            variables[name] = (
                ("image", *axes),
                dask.array.map_blocks(
                    partial(self._block, name, places),
                    chunks=((1,) * len(places) or (0,), *((side,) for side in shape)),
                    meta=np.empty((0,) * (1 + len(shape)), np.float32),
                    name=f"stormlens-{uuid.uuid4().hex}",
                ),
            )
        coordinates: dict[str, Any] = {"image": table["image"].to_numpy()}
        if self.manifest.terms:
            coordinates["term"] = list(self.manifest.terms)
        if (table["time"] != "").any():
            coordinates["time"] = "image", table["time"].str[:-1].to_numpy("datetime64[ns]")
        about = {k: str(v) for k, v in self.manifest.settings.items() if v is not None}
        return xarray.Dataset(
            variables, coordinates, about | {"synthetic": int(self.manifest.synthetic)}
        )

    def _block(self, name: str, places: Array, block_id: tuple[int, ...]) -> Array:
        slot, checksum = places[block_id[0]].tolist()
        return self.read(slot, checksum, name)[None]

    def _key(self, name: str, slot: int) -> str:
        return f"{name}/c.{slot}" + ".0" * len(self.manifest.arrays()[name][0])


def _text_node(axis: str, length: int) -> metadata.Document:
    node = metadata.array_node(
        Column(axis, "uint8", 0, {}), [axis], [length], [length], "noshuffle", "."
    )
    text = {
        "data_type": "string",
        "fill_value": "",
        "codecs": [{"name": "vlen-utf8", "configuration": {}}],
    }
    return node | text
