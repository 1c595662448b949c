"""Loops over radar frames and the rain systems in them."""

import numpy as np

from stormlens.kernels.jit import NAN, Array, inner_loop, kernel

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
MOST_TRACKED_PIXELS = 256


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
def wet_shares(frames: Array, stride: int, wet: float) -> Array:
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
                wet_cells[cell] += value >= wet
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
def profile(
    rain: Array, back: int, stack: Array, boxes: Array, stride: int, wet: float, reach: int
) -> Array:
    """PROFILE of the rain in each system's cells. Shifts and growth are over `back` frames."""
    table = np.full((len(boxes), len(PROFILE)), np.nan)
    for number, (frame, label, top, left, bottom, right) in enumerate(boxes):
        now, before, labels = rain[frame, -1], rain[frame, -1 - back], stack[frame]
        pixels = np.empty(((bottom - top) * (right - left) * stride * stride, 2), np.int64)
        count = unseen = 0
        total = peak = 0.0
        for y in range(top * stride, min(bottom * stride, now.shape[0])):
            for x in range(left * stride, min(right * stride, now.shape[1])):
                if labels[y // stride, x // stride] == label:
                    unseen += now[y, x] != now[y, x] or before[y, x] != before[y, x]
                    if now[y, x] >= wet:
                        pixels[count, 0], pixels[count, 1] = y, x
                        count, total, peak = count + 1, total + now[y, x], max(peak, now[y, x])
        own, pixels = table[number], pixels[:count]
        own[0], own[11] = count, unseen
        if count:
            own[1], own[2] = pixels[:, 0].mean(), pixels[:, 1].mean()
            own[3], own[4], own[6:9] = total / count, peak, 0
            for y, x in pixels:
                own[6] += (y - own[1]) ** 2 / count
                own[7] += (x - own[2]) ** 2 / count
                own[8] += (y - own[1]) * (x - own[2]) / count
        if count and back:
            down, across = _shift(now, before, pixels, reach)
            own[9], own[10] = down, across
            own[5] = _growth(now, before, labels, boxes[number, 2:], label, stride, down, across)
    return table


@inner_loop
def _shift(now: Array, before: Array, pixels: Array, reach: int) -> tuple[float, float]:
    """Where the pattern came from: the best of a coarse search, refined to part of a pixel."""
    spacing, best, down, across = max(reach // 3, 1), _match(now, before, pixels, 0, 0), 0, 0
    span = reach // spacing
    while spacing:
        middle = down, across
        for y in range(middle[0] - span * spacing, middle[0] + span * spacing + 1, spacing):
            for x in range(middle[1] - span * spacing, middle[1] + span * spacing + 1, spacing):
                # Along a band every shift fits alike, and the shortest is meant.
                score = _match(now, before, pixels, y, x) - 0.02 * np.hypot(y, x) / reach
                if score > best:
                    best, down, across = score, y, x
        spacing, span = spacing // 2, 1
    best = _match(now, before, pixels, down, across)
    if best <= 0:
        return np.nan, np.nan
    above, below = (
        _match(now, before, pixels, down - 1, across),
        _match(now, before, pixels, down + 1, across),
    )
    behind, ahead = (
        _match(now, before, pixels, down, across - 1),
        _match(now, before, pixels, down, across + 1),
    )
    return down + _vertex(above, best, below), across + _vertex(behind, best, ahead)


@inner_loop
def _vertex(first: float, middle: float, last: float) -> float:
    bend = first - 2 * middle + last
    return min(max((first - last) / (2 * bend), -0.5), 0.5) if bend < 0 else 0.0


@inner_loop
def _match(now: Array, before: Array, pixels: Array, down: int, across: int) -> float:
    """The correlation of the two frames' roots; -1 if most of the rain came from nowhere known."""
    step = len(pixels) // MOST_TRACKED_PIXELS + 1
    n = a = b = aa = bb = ab = 0.0
    for place in range(0, len(pixels), step):
        y, x = pixels[place, 0], pixels[place, 1]
        if 0 <= y - down < now.shape[0] and 0 <= x - across < now.shape[1]:
            one, other = np.sqrt(now[y, x]), np.sqrt(before[y - down, x - across])
            if other == other:
                n, a, b = n + 1, a + one, b + other
                aa, bb, ab = aa + one * one, bb + other * other, ab + one * other
    spread = (n * aa - a * a) * (n * bb - b * b)
    return (
        (n * ab - a * b) / np.sqrt(spread) if 2 * n * step > len(pixels) and spread > 1e-6 else -1
    )


@inner_loop
def _growth(
    now: Array,
    before: Array,
    labels: Array,
    box: Array,
    label: int,
    stride: int,
    down: float,
    across: float,
) -> float:
    """The change of the rain in the outline, which moves with it, over its mean: -2 to 2."""
    if down != down:
        return np.nan
    back, left, late, early = round(down), round(across), 0.0, 0.0
    for y in range(max(box[0] * stride, back), min(box[2] * stride, now.shape[0] + min(back, 0))):
        for x in range(
            max(box[1] * stride, left), min(box[3] * stride, now.shape[1] + min(left, 0))
        ):
            one, other = now[y, x], before[y - back, x - left]
            if labels[y // stride, x // stride] == label and one == one and other == other:
                late, early = late + one, early + other
    return 2 * (late - early) / (late + early)
