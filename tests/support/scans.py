"""Synthetic kernel inputs that need only NumPy and Numba, for machines with little else."""

import numpy as np

from stormlens.benchmark.terms import synthetic_terms
from stormlens.kernels import ebm
from stormlens.kernels.calibration import MISSING_COUNT, kelvin_tables
from stormlens.kernels.features import FEATURES
from stormlens.kernels.geometry import scan_angles, sines
from stormlens.kernels.illumination import illuminate, lighting
from stormlens.kernels.infrared_window import same_limits
from stormlens.kernels.jit import map_arrays
from stormlens.kernels.overshoot import Scan
from stormlens.kernels.parts import EXTENDED_FEATURES, NIGHT_FEATURES, Part
from stormlens.kernels.tally import absent

MIDDAY_MS = int(np.datetime64("2024-05-25T18:00", "ms").astype(np.int64))
PLAINS = (-0.0588, 0.1036)
# GOES-16's own: scale, offset, fk1, fk2, bc1 and bc2 of channel 13; gain and bias of channel 2.
INFRARED = (0.04572892, -1.6443, 10803.3, 1392.74, 0.0755, 0.99975)
VISIBLE = (3.1e-4, -0.0397)


def clouds(random, shape, size):
    """Noise of about unit variance, in patches `size` pixels across."""
    scenes, height, width = shape
    coarse = random.standard_normal((scenes, height // size + 1, width // size + 1), np.float32)
    return coarse.repeat(size, axis=1).repeat(size, axis=2)[:, :height, :width]


def angles(shape, origin, edges):
    scenes, height, width = shape
    rows, columns = (np.arange(side + edges) - edges / 2 for side in (height, width))
    drift = 1e-4 * (np.arange(scenes) % 8)
    return scan_angles(origin[0] + drift, origin[1] - drift, rows, columns)


def centres(shape, origin=PLAINS):
    return sines(*angles(shape, origin, edges=False))


def lit(shape, origin=PLAINS, max_zenith=65.0):
    times = MIDDAY_MS + 1000 * np.arange(shape[0])
    return lighting(*angles(shape, origin, edges=True), times, np.full(shape[0], -75.0), max_zenith)


def synthetic_scan(shape, seed=0, origin=PLAINS, max_zenith=65.0, gaps=0.0, spread_k=25.0):
    """Whole, labelled scenes around 220 K. Every other one has a calibration of its own."""
    random, (scenes, height, width) = np.random.default_rng(seed), shape
    kelvin = 220 + spread_k * abs(clouds(random, shape, 16)) + 4 * clouds(random, shape, 1)
    scale, offset, fk1, fk2, _, _ = INFRARED
    infrared = ((fk1 / np.expm1(fk2 / kelvin) - offset) / scale).clip(0, 4094).astype(np.uint16)
    fine = (scenes, 4 * height, 4 * width)
    visible = 1600 + 600 * clouds(random, fine, 64) + 60 * clouds(random, fine, 1)
    visible = visible.clip(0, 4094).astype(np.uint16)
    for counts, share in ((infrared, gaps), (visible, gaps / 32)):
        counts.flat[random.integers(0, counts.size, round(share * counts.size))] = MISSING_COUNT
    ageing = 1 + np.arange(scenes)[:, None] % 2 * 1e-3
    return Scan(
        infrared,
        kelvin_tables(np.float32(INFRARED * ageing)),
        visible,
        np.float32(VISIBLE * ageing),
        lit(shape, origin, max_zenith),
        (0, height, 0, width),
        absent(np.bool_),
        random.choice(np.int8([-1, 0, 1]), shape, p=[0.1, 0.8, 0.1]),
    )


def blank_scan(shape, like):
    """Scenes of this shape, calibrated like another's first. Their counts are yet to be given."""
    return like._replace(
        tables=like.tables._replace(of_scene=np.zeros(shape[0], np.int32)),
        visible_calibration=like.visible_calibration[:1].repeat(shape[0], axis=0),
        light=lit(shape),
        tile=(0, shape[1], 0, shape[2]),
        labels=absent(np.int8),
    )


def arrays_in(values):
    found = []
    map_arrays(found.append, values)
    return found


def synthetic_tables(seed=0, names=FEATURES):
    return ebm.build_tables(len(names), 0.0, synthetic_terms(seed, names))


def synthetic_parts(by_day=EXTENDED_FEATURES):
    """A day part and a night part, with thresholds of their own."""
    day, night = synthetic_tables(1, by_day), synthetic_tables(2, NIGHT_FEATURES)
    return Part(day, ebm.threshold_step(0.5)), Part(night, ebm.threshold_step(0.4))


def at_dusk(scan):
    """With the sun too low for about half of its pixels."""
    halfway = np.median(1 / illuminate(scan.light)[0])
    return scan._replace(light=scan.light._replace(min_sun_cosine=halfway))


def by_texture(shape, origin=PLAINS):
    """What the infrared-window method takes beside a scan."""
    return centres(shape, origin), same_limits(shape)
