"""From activations to rain systems: their outlines, their vectors and their physical profile."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from stormlens.archive.window import Window
from stormlens.kernels.cells import MEASURES, Rule, find_cells, gaussian
from stormlens.kernels.jit import Array
from stormlens.kernels.radar import PROFILE, profile, wet_shares
from stormlens.kernels.regions import elongation
from stormlens.nowcast.sequences import View
from stormlens.nowcast.spec import Spec
from stormlens.settings import Segmenting

WET_SHARE, WET_SMOOTHING = 0.15, 0.8  # of a cell and those around it, for it to lie in a system
FASTEST_KM_H, TRACKED_MINUTES, FARTHEST_PIXELS = 130, 20, 48
EDGES = tuple(f"box_{edge}" for edge in ("top", "left", "bottom", "right"))


class Systems(NamedTuple):
    labels: Array
    """Over (frame, y, x), in the layer's cells."""
    boxes: Array
    """Each system's frame, label, top, left, bottom and right, in the order of the frames."""

    def outlines(self) -> list[bytes]:
        return [
            np.packbits(self.labels[frame, top:bottom, left:right] == label).tobytes()
            for frame, label, top, left, bottom, right in self.boxes.tolist()
        ]


def find_systems(activations: Array, now: Array, stride: int, settings: Segmenting) -> Systems:
    """A watershed of the activations' length, within the cells that have rain."""
    count, height, width = activations.shape[:3]
    shares = wet_shares(now, stride)
    around = ndimage.gaussian_filter(np.nan_to_num(shares), WET_SMOOTHING, axes=(1, 2))
    squares = np.einsum("fyxc,fyxc->fyx", activations, activations)
    inside = (around >= WET_SHARE) & (shares == shares) & (squares > 0)
    weights = gaussian(settings.smoothing)
    # One tall image for the batch, with gaps that neither smoothing nor water crosses.
    pitch = height + len(weights) // 2 + 1
    tall = np.full((count, pitch, width), np.nan, np.float32)
    tall[:, :height][inside] = np.log(squares[inside]) / 2
    rule = Rule(weights, np.float32(-1), np.float32(np.inf), 0, np.float32(settings.prominence), 2)
    labels, measures = find_cells(tall.reshape(-1, width), rule)
    top, left, bottom, right = measures[:, [MEASURES.index(e) for e in EDGES]].astype(np.int64).T
    frames, numbers = top // pitch, np.arange(1, len(top) + 1)
    boxes = np.column_stack([frames, numbers, top % pitch, left, bottom - frames * pitch, right])
    labels = np.ascontiguousarray(labels.reshape(count, pitch, width)[:, :height])
    return Systems(labels, boxes[np.argsort(frames, kind="stable")])


def measure_rain(rain: Array, systems: Systems, stride: int, spec: Spec) -> Array:
    """`PROFILE` of each system, over (system, measure)."""
    back = _frames_tracked(spec)
    reach = np.ceil(FASTEST_KM_H * back * spec.frame_step / 60 / spec.pixel_km) + 1
    return profile(rain, back, *systems, stride, int(min(reach, FARTHEST_PIXELS)))


def _frames_tracked(spec: Spec) -> int:
    return min(max(int(TRACKED_MINUTES / spec.frame_step), 1), spec.frames - 1)


def describe(
    times: Array, boxes: Array, measured: Array, view: View, stride: int, spec: Spec
) -> dict[str, Any]:
    """The segment table's columns. Rows and columns are the archive's."""
    own = dict(zip(PROFILE, measured.T, strict=True))
    rows, columns = view.in_archive(own["row"], own["column"])
    latitude, longitude = view.plane.degrees(rows, columns)
    down_km, across_km = view.plane.pixel_km(rows, columns) * view.factor
    hours = _frames_tracked(spec) * spec.frame_step / 60 or np.nan
    north, east = -own["shift_down"] * down_km / hours, own["shift_across"] * across_km / hours
    down = (own["variance_down"] + 1 / 12) * down_km**2  # a pixel has a spread of its own
    across = (own["variance_across"] + 1 / 12) * across_km**2
    reals = {
        "row": rows,
        "column": columns,
        "latitude": latitude,
        "longitude": longitude,
        "area_km2": own["wet_pixels"] * down_km * across_km,
        "mean_rate": own["mean_rate"],
        "peak_rate": own["peak_rate"],
        "elongation": elongation(down, across, own["covariance"] * down_km * across_km),
        "east_km_h": east,
        "north_km_h": north,
        "growth_per_h": own["growth"] / hours,
    }
    cell, corner = stride * view.factor, (view.window.top, view.window.left) * 2
    edges = (boxes[:, 2:] * cell + corner).astype(np.int32)
    return {
        "time": times.astype("datetime64[ms]"),
        "segment": (np.arange(len(times)) - np.searchsorted(times, times) + 1).astype(np.int32),
        **{name: values.astype(np.float32) for name, values in reals.items()},
        "partly_unseen": own["unseen_pixels"] > 0,
        **{name: edges[:, n].copy() for n, name in enumerate(EDGES)},
        "cell_pixels": np.full(len(times), cell, np.int32),
    }


def box_of(system: Mapping[Any, Any]) -> Window:
    top, left, bottom, right = (int(system[edge]) for edge in EDGES)
    return Window(top, bottom, left, right)


def outline_of(system: Mapping[Any, Any]) -> Array:
    """Which cells of its box a row of the segment table covers."""
    height, width = (side // int(system["cell_pixels"]) for side in box_of(system).shape)
    bits = np.unpackbits(np.frombuffer(system["outline"], np.uint8), count=height * width)
    return bits.reshape(height, width).view(bool)


def cell_boxes(table: pd.DataFrame, view: View) -> Array:
    """Top, left, bottom and right of each row, in the layer's cells."""
    edges = table[list(EDGES)].to_numpy(np.int64) - (view.window.top, view.window.left) * 2
    return np.asarray(edges // table[["cell_pixels"]].to_numpy())


def redrawn(table: pd.DataFrame, frames: Array, view: View, shape: tuple[int, ...]) -> Systems:
    """The systems in some rows of the table, each on its frame of a batch of this shape."""
    labels = np.zeros(shape, np.int32)
    boxes = np.column_stack([frames, np.arange(1, len(table) + 1), cell_boxes(table, view)])
    for system, box in zip(table.to_dict("records"), boxes.tolist(), strict=True):
        frame, label, top, left, bottom, right = box
        labels[frame, top:bottom, left:right][outline_of(system)] = label
    return Systems(labels, boxes)
