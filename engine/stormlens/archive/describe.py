"""What a store holds, from its index alone."""

from dataclasses import dataclass

import numpy as np

from stormlens.archive.bad_files import remembered_files
from stormlens.archive.manifest import Manifest
from stormlens.archive.physical import Grid
from stormlens.archive.schema import POSITION, positions, time_text
from stormlens.archive.storage import PathLike
from stormlens.archive.store import KIND_NAMES, Store, open_store
from stormlens.archive.window import Shape
from stormlens.errors import SetAside, printable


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
        lines = [
            f"{self.path} is {KIND_NAMES[made.kind]}{' of synthetic scenes' * made.synthetic} "
            f"(format {made.format}, made by stormlens {made.version})."
        ]
        settings = made.settings | made.label_settings
        lines += [f"  {name}: {value}" for name, value in settings.items() if value is not None]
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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def info(store: PathLike) -> Info:
    """Describe a store: its settings, and each sector's scenes, times and layers."""
    opened = open_store(store)
    sectors = {
        name: _sector_info(opened, name)
        for name, index in opened.indexes.items()
        if len(index.current())
    }
    bad_files, _ = remembered_files(opened.storage)
    return Info(opened.path, opened.manifest, sectors, tuple(bad_files.values()))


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
