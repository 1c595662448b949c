"""Which scenes and pixels --start, --end, --every, --sector and --bbox leave."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial

import numpy as np

from stormlens.archive.index import Index
from stormlens.archive.physical import Grid
from stormlens.archive.placement import stored_versions
from stormlens.archive.plane import Plane
from stormlens.archive.scenes import StoredScenes, stored_scenes
from stormlens.archive.schema import END_OF_TIME, INFRARED, NO_TIME, VISIBLE, positions
from stormlens.archive.store import Store
from stormlens.archive.window import Shape, Window
from stormlens.errors import StormlensError, UsageError
from stormlens.kernels.geometry import latitude_longitude, scan_angles
from stormlens.kernels.jit import Array
from stormlens.settings import Select

Box = tuple[float, ...]
Place = tuple[float, ...]  # x_origin, y_origin, projection_longitude
SLAB_SCENES = 16_384
SKETCH_STEP = 16
SKETCH_MARGIN_DEG = 2.0


def time_window(settings: Select) -> tuple[int, int]:
    def milliseconds(time: datetime | None, default: int) -> int:
        return round(time.timestamp() * 1000) if time else default

    return milliseconds(settings.start, NO_TIME), milliseconds(settings.end, END_OF_TIME)


def period_ms(settings: Select) -> int:
    """--every takes one scene of each such period, counted from midnight UTC in 1970."""
    return round(settings.every * 60_000) if settings.every else 1


def best_of_each_period(time_ms: Array, layers: Array, settings: Select) -> Array:
    """Positions in rising times: the first with both bands, or else the first with channel 13."""
    if not settings.every:
        return np.arange(len(time_ms))
    periods = time_ms // period_ms(settings)
    order = np.lexsort((layers & VISIBLE.bit == 0, layers & INFRARED.bit == 0, periods))
    best: Array = order[np.diff(periods[order], prepend=-1) != 0]
    return best


@dataclass(frozen=True)
class Selection:
    """Some of a store's scenes. Iterating gives slabs, so that few rows are in memory at once."""

    sectors: list[tuple[Index, Array]]  # with slots in time order

    def __len__(self) -> int:
        return sum(len(slots) for _, slots in self.sectors)

    def __iter__(self) -> Iterator[StoredScenes]:
        for index, slots in self.sectors:
            for start in range(0, len(slots), SLAB_SCENES):
                slab = slots[start : start + SLAB_SCENES]
                yield stored_scenes(index.sector, slab, index.rows(slab))

    def where(self, keep: Callable[[StoredScenes], Array]) -> "Selection":
        """The scenes that `keep` marks in each slab."""
        kept = []
        for index, slots in self.sectors:
            masks = [keep(slab) for slab in Selection([(index, slots)])]
            kept.append((index, slots[np.concatenate(masks)] if masks else slots))
        return Selection(kept)

    def only(self, chosen: Array) -> "Selection":
        """The scenes under a mask over all of them."""
        masks = np.split(chosen, np.cumsum([len(slots) for _, slots in self.sectors])[:-1])
        pairs = zip(self.sectors, masks, strict=True)
        return Selection([(index, slots[mask]) for (index, slots), mask in pairs])

    @property
    def pixels(self) -> int:
        return sum(len(slots) * Window.whole(i.sector.shape).size for i, slots in self.sectors)

    def thinned(self, settings: Select, like: Store | None = None) -> "Selection":
        """With `like`, ranked by the bands in that store, so that both take the same scenes."""
        kept = []
        for index, slots in self.sectors:
            times, layers = (index.column(name)[slots] for name in ("time", "layers"))
            if like and settings.every and len(slots) and index.sector.name in like.indexes:
                _, theirs = stored_versions(like.index(index.sector.name), times, ["layers"])
                layers = theirs["layers"]
            kept.append((index, slots[best_of_each_period(times, layers, settings)]))
        return Selection(kept)

    def column(self, name: str) -> Array:
        return np.concatenate([index.column(name)[slots] for index, slots in self.sectors])


def chosen_scenes(store: Store, settings: Select) -> Selection:
    """In the window, the sector and the box."""
    plane = store.manifest.plane
    if settings.bbox and not plane and Grid.of(store.manifest) != Grid():
        raise UsageError(f"{store.path} is not on the 2 km grid, which bbox needs. Leave it out.")
    indexes = (index for name, index in store.indexes.items() if settings.sector in (None, name))
    chosen = Selection([(index, index.current(*time_window(settings))) for index in indexes])
    if settings.bbox and plane:  # the grid is the same for all
        radar_window(settings.bbox, plane, plane.shape)
    elif settings.bbox:
        return chosen.where(partial(_overlapping, settings.bbox))
    return chosen


