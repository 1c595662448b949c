"""Convolution by 3 x 3 filters with a quarter of the multiplications (Lavin and Gray 2016).

A tile of 6 x 6 pixels and a filter both become 36 terms. Their products, summed over the channels,
give 4 x 4 pixels of the result. That sum is a product of matrices, and is left to the caller.
Maps are float32 over (image, y, x, channel), so every loop runs along the channels.
"""

import numpy as np

from stormlens.kernels.jit import Array, inlined_loop, kernel, scalar

STEP, SIDE = 4, 6
POINTS = (0, 0.625, -0.625, 1.5, -1.5)  # these round about as little as a direct convolution


def _values_at_points(coefficients: int) -> Array:
    """Of a polynomial; the last point is infinity."""
    return np.vstack([np.vander(POINTS, coefficients, increasing=True), np.eye(coefficients)[-1]])


OF_FILTER = _values_at_points(3)
OF_TILE = np.linalg.inv(_values_at_points(SIDE)).T.astype(np.float32, order="C")
TO_PIXELS = _values_at_points(STEP).T.astype(np.float32, order="C")


@scalar
def tiles_along(side: int) -> int:
    return -(-side // STEP)


def filter_terms(weights: Array) -> Array:
    """From (output, input, 3, 3) to (term, input, output)."""
    taps = weights.transpose(2, 3, 1, 0).reshape(9, *weights.shape[1::-1])
    return np.tensordot(np.kron(OF_FILTER, OF_FILTER).astype(np.float32), taps, 1)


@inlined_loop
def _mix(weights: Array, source: Array, step: int, out: Array) -> None:
    """The weighted sum of six runs of `source` that lie `step` apart."""
    a, b, c = source, source[step:], source[2 * step :]
    d, e, f = source[3 * step :], source[4 * step :], source[5 * step :]
    p, q, r, s, t, u = weights[0], weights[1], weights[2], weights[3], weights[4], weights[5]
    for n in range(out.size):
        out[n] = (p * a[n] + q * b[n]) + (r * c[n] + s * d[n]) + (t * e[n] + u * f[n])


@inlined_loop
def _copy(source: Array, out: Array) -> None:
    for n in range(out.size):
        out[n] = source[n]


@kernel
def tile_terms(maps: Array, turned: bool, first: int, terms: Array) -> None:
    """Into (term, band, tile, channel), from the `first` band on, with zeros around the maps.

    A band is a row of tiles, counted through all the images. `turned` is by half a circle.
    """
    (_, height, width, channels), across = maps.shape, terms.shape[2]
    rows = np.zeros((SIDE, STEP * across + 2, channels), np.float32)
    flat, line = rows.ravel(), np.empty(rows[0].size, np.float32)
    for band in range(terms.shape[1]):
        image, place = divmod(first + band, tiles_along(height))
        for i in range(SIDE):
            y = STEP * place + i - 1
            if 0 <= y < height:
                row = maps[image, height - 1 - y if turned else y]
                for x in range(width):
                    _copy(row[width - 1 - x if turned else x], rows[i, x + 1])
            else:
                rows[i] = 0
        for i in range(SIDE):
            _mix(OF_TILE[i], flat, line.size, line)
            for j in range(SIDE):
                for tile in range(across):
                    own = line[tile * STEP * channels :]
                    _mix(OF_TILE[j], own, channels, terms[i * SIDE + j, band, tile])


@kernel
def join_tiles(terms: Array, turned: bool, first: int, maps: Array) -> None:
    """From the summed products, which lie as `tile_terms` left its terms."""
    (_, height, width, channels), run, each = maps.shape, terms[0, 0].size, terms[0].size
    lines = np.empty((SIDE, run), np.float32)
    flat_terms, flat_lines = terms.ravel(), lines.ravel()
    for band in range(terms.shape[1]):
        image, place = divmod(first + band, tiles_along(height))
        for y in range(STEP * place, min(STEP * (place + 1), height)):
            for j in range(SIDE):
                own = flat_terms[j * each + band * run :]
                _mix(TO_PIXELS[y % STEP], own, SIDE * each, lines[j])
            row = maps[image, height - 1 - y if turned else y]
            for x in range(width):
                out = row[width - 1 - x if turned else x]
                _mix(TO_PIXELS[x % STEP], flat_lines[x // STEP * channels :], run, out)
