"""A model in two parts: one for daylight, and one on infrared alone for a low sun."""

from typing import NamedTuple

import numpy as np

from stormlens.kernels import ebm
from stormlens.kernels.features import FEATURES
from stormlens.kernels.illumination import IN_VIEW, LIMB, LOW_SUN
from stormlens.kernels.infrared_features import INFRARED_FEATURES, infrared_features
from stormlens.kernels.jit import Array, also_on_gpu
from stormlens.kernels.overshoot import Detections, Features, Scan, judge, paper_values, viewed
from stormlens.kernels.tally import NOT_KNOWN, tally

EXTENDED_FEATURES = (*FEATURES, *INFRARED_FEATURES)
OF_CHANNEL_2 = 2  # the first so many
NIGHT_FEATURES = EXTENDED_FEATURES[OF_CHANNEL_2:]
BY_DAY, BY_NIGHT = np.int8(0), np.int8(1)


class Part(NamedTuple):
    tables: ebm.Tables
    highest_no: int

    @property
    def features(self) -> int:
        return len(self.tables.grid)


@also_on_gpu
def find_extended_features(scan: Scan) -> Features:
    values, codes = _features_and_codes(scan)
    if (hidden := codes >= LIMB).any():
        for infrared in values[len(FEATURES) :]:
            infrared[hidden] = np.nan
    missing = np.isnan(sum(values)) * NOT_KNOWN
    return Features(tally(missing, codes, scan.labels), values)


@also_on_gpu
def detect_by_parts(scan: Scan, day: Part, night: Part | None) -> Detections:
    values, codes = _features_and_codes(scan)
    dark = codes == LOW_SUN if night else np.zeros(codes.shape, bool)
    steps, detected = judge_by_parts(values, dark, day, night)
    counts = tally(detected, np.where(dark, IN_VIEW, codes) if dark.any() else codes, scan.labels)
    return Detections(counts, detected, steps, deciding_parts(detected, dark))


def judge_by_parts(
    features: tuple[Array, ...], dark: Array, day: Part, night: Part | None
) -> tuple[Array, Array]:
    """Probability steps and detections. The night part has the `dark` pixels."""
    if not (night and dark.any()):
        return judge(features[: day.features], *day)
    if dark.all():
        return judge(features[OF_CHANNEL_2:], *night)
    flat, steps, is_dark = (
        tuple(map(np.ravel, features)),
        np.empty(dark.size, np.uint16),
        dark.ravel(),
    )
    ends = np.concatenate([[0], np.flatnonzero(is_dark[1:] != is_dark[:-1]) + 1, [dark.size]])
    runs, by_night = np.column_stack([ends[:-1], ends[1:]]), is_dark[ends[:-1]]
    ebm.fill_steps(flat[: day.features], day.tables, runs[~by_night], steps)
    ebm.fill_steps(flat[OF_CHANNEL_2:], night.tables, runs[by_night], steps)
    detected = ebm.decide(steps, day.highest_no)
    np.copyto(detected, ebm.decide(steps, night.highest_no), where=is_dark)
    return steps.reshape(dark.shape), detected.reshape(dark.shape)


def deciding_parts(detected: Array, dark: Array) -> Array:
    """BY_DAY, BY_NIGHT or -1."""
    parts: Array = dark.view(np.int8) | np.minimum(detected, 0)
    return parts


def _features_and_codes(scan: Scan) -> tuple[tuple[Array, ...], Array]:
    kelvin, secant, codes = viewed(scan)
    infrared = infrared_features(kelvin, scan.tile)  # before the box and the limb are hidden
    return (*paper_values(scan, kelvin, secant, codes), *infrared), scan.cropped(codes)
