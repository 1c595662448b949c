"""The mean saliency in boxes, and whether it tells more than their presence does."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from stormlens.archive.saliency import Maps
from stormlens.kernels.boxes import box_means
from stormlens.kernels.jit import Array
from stormlens.runtime.engine import Engine
from stormlens.runtime.progress import progress
from stormlens.seca.summary import Comparison

PIXELS_A_TASK, MOST_MAPS_A_TASK, SAMPLED_PIXELS = 1 << 22, 64, 1 << 16
COMPACT_AREA, SMALL_RANGE = 0.2, 3.0


class Salience(NamedTuple):
    means: Array
    """In each box; NaN where nothing in it was assessed."""
    area: float


def measure_boxes(engine: Engine, maps: Maps, entries: pd.DataFrame, edges: Array) -> Salience:
    """`entries` are each box's row of the store's index, and `edges` run from 0 to 1."""
    order = np.argsort(slots := entries.index.to_numpy(), kind="stable")
    distinct, firsts = np.unique(slots[order], return_index=True)
    checksums = entries["checksum"].to_numpy()[order[firsts]].tolist()
    each = list(zip(distinct.tolist(), checksums, np.split(edges[order], firsts[1:]), strict=False))
    size = min(PIXELS_A_TASK // int(np.prod(maps.manifest.shape)) or 1, MOST_MAPS_A_TASK)
    tasks = [each[start : start + size] for start in range(0, len(each), size)]
    found, areas, means = [np.empty(0)], list[float](), np.empty(len(edges))
    with (
        progress("measuring boxes", len(each), "maps") as advance,
        engine.map(partial(_measure, maps), tasks) as results,
    ):
        for task, result in zip(tasks, results, strict=True):
            found.append(result.means)
            areas.append(result.area)
            advance(len(task))
    means[order] = np.concatenate(found)
    return Salience(means, float(np.median(areas or [0.5])))


def _measure(maps: Maps, task: list[tuple[int, int, Array]]) -> Salience:
    means, areas = [], list[float]()
    for slot, checksum, edges in task:
        means.append(box_means(image := maps.read(slot, checksum), np.ascontiguousarray(edges)))
        if len(areas) < 8:
            areas.append(_half_area(image))
    return Salience(np.concatenate(means), float(np.median(areas)))


def _half_area(image: Array) -> float:
    """The least share of the pixels that holds half of the positive saliency; 0.5 if it is even."""
    step = int(np.sqrt(image.size / SAMPLED_PIXELS)) or 1
    values = np.sort(image[::step, ::step], axis=None)
    totals = values[values == values][::-1].clip(0).cumsum(dtype=float)
    return float((totals < totals[-1] / 2).mean()) if totals.any() else 0.5


def compare(
    binary: pd.DataFrame, numerical: pd.DataFrame, salience: Salience
) -> tuple[Comparison, pd.DataFrame]:
    """Of the two typicalities. The table is in the order of the numerical ranking."""
    both = binary[["cramers_v"]].join(numerical["correlation_ratio"])
    for name in ("rank", "p_value", "significant"):
        both[f"{name}_binary"], both[f"{name}_numerical"] = binary[name], numerical[name]
    ranks = both[["rank_binary", "rank_numerical"]]
    both.insert(0, "rise", ranks["rank_binary"] - ranks["rank_numerical"])
    low, high = np.nanquantile(abs(salience.means), [0.1, 0.9])
    is_enough = salience.area <= COMPACT_AREA and high <= SMALL_RANGE * low
    comparison = Comparison(
        spearman=np.corrcoef(ranks.to_numpy().T)[0, 1] if len(ranks) > 1 else None,
        shared_of_ten=(ranks <= 10).all(axis=1).sum(),
        saliency_range=high / low if low > 0 else None,
        salient_area=salience.area,
        advice="binary" if is_enough else "numerical",
    )
    return comparison, both.sort_values("rank_numerical")
