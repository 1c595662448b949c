"""The methods written plainly with other people's libraries, to hold the kernels to."""

import numpy as np
import pyproj
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

HEIGHT_M = 35_786_023.0
GEOD = pyproj.Geod(ellps="GRS80")


def contrast_by_scikit_image(grey):
    """The paper's loop: four count matrices a tile, pooled and normalised once."""
    levels = grey.astype(np.uint8)
    contrast = np.empty((len(levels) // 4, levels.shape[1] // 4))
    for row, column in np.ndindex(contrast.shape):
        tile = levels[4 * row : 4 * row + 4, 4 * column : 4 * column + 4]
        matrices = graycomatrix(tile, [1], np.arange(4) * np.pi / 4, levels=256)
        contrast[row, column] = graycoprops(matrices.sum(axis=3, keepdims=True), "contrast").item()
    return contrast


def brightness_by_scipy(grey):
    return ndimage.correlate(grey.astype(float), np.full((9, 9), 1 / 81), mode="mirror")[::4, ::4]


def lonlat_by_pyproj(x_rad, y_rad, longitude):
    """Over (y, x); NaN in space."""
    projection = pyproj.Proj(proj="geos", h=HEIGHT_M, lon_0=longitude, sweep="x", ellps="GRS80")
    lonlat = projection(*np.meshgrid(x_rad * HEIGHT_M, y_rad * HEIGHT_M), inverse=True)
    return np.where(np.isfinite(lonlat), lonlat, np.nan)


def tops_by_geodesics(kelvin, x_rad, y_rad, longitude):
    """Infrared-window texture, coldest first, with pyproj's distances. Returns tops and a mask."""
    projection = pyproj.Proj(proj="geos", h=HEIGHT_M, lon_0=longitude, sweep="x", ellps="GRS80")
    lon, lat = lonlat_by_pyproj(x_rad, y_rad, longitude)
    tops, mask = [], np.zeros(kelvin.shape, bool)

    def kilometres(pixel, others):
        start = np.broadcast_arrays(lon[pixel], lat[pixel], lon[others], lat[others])
        return GEOD.inv(*(np.array(values) for values in start))[2] / 1000

    for pixel in sorted(map(tuple, np.argwhere(kelvin <= 215)), key=lambda p: (kelvin[p], p)):
        if any(kilometres(pixel, top) <= 15 for top in tops):
            continue
        ring = GEOD.fwd([lon[pixel]] * 16, [lat[pixel]] * 16, np.arange(16) * 22.5, [8000] * 16)
        x, y = np.array(projection(*ring[:2])) / HEIGHT_M
        rows, columns = np.rint([(y_rad[0] - y) / 56e-6, (x - x_rad[0]) / 56e-6]).astype(int)
        inside = (rows >= 0) & (rows < len(y_rad)) & (columns >= 0) & (columns < len(x_rad))
        samples = kelvin[rows[inside], columns[inside]].astype(float)
        anvil = samples[samples <= 225]
        if len(anvil) >= 5 and anvil.mean() - kelvin[pixel] >= 6.5:
            tops.append(pixel)
            near = tuple(slice(max(centre - 4, 0), centre + 5) for centre in pixel)
            cold = kelvin[near] < (kelvin[pixel] + anvil.mean()) / 2
            mask[near] |= cold & (kilometres(pixel, near) <= 6)
    return tops, mask
