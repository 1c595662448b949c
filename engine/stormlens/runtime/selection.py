"""Which scenes and pixels --start, --end, --every, --sector and --bbox leave."""

from datetime import datetime
from functools import lru_cache
from typing import TypeVar

import numpy as np

from stormlens.archive.scenes import Scenes, StoredScenes
from stormlens.archive.schema import positions
from stormlens.archive.store import Store
from stormlens.archive.window import Shape, Window
from stormlens.errors import StormlensError
from stormlens.kernels.geometry import latitude_longitude, scan_angles
from stormlens.kernels.jit import Array
from stormlens.settings import Run

Box = tuple[float, ...]
Place = tuple[float, ...]  # x_origin, y_origin, projection_longitude
Kind = TypeVar("Kind", bound=Scenes)
SKETCH_STEP = 16
SKETCH_MARGIN_DEG = 2.0


def milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)


def time_window(settings: Run) -> tuple[int, int]:
    start, end = settings.start, settings.end
    return milliseconds(start) if start else -(2**63), milliseconds(end) if end else 2**63 - 1


def thin(scenes: Kind, settings: Run) -> Kind:
    """The first scene of each period of --every minutes. Periods are counted from midnight 1970."""
    if not settings.every:
        return scenes
    periods = scenes.rows["time"] // round(settings.every * 60_000)
    return scenes.take(np.unique(periods, return_index=True)[1])


def select_stored(store: Store, settings: Run) -> list[StoredScenes]:
    """Each sector's chosen scenes; an error if there are none at all."""
    selected = []
    for sector in [settings.sector] if settings.sector else store.indexes:
        scenes = store.scenes(sector, *time_window(settings))
        if settings.bbox and len(scenes):
            places, which = np.unique(positions(scenes.rows), axis=0, return_inverse=True)
            kept = np.array([overlaps(settings.bbox, tuple(p), scenes.shape) for p in places])
            scenes = scenes.take(kept[which.ravel()])
        if len(scenes):
            selected.append(thin(scenes, settings))
    if not selected:
        raise StormlensError(
            f"{store.path} holds no scene{describe(settings)}. See what it holds with "
            "`stormlens info`."
        )
    return selected


def describe(settings: Run) -> str:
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


@lru_cache(maxsize=4096)
def overlaps(box: Box, place: Place, shape: Shape) -> bool:
    """Whether any pixel of a scene lies in the box. A sketch of the scene settles most cases."""
    rows, columns = (np.append(np.arange(0.0, side, SKETCH_STEP), side - 1) for side in shape)
    sketch = latitude_longitude(*scan_angles(place[0], place[1], rows, columns), place[2], 0.0)
    if _contains(box, *sketch).any():
        return True
    sees_space = np.isnan(sketch[0]).any()  # near the limb, sketched pixels lie far apart
    if not sees_space and not _contains(box, *sketch, margin=SKETCH_MARGIN_DEG).any():
        return False
    whole = Window.whole(shape)
    return any(_inside(box, place, tile.overlap(whole)).any() for tile in whole.cells((512, 512)))


@lru_cache(maxsize=16)
def _inside(box: Box, place: Place, window: Window) -> Array:
    return _contains(box, *latitude_longitude(*window.angles(place[0], place[1]), place[2], 0.0))


def _contains(box: Box, latitude: Array, longitude: Array, margin: float = 0.0) -> Array:
    west, south, east, north = box
    width = (east - west) % 360 or 360  # so that a box may cross the date line
    across = (longitude - west + margin) % 360 <= width + 2 * margin
    contained: Array = across & (latitude >= south - margin) & (latitude <= north + margin)
    return contained