def select_stored(store: Store, settings: Select, like: Store | None = None) -> Selection:
    """The scenes that the settings choose; an error if there are none."""
    if settings.sector:
        store.index(settings.sector)  # names the sectors that there are
    if not len(chosen := chosen_scenes(store, settings)):
        raise StormlensError(
            f"{store.path} holds no scene{describe(settings)}. See what it holds with "
            "`stormlens info`."
        )
    return chosen.thinned(settings, like)


def _overlapping(box: Box, scenes: StoredScenes) -> Array:
    places, which = np.unique(positions(scenes.rows), axis=0, return_inverse=True)
    return np.array([overlaps(box, tuple(place), scenes.shape) for place in places])[which.ravel()]


def describe(settings: Select) -> str:
    """The selection in words that can follow "no scene"."""
    parts = (
        settings.sector and f" of {settings.sector}",
        settings.start and f" from {settings.start:%Y-%m-%dT%H:%M:%SZ}",
        settings.end and f" before {settings.end:%Y-%m-%dT%H:%M:%SZ}",
        settings.bbox and f" in the box {','.join(f'{edge:g}' for edge in settings.bbox)}",
    )
    return "".join(part for part in parts if part)


def inside_box(box: Box, rows: Array, window: Window) -> Array:
    """Whether each pixel's centre lies in the box, over (scene, y, x)."""
    return np.stack([_inside(box, tuple(place), window) for place in positions(rows).tolist()])


def inside_radar_box(box: Box, plane: Plane, grid: Grid, window: Window) -> Array:
    return contains(box, *plane.degrees(*grid.centres(window), crossed=True))


def radar_window(box: Box | None, plane: Plane, shape: Shape) -> Window:
    """The smallest window that has all of the box."""
    whole = Window.whole(shape)
    if not box:
        return whole
    if not plane.is_located:
        raise UsageError("This radar grid has no latitudes and longitudes. Leave out bbox.")
    rows, columns = np.zeros(shape[0], bool), np.zeros(shape[1], bool)
    for tile in (cell.overlap(whole) for cell in whole.cells((512, 512))):
        inside = inside_radar_box(box, plane, Grid(), tile)
        rows[tile.top : tile.bottom] |= inside.any(axis=1)
        columns[tile.left : tile.right] |= inside.any(axis=0)
    if not rows.any():
        raise UsageError("No pixel of the radar grid lies in bbox. Give WEST,SOUTH,EAST,NORTH.")
    down, across = np.flatnonzero(rows).tolist(), np.flatnonzero(columns).tolist()
    return Window(down[0], down[-1] + 1, across[0], across[-1] + 1)


@lru_cache(maxsize=4096)
def overlaps(box: Box, place: Place, shape: Shape) -> bool:
    """Whether any pixel of a scene lies in the box. A sketch of the scene settles most cases."""
    rows, columns = (np.append(np.arange(0.0, side, SKETCH_STEP), side - 1) for side in shape)
    sketch = latitude_longitude(*scan_angles(place[0], place[1], rows, columns), place[2], 0.0)
    if contains(box, *sketch).any():
        return True
    sees_space = np.isnan(sketch[0]).any()  # near the limb, sketched pixels lie far apart
    if not sees_space and not contains(box, *sketch, margin=SKETCH_MARGIN_DEG).any():
        return False
    whole = Window.whole(shape)
    return any(_inside(box, place, tile.overlap(whole)).any() for tile in whole.cells((512, 512)))


@lru_cache(maxsize=16)
def _inside(box: Box, place: Place, window: Window) -> Array:
    return contains(box, *latitude_longitude(*window.angles(place[0], place[1]), place[2], 0.0))


def contains(box: Box, latitude: Array, longitude: Array, margin: float = 0.0) -> Array:
    west, south, east, north = box
    width = (east - west) % 360 or 360  # so that a box may cross the date line
    across = (longitude - west + margin) % 360 <= width + 2 * margin
    contained: Array = across & (latitude >= south - margin) & (latitude <= north + margin)
    return contained
