"""Loops over radar frames and the rain systems in them."""

import numpy as np

from stormlens.kernels.jit import NAN, ONE, Array, Real, inlined_loop, inner_loop, kernel

WET_MM_H = np.float32(0.1)
GRID = 3  # a system's box is cut into so many bins a side
PATCHES = GRID * GRID + 3  # then the spread, the highest and the lowest
PROFILE = (
    "wet_pixels",
    "row",
    "column",
    "mean_rate",
    "peak_rate",
    "growth",
    "variance_down",
    "variance_across",
    "covariance",
    "shift_down",
    "shift_across",
    "unseen_pixels",
)
MOST_TRACKED_PIXELS, SHORT_BONUS, LANES = 192, 0.05, 8


@kernel
def look_up(codes: Array, table: Array, target: Array) -> None:
    """Of a stack of frames. NumPy would first widen the codes to 64 bits."""
    for frame, row in np.ndindex(codes.shape[:2]):
        source, line = codes[frame, row], target[frame, row]
        for x in range(len(line)):
            line[x] = table[source[x]]


@kernel
def count_rain(frames: Array) -> Array:
    """Each frame's pixels that are known, and those that are wet."""
    counts = np.zeros((2, len(frames)), np.int64)
    for frame in range(len(frames)):
        known = rainy = 0
        for value in frames[frame].ravel():
            known, rainy = known + (value == value), rainy + (value >= WET_MM_H)
        counts[0, frame], counts[1, frame] = known, rainy
    return counts


