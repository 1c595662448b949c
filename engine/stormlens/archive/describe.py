"""What a store holds, from its index alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from stormlens.archive.bad_files import remembered_files
from stormlens.archive.manifest import Manifest
from stormlens.archive.physical import Grid
from stormlens.archive.schema import POSITION, positions, time_text
from stormlens.archive.storage import PathLike
from stormlens.archive.store import KIND_NAMES, Store, open_store
from stormlens.archive.window import Shape
from stormlens.errors import SaliencyStoreError, SetAside, printable

if TYPE_CHECKING:
    from stormlens.archive.saliency import SaliencyManifest

MOST_CLASSES = 10


@dataclass(frozen=True)
class SectorInfo:
    scenes: int
    first: str
    last: str
    shape: Shape
    positions: int
    scenes_with: dict[str, int]
    pixels: dict[str, int]


@dataclass(frozen=True)
class Info:
    path: str
    manifest: Manifest
    sectors: dict[str, SectorInfo]
    set_aside: tuple[SetAside, ...]

    def __str__(self) -> str:
        made = self.manifest
        what = f"{KIND_NAMES[made.kind]}{' of synthetic scenes' * made.synthetic}"
        lines = _heading(self.path, what, made, made.settings | made.label_settings)
        *_, down, right = Grid.of(made)
        km = round(made.plane.usual_km(), 2) if made.plane else 2
        spacing = f" at {km * down:g}{f' x {km * right:g}' * (down != right)} km"
        for name, sector in self.sectors.items():
            lines += [
                f"{name}: {counted(sector.scenes, 'scene')}, {sector.first} to {sector.last}",
                f"  {sector.shape[0]} x {sector.shape[1]} pixels{spacing}, "
                f"in {counted(sector.positions, 'position')}",
                f"  scenes with: {_listed(sector.scenes_with)}",
            ]
            if sector.pixels:
                lines.append(f"  pixels: {_listed(sector.pixels)}")
        lines += [f"set aside: {printable(str(file))}" for file in self.set_aside]
        return "\n".join(lines if self.sectors else [*lines, "It holds no scene yet."])


@dataclass(frozen=True)
class SaliencyInfo:
    path: str
    manifest: "SaliencyManifest"
    maps: int
    overlays: int
    classes: dict[str, int]
    """The maps of each predicted class, the commonest first."""

    def __str__(self) -> str:
        made = self.manifest
        commonest = [f"{name} {n:,}" for name, n in islice(self.classes.items(), MOST_CLASSES)]
        what = f"a saliency store{' of synthetic scenes' * made.synthetic}"
        lines = [
            *_heading(self.path, what, made, made.settings),
            f"{counted(self.maps, 'map')} of {made.shape[0]} x {made.shape[1]} pixels, with "
            f"{counted(self.overlays, 'overlay')}",
            f"  predicted: {', '.join(commonest)}{', ...' * (len(self.classes) > MOST_CLASSES)}",
        ]
        return "\n".join(map(printable, lines))


def _heading(
    path: str, what: str, made: "Manifest | SaliencyManifest", settings: Mapping[str, object]
) -> list[str]:
    return [
        f"{path} is {what} (format {made.format}, made by stormlens {made.version}).",
        *(f"  {name}: {value}" for name, value in settings.items() if value is not None),
    ]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def info(store: PathLike) -> Info | SaliencyInfo:
    """Describe a store: its settings, and each sector's scenes, times and layers."""
    try:
        opened = open_store(store)
    except SaliencyStoreError:
        return _saliency_info(store)
    sectors = {
        name: _sector_info(opened, name)
        for name, index in opened.indexes.items()
        if len(index.current())
    }
    bad_files, _ = remembered_files(opened.storage)
    return Info(opened.path, opened.manifest, sectors, tuple(bad_files.values()))


def _saliency_info(store: PathLike) -> SaliencyInfo:
    from stormlens.archive.saliency import Maps  # which needs pandas

    table = (maps := Maps.at(store)).mapped()
    classes = {str(name): count for name, count in table["predicted_label"].value_counts().items()}
    overlays = int(table["has_overlay"].sum())
    return SaliencyInfo(maps.storage.root, maps.manifest, len(table), overlays, classes)


def _sector_info(store: Store, name: str) -> SectorInfo:
    index = store.index(name)
    tallies = store.schema.tallies
    rows = index.rows(index.current(), ["time", *(c.name for c in POSITION), *tallies])
    places = positions(rows)
    arrivals = places[np.append(True, np.diff(places, axis=0).any(axis=1))]
    return SectorInfo(
        scenes=len(rows),
        first=time_text(rows["time"][0]),
        last=time_text(rows["time"][-1]),
        shape=index.sector.shape,
        positions=len(np.unique(arrivals, axis=0)),
        scenes_with={
            layer.name.partition(".")[0]: int(layer.within(rows).sum())
            for layer in store.schema.layers
        },
        pixels={
            tally.removesuffix("_pixels"): total
            for tally in tallies
            if (total := int(rows[tally].sum())) or tally == "detected_pixels"
        },
    )


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())
