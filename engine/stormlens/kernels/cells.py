"""From a field to its objects: smooth, threshold, find markers, flood and measure."""

from typing import NamedTuple

import numpy as np

from stormlens.kernels.flood import PLACE, Layout, flood, rising_places, value_at, workspace
from stormlens.kernels.jit import NAN, Array, Real, also_on_gpu, inlined_loop, kernel, scalar
from stormlens.kernels.tally import absent

MEASURES = (
    "area",
    "centroid_y",
    "centroid_x",
    "box_top",
    "box_left",
    "box_bottom",
    "box_right",
    "peak",
    "mean",
)
SIGMAS_OF_REACH = 4


class Rule(NamedTuple):
    """An object is where `sign` times the smoothed field, its depth, is at most `limit`."""

    weights: Array
    sign: Real
    limit: Real
    min_distance: int
    prominence: Real  # used instead of the distance, unless it is 0
    connectivity: int


def gaussian(sigma: float) -> Array:
    reach = int(SIGMAS_OF_REACH * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (sigma or 1)) ** 2)
    return np.asarray(weights, np.float64)


def find_cells(field: Array, rule: Rule) -> tuple[Array, Array]:
    """Labels from 1 over (y, x), and MEASURES of each."""
    depth = depth_of(field, rule)
    if rule.prominence:
        markers, count = components(deep_minima(depth, rule), rule.connectivity)
    else:
        markers, count = lowest_apart(depth, rule.min_distance)
    no_mask = np.empty_like(depth, np.bool_, shape=(0, 0, 0))
    labels = flood(depth[None], markers[None], no_mask, rule.connectivity)[0]
    # A small object beside a stronger one has no marker, and is an object all the same.
    count = label_the_rest(labels, depth, count, rule.connectivity)
    return labels, measure(labels, field, count, rule.sign)


@scalar
def weighted(value: Real, weight: Real) -> tuple[Real, Real]:
    """What a pixel adds to a sum and to its weight. Missing ones add nothing."""
    return (value * weight, weight) if value == value else (0.0, 0.0)


@scalar
def depth_value(value: Real, total: Real, weight: Real, sign: Real, limit: Real) -> Real:
    """From float64 sums. Those in float32 would leave ripples on a flat field, and so markers."""
    depth = sign * np.float32(total / weight)
    return depth if (value == value) & (depth <= limit) else NAN


@also_on_gpu
def depth_of(field: Array, rule: Rule) -> Array:
    """NaN outside the objects."""
    depth = np.empty_like(field)
    _smooth(field, rule, depth)
    return depth


@kernel
def _smooth(field: Array, rule: Rule, depth: Array) -> None:
    """Row by row, so that the second pass finds the first one's sums in the cache."""
    (height, width), reach = field.shape, len(rule.weights) // 2
    down, across = np.empty((2, width + 2 * reach)), np.empty((2, width))
    sign, limit = rule.sign, rule.limit
    for row in range(height):
        down[:], across[:] = 0, 0
        totals, weights = down[0, reach:], down[1, reach:]
        for other in range(max(row - reach, 0), min(row + reach + 1, height)):
            values, weight = field[other], rule.weights[other - row + reach]
            for x in range(width):
                value, share = weighted(values[x], weight)
                totals[x] += value
                weights[x] += share
        for tap, weight in enumerate(rule.weights):
            for part in range(2):
                source, target = down[part, tap:], across[part]
                for x in range(width):
                    target[x] += source[x] * weight
        values, target = field[row], depth[row]
        for x in range(width):
            target[x] = depth_value(values[x], across[0, x], across[1, x], sign, limit)


@also_on_gpu
def lowest_apart(depth: Array, distance: int) -> tuple[Array, int]:
    """Numbers each pixel that is lowest within so many rows and columns; of equals, the first."""
    markers = np.zeros(depth.shape, np.int32)
    return markers, _mark_lowest(depth, distance, markers)


@kernel
def _mark_lowest(depth: Array, distance: int, markers: Array) -> int:
    count, (height, width) = 0, depth.shape
    hopeful = np.empty(width, np.bool_)
    for row in range(height):
        # A vector loop over the four nearest rules out nearly all.
        line, above, below = depth[row], depth[max(row - 1, 0)], depth[min(row + 1, height - 1)]
        for x in range(width):
            beaten = ((above[x] <= line[x]) & (row > 0)) | (below[x] < line[x])
            hopeful[x] = (line[x] == line[x]) & ~beaten
        right, later = line[1:], hopeful[1:]
        for x in range(width - 1):
            later[x] &= ~(line[x] <= right[x])
        for x in range(width - 1):
            hopeful[x] &= ~(right[x] < line[x])
        for x in range(width):
            if hopeful[x] and _is_lowest(depth, row, x, 1) and _is_lowest(depth, row, x, distance):
                count += 1
                markers[row, x] = count
    return count


