"""Synthetic storm scenes: anvils with textured tops, look-alikes, and imperfect labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from stormlens.archive.manifest import Manifest
from stormlens.archive.scenes import Pixels, Scenes
from stormlens.archive.schema import ARCHIVE, CONVECTION, INFRARED, MISSING_FLAG, VISIBLE
from stormlens.archive.storage import PathLike
from stormlens.archive.window import Shape, Window
from stormlens.archive.writer import writing
from stormlens.kernels.geometry import FINE
from stormlens.kernels.illumination import illuminate
from stormlens.kernels.jit import Array, Empty
from stormlens.overshoot.view import lighting_of
from stormlens.runtime.copy import CopyLayers
from stormlens.runtime.engine import start_engine
from stormlens.runtime.inputs import FixedInputs
from stormlens.runtime.update import Outcome, update
from stormlens.settings import Write, parse

FIRST_DAY = np.datetime64("2024-05-25T00:00", "ms")
HOURS_UTC = (16, 18, 20, 22)
PIXELS_A_STORM = 64 * 64
KELVIN_SCALE, KELVIN_OFFSET, REFLECTANCE_SCALE = 0.0625, 90.0, 1 / 3200
OVER_THE_PLAINS = {"x_origin": -0.0588, "y_origin": 0.1036, "projection_longitude": -75.0}


def synthetic_scenes(
    days: int, shape: Shape = (128, 128), hours: Sequence[int] = HOURS_UTC, seed: int = 0
) -> "SyntheticScenes":
    offsets = np.add.outer(24 * np.arange(days), hours).ravel().astype("timedelta64[h]")
    rows = ARCHIVE.blank_rows(len(offsets))
    for name in ("time", "visible_issued", "infrared_issued", "radar_time"):
        rows[name] = (FIRST_DAY + offsets).astype(np.int64)
    constants = OVER_THE_PLAINS | {
        "layers": VISIBLE.bit | INFRARED.bit | CONVECTION.bit,
        "visible_scale": REFLECTANCE_SCALE,
        "visible_offset": 0,
        "kappa0": 1,
        "infrared_scale": KELVIN_SCALE,
        "infrared_offset": KELVIN_OFFSET,
    }
    for name, value in constants.items():
        rows[name] = value
    return SyntheticScenes("G16-M1", shape, rows, rows["time"] + seed)


def write_synthetic(scenes: Scenes, archive: PathLike, **settings: Any) -> Outcome:
    chosen = parse(Write, settings)
    with (
        writing(archive, Manifest.for_archive(True)) as store,
        start_engine(chosen, [archive], has_kernels=False) as engine,
    ):
        return update(engine, CopyLayers(), FixedInputs([scenes]), store, chosen)


@dataclass(frozen=True)
class SyntheticScenes(Scenes):
    """Addresses are seeds."""

    def read(self, variables: Sequence[str], window: Window, empty: Empty = np.empty) -> Pixels:
        whole = Window.whole(self.shape)
        skies = [_Sky(self.shape, np.random.default_rng(seed)) for seed in self.addresses]
        secant = illuminate(lighting_of(self.rows, whole, None))[0][:, 1:, 1:]
        sunlight = np.clip(1 / secant, 0, 1).repeat(FINE, axis=1).repeat(FINE, axis=2)
        visible = np.stack([sky.albedo for sky in skies]) * sunlight / REFLECTANCE_SCALE
        infrared = (np.stack([sky.kelvin for sky in skies]) - KELVIN_OFFSET) / KELVIN_SCALE
        labels = np.stack([sky.labels for sky in skies])[window.within(whole)]
        pixels = {"convection": labels}
        for band, counts, zoom in (("visible", visible, FINE), ("infrared", infrared, 1)):
            part = np.rint(counts[window.within(whole, zoom)]).clip(0, 4094).astype(np.uint16)
            pixels |= {f"{band}_counts": part, f"{band}_quality": np.zeros_like(part, np.uint8)}
        return pixels


class _Sky:
    """Painted at 0.5 km from the ground up. Lengths are in 2 km pixels."""

    def __init__(self, shape: Shape, random: np.random.Generator) -> None:
        self._random, self._shape = random, shape
        self._y, self._x = np.ogrid[: shape[0] : 1 / FINE, : shape[1] : 1 / FINE]
        self._grain = self._noise(0.2)
        self._kelvin = 297 + 3 * self._noise(12)
        self.albedo = 0.13 + 0.02 * self._noise(3)
        self._rain = np.zeros(self.albedo.shape, bool)
        cumulus = self._noise(0.6) + self._noise(14) - 1.6  # bright and rough, but warm
        self._cover(cumulus * 2, 277, 0.62 + 0.07 * self._grain)
        cirrus = self._noise((2.5, 16)) - 0.7  # cold, but dim and smooth
        self._cover(np.minimum(cirrus, 0.9), 226, 0.33)
        storms = 1 + random.poisson(shape[0] * shape[1] / PIXELS_A_STORM / 2)
        for top in [top for _ in range(storms) for top in self._anvil()]:
            self._updraught(*top)
        self.kelvin = _coarsened(self._kelvin) + random.normal(0, 0.25, shape)
        self.labels = (_coarsened(self._rain) > 0.4).astype(np.int8)
        self.labels[_coarsened(self._distance(0, 0)) < min(shape) / 4] = MISSING_FLAG

    def _anvil(self) -> list[tuple[float, float]]:
        """Paints an anvil, and returns where its updraughts are."""
        random = self._random
        y, x = random.uniform(0.1, 0.9, 2) * self._shape
        radius = random.uniform(11, 20)
        reach = self._distance(y, x + radius / 2, stretch=1.6) / radius + 0.08 * self._noise(4)
        kelvin = random.uniform(211, 220) + 7 * reach**2 + 0.8 * self._noise(3)
        self._cover((1.1 - reach) * 4, kelvin, 0.86 - 0.2 * reach**2 + 0.008 * self._grain)
        offsets = random.normal(0, radius / 3.5, (random.integers(1, 4), 2))
        return [(y + down, x + right) for down, right in offsets]

    def _updraught(self, y: float, x: float) -> None:
        random = self._random
        radius = random.uniform(1.8, 3.2)
        if random.random() < 0.85:  # some convection has no top
            dome = np.exp(-((self._distance(y, x) / radius) ** 2))
            self._kelvin -= random.uniform(6, 15) * dome
            self.albedo += dome * (0.06 + random.uniform(0.06, 0.16) * self._grain)
        if random.random() < 0.9:  # and radar misses some tops, and sees the rest displaced
            down, right = random.normal(0, 0.7, 2)
            self._rain |= self._distance(y + down, x + right) < radius * random.uniform(0.9, 1.4)

    def _cover(self, opacity: Array, kelvin: Array | float, albedo: Array | float) -> None:
        opacity = opacity.clip(0, 1)
        self._kelvin += (kelvin - self._kelvin) * opacity
        self.albedo += (albedo - self.albedo) * opacity

    def _distance(self, y: float, x: float, stretch: float = 1.0) -> Array:
        distance: Array = np.sqrt((self._y - y) ** 2 + ((self._x - x) / stretch) ** 2)
        return distance

    def _noise(self, scale: float | tuple[float, float]) -> Array:
        """Smooth noise of unit variance."""
        white = self._random.standard_normal((self._y.size, self._x.size), np.float32)
        spectrum = ndimage.fourier_gaussian(
            np.fft.rfft2(white), np.multiply(scale, FINE), self._x.size
        )
        smooth = np.fft.irfft2(spectrum, white.shape)
        scaled: Array = (smooth - smooth.mean()) / max(smooth.std(), 1e-6)
        return scaled


def _coarsened(fine: Array) -> Array:
    coarse: Array = fine.reshape(fine.shape[0] // FINE, FINE, -1, FINE).mean(axis=(1, 3))
    return coarse