@kernel
def coarsen(frames: Array, factor: int) -> Array:
    """Means of the known pixels of each block; NaN where most of a block is unknown."""
    count, height, width = frames.shape
    means = np.empty((count, height // factor, width // factor), np.float32)
    totals, known = np.empty(width, np.float32), np.empty(width, np.float32)
    for frame, row in np.ndindex(means.shape[:2]):
        totals[:], known[:] = 0, 0
        for line in frames[frame, row * factor : (row + 1) * factor]:
            for x in range(width):
                totals[x] += line[x] if line[x] == line[x] else np.float32(0)
                known[x] += np.float32(line[x] == line[x])
        for column in range(means.shape[2]):
            total = seen = np.float32(0)
            for x in range(column * factor, (column + 1) * factor):
                total, seen = total + totals[x], seen + known[x]
            means[frame, row, column] = total / seen if 2 * seen >= factor * factor else NAN
    return means


@kernel
def wet_shares(frames: Array, stride: int) -> Array:
    """Of each cell of `stride` pixels a side; NaN where radar saw none of it."""
    count, height, width = frames.shape
    shape = count, -(-height // stride), -(-width // stride)
    rainy, seen = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for frame, row in np.ndindex(count, height):
        line, wet_cells, seen_cells = (
            frames[frame, row],
            rainy[frame, row // stride],
            seen[frame, row // stride],
        )
        for cell in range(shape[2]):
            for value in line[cell * stride : (cell + 1) * stride]:
                wet_cells[cell] += value >= WET_MM_H
                seen_cells[cell] += value == value
    return rainy / seen


@kernel
def pool(values: Array, labels: Array, boxes: Array, summed: bool) -> Array:
    """Each system's PATCHES, over (system, patch, channel), of values over (frame, y, x, channel).

    `boxes` have a system's frame, label, top, left, bottom and right.
    A bin that the system does not reach takes its mean. If `summed`, bins hold sums, and the rest
    means nothing.
    """
    channels = values.shape[3]
    patches = np.zeros((len(boxes), PATCHES, channels), np.float32)
    counts, mean = np.empty(GRID * GRID), np.empty(channels)
    for number, (frame, label, top, left, bottom, right) in enumerate(boxes):
        own = patches[number]
        counts[:], mean[:], own[-2], own[-1] = 0, 0, -np.inf, np.inf
        for second_pass in (False, True):
            for y, x in np.ndindex(bottom - top, right - left):
                if labels[frame, top + y, left + x] != label:
                    continue
                cell = values[frame, top + y, left + x]
                if second_pass:
                    for c in range(channels):
                        own[-3, c] += (cell[c] - mean[c]) ** 2
                    continue
                place = (2 * y + 1) * GRID // (2 * (bottom - top)) * GRID
                place += (2 * x + 1) * GRID // (2 * (right - left))
                counts[place] += 1
                for c in range(channels):
                    own[place, c] += cell[c]
                    mean[c] += cell[c]
                    own[-2, c], own[-1, c] = max(own[-2, c], cell[c]), min(own[-1, c], cell[c])
            if not second_pass:
                mean /= counts.sum()
        if not summed:
            own[-3] = np.sqrt(own[-3] / counts.sum())
            for place, count in enumerate(counts):
                for c in range(channels):
                    own[place, c] = own[place, c] / count if count else mean[c]
    return patches


@kernel
def profile(rain: Array, back: int, stack: Array, boxes: Array, stride: int, reach: int) -> Array:
    """PROFILE of the rain in each system's cells. Shifts and growth are over `back` frames."""
    table = np.full((len(boxes), len(PROFILE)), np.nan)
    for number, (frame, label, top, left, bottom, right) in enumerate(boxes):
        now, before, labels = rain[frame, -1], rain[frame, -1 - back], stack[frame]
        pixels = np.empty(((bottom - top) * (right - left) * stride * stride, 2), np.int64)
        sums, known, unseen, peak = np.zeros(7), 0, 0, 0.0
        for y in range(top * stride, min(bottom * stride, now.shape[0])):
            for cell in range(left, right):
                if labels[y // stride, cell] != label:
                    continue
                for x in range(cell * stride, min((cell + 1) * stride, now.shape[1])):
                    rate = now[y, x]
                    unseen += rate != rate or before[y, x] != before[y, x]
                    pixels[known, 0], pixels[known, 1] = y, x
                    known += rate == rate
                    if rate >= WET_MM_H:
                        peak = max(peak, rate)
                        for place, term in enumerate((1, y, x, y * y, x * x, y * x)):
                            sums[place] += term
                        sums[6] += rate
        own, count = table[number], sums[0]
        own[0], own[11] = count, unseen
        if count:
            _, row, column, down_down, across_across, down_across, own[3] = sums / count
            own[1], own[2], own[4] = row, column, peak
            own[6], own[7] = down_down - row * row, across_across - column * column
            own[8] = down_across - row * column
        if count and back:
            down, across = _shift(now, before, pixels[:known], reach)
            own[5], own[9], own[10] = (
                _growth(now, before, pixels[:known], down, across),
                down,
                across,
            )
    return table


@kernel
def _shift(now: Array, before: Array, pixels: Array, reach: int) -> tuple[float, float]:
    """The shift with the highest correlation of the two frames' roots, to part of a pixel.

    Each pixel adds to all shifts at once, so that the inner loops are vector loops.
    """
    side, top, left = 2 * reach + 1, pixels[0, 0], pixels[:, 1].min()
    lanes = -(-side // LANES) * LANES
    shape = pixels[-1, 0] - top + side, pixels[:, 1].max() - left + lanes
    roots, seen = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for y in range(max(top - reach, 0), min(top - reach + shape[0], now.shape[0])):
        for x in range(max(left - reach, 0), min(left - reach + shape[1], now.shape[1])):
            if before[y, x] == before[y, x]:
                place = y - top + reach, x - left + reach
                roots[place], seen[place] = np.sqrt(before[y, x]), 1
    count = min(len(pixels), MOST_TRACKED_PIXELS)
    sums = np.zeros((6, side * lanes), np.float32)
    earlier, known = np.empty(side * lanes, np.float32), np.empty(side * lanes, np.float32)
    for turn in range(count):
        jitter = turn * 7919 % count * (len(pixels) - count) // count  # or a column could be all
        y, x = pixels[(turn * len(pixels) + jitter) // count]
        _copy_square(roots, y - top, x - left, lanes, earlier)
        _copy_square(seen, y - top, x - left, lanes, known)
        _add_pairs(np.sqrt(now[y, x]), earlier, known, sums)
    n, a, aa, b, bb, ab = sums.astype(np.float64).reshape(6, side, lanes)
    spread = (n * aa - a * a) * (n * bb - b * b)
    usable = (2 * n > count) & (spread > 1e-8 * (n * aa) * (n * bb))
    match = np.where(usable, (n * ab - a * b) / np.sqrt(np.abs(spread)), -1.0)
    best, row, column = 0.0, -1, -1
    for y, x in np.ndindex(side, side):
        # Along a band every shift fits alike, and the shortest is meant.
        score = match[y, x] - SHORT_BONUS * np.sqrt((y - reach) ** 2 + (x - reach) ** 2) / reach
        if score > best:
            best, row, column = score, y, x
    if not (0 < row < side - 1 and 0 < column < side - 1):
        return np.nan, np.nan
    down = _vertex(match[row - 1, column], match[row, column], match[row + 1, column])
    across = _vertex(match[row, column - 1], match[row, column], match[row, column + 1])
    return reach - row - down, reach - column - across


@inlined_loop
def _copy_square(image: Array, top: int, left: int, lanes: int, target: Array) -> None:
    for row in range(len(target) // lanes):
        source, line = image[top + row, left:], target[row * lanes :]
        for block in range(lanes // LANES):
            for x in range(LANES):
                line[np.uint64(block * LANES + x)] = source[np.uint64(block * LANES + x)]


@inlined_loop
def _add_pairs(late: Real, earlier: Array, known: Array, sums: Array) -> None:
    for place, (values, factor) in enumerate(
        ((known, ONE), (known, late), (known, late * late), (earlier, ONE))
    ):
        total = sums[place]
        for x in range(len(total)):
            total[x] += values[x] * factor
    squares, products = sums[4], sums[5]
    for x in range(len(earlier)):
        squares[x] += earlier[x] * earlier[x]
        products[x] += earlier[x] * late


@inner_loop
def _vertex(first: float, middle: float, last: float) -> float:
    bend = first - 2 * middle + last
    return min(max((first - last) / (2 * bend), -0.5), 0.5) if bend < 0 else 0.0


@inner_loop
def _growth(now: Array, before: Array, pixels: Array, down: float, across: float) -> float:
    """The change of the rain in the outline, which moves with it, over its mean: -2 to 2."""
    if down != down:
        return np.nan
    late = early = 0.0
    for place in range(len(pixels)):
        y, x = pixels[place, 0] - round(down), pixels[place, 1] - round(across)
        if 0 <= y < now.shape[0] and 0 <= x < now.shape[1] and before[y, x] == before[y, x]:
            late, early = late + now[pixels[place, 0], pixels[place, 1]], early + before[y, x]
    return 2 * (late - early) / (late + early)