@inlined_loop
def _is_lowest(depth: Array, row: int, column: int, distance: int) -> bool:
    own = depth[row, column]
    for y in range(max(row - distance, 0), min(row + distance + 1, depth.shape[0])):
        for x in range(max(column - distance, 0), min(column + distance + 1, depth.shape[1])):
            if depth[y, x] < own or (depth[y, x] == own and (y, x) < (row, column)):
                return False
    return True


@also_on_gpu
def deep_minima(depth: Array, rule: Rule) -> Array:
    """The pixels from which nothing lower can be reached without rising by the prominence."""
    layout, images = Layout.padding(depth.shape), depth[None]
    deep, (zeros, room, pools) = np.zeros(depth.shape, np.bool_), workspace(layout.size(1))
    keys = rising_places(images, absent(np.bool_), layout, zeros, room)
    _mark_deep(keys, images, layout, layout.steps(rule.connectivity), rule.prominence, pools, deep)
    return deep


@kernel
def _mark_deep(
    keys: Array,
    images: Array,
    layout: Layout,
    steps: tuple[int, ...],
    prominence: Real,
    pools: Array,
    deep: Array,
) -> None:
    """Union-find over the pixels under water, by their turns from 1; a pool's root is lowest."""
    values, parents = np.empty(len(keys) + 1, np.float32), np.zeros(len(keys) + 1, np.uint32)
    for turn, key in enumerate(keys):
        values[turn + 1] = value_at(images, layout, key)
    wet = 0
    for turn in range(1, len(keys) + 1):
        brim = values[turn] + prominence
        while wet < len(keys) and values[wet + 1] < brim:
            place, wet = keys[wet] & PLACE, wet + 1
            pools[place] = parents[wet] = own = wet
            for step in steps:
                if pools[place + step]:
                    other = _root(parents, pools[place + step])
                    parents[max(own, other)] = own = min(own, other)
        if turn > wet or values[_root(parents, turn)] + prominence == brim:
            deep[divmod((keys[turn - 1] & PLACE) - layout.origin, layout.pitch)] = True


@inlined_loop
def _root(parents: Array, node: int) -> int:
    at = np.uint32(node)
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = parents[at]
    return np.int64(at)  # type: ignore[return-value]


@also_on_gpu
def components(mask: Array, connectivity: int) -> tuple[Array, int]:
    """Numbered by their first pixels."""
    labels = np.zeros(mask.shape, np.int32)
    return labels, _number(mask, connectivity, labels, 0)


@also_on_gpu
def label_the_rest(labels: Array, depth: Array, count: int, connectivity: int) -> int:
    return _number((labels == 0) & (depth == depth), connectivity, labels, count)


@kernel
def _number(mask: Array, connectivity: int, labels: Array, count: int) -> int:
    """Few pixels are set, so filling from each beats a labelling that rewrites every pixel."""
    (height, width), waiting = mask.shape, [(0, 0)][:0]
    for start, is_set in enumerate(mask.reshape(-1)):
        if is_set and not labels[divmod(start, width)]:
            count += 1
            labels[divmod(start, width)] = count
            waiting.append(divmod(start, width))
            while waiting:
                row, column = waiting.pop()
                for y in range(max(row - 1, 0), min(row + 2, height)):
                    for x in range(max(column - 1, 0), min(column + 2, width)):
                        near = abs(y - row) + abs(x - column) <= connectivity
                        if near and mask[y, x] and not labels[y, x]:
                            labels[y, x] = count
                            waiting.append((y, x))
    return count


@also_on_gpu
def measure(labels: Array, field: Array, count: int, sign: Real) -> Array:
    """MEASURES over (object, measure). A box's bottom and right are exclusive."""
    table = np.tile([0, 0, 0, np.inf, np.inf, 0, 0, np.inf, 0], (count, 1))
    _accumulate(labels, field, sign, table)
    table[:, [1, 2, 8]] /= table[:, :1]
    table[:, 7] *= sign
    return table


@kernel
def _accumulate(labels: Array, field: Array, sign: Real, table: Array) -> None:
    """Run by run, so that the sums stay in registers."""
    for row in range(len(labels)):
        line, values, x = labels[row], field[row], np.uint64(0)
        while x < len(line):
            label, start, total, lowest = line[x], x, 0.0, np.float32(np.inf)
            while x < len(line) and line[x] == label:
                if label:
                    total, lowest = total + values[x], min(lowest, sign * values[x])
                x += np.uint64(1)
            if label:
                own, length = table[label - 1], float(x - start)
                own[0] += length
                own[1] += length * row
                own[2] += length * (float(start + x) - 1) / 2
                own[3], own[4] = min(own[3], row), min(own[4], float(start))
                own[5], own[6] = row + 1, max(own[6], float(x))
                own[7], own[8] = min(own[7], lowest), own[8] + total


@kernel
def renumber(labels: Array, numbers: Array, field: Array, missing: int, target: Array) -> None:
    """On the host. Where the field is missing, so is the label."""
    for row in range(len(labels)):
        line, values, renumbered = labels[row], field[row], target[row]
        for x in range(len(line)):
            number = numbers[np.uint32(line[x])]
            renumbered[x] = number if values[x] == values[x] else missing
