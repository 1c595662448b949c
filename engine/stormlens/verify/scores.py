"""Scores of a yes-or-no forecast (Wilks, Statistical Methods in the Atmospheric Sciences)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stormlens.kernels.jit import Array

COUNTS = ("hits", "misses", "false_alarms", "correct_rejections", "not_assessed")
SCORE_NAMES = {
    "accuracy": "Accuracy",
    "accuracy_never_storm": "Accuracy of never saying “storm”",
    "pod": "Probability of detection (POD)",
    "far": "False alarm ratio (FAR)",
    "csi": "Critical success index (CSI)",
    "bias": "Frequency bias",
    "hss": "Heidke skill score (HSS)",
    "ets": "Equitable threat score (ETS)",
}


def skill_scores(counts: Mapping[str, Any] | Any) -> dict[str, Any]:
    """Every score, from a mapping, Series or DataFrame of the four counts.

    With a hits, b false alarms, c misses, d correct rejections and n their sum:

    - accuracy = (a + d) / n, and accuracy_never_storm = (b + d) / n, from 0 to 1
    - pod = a / (a + c), far = b / (a + b), csi = a / (a + b + c), from 0 to 1
    - bias = (a + b) / (a + c), from 0 up, 1 at best
    - hss = 2 (ad - bc) / ((a + c)(c + d) + (a + b)(b + d)), from -1 to 1
    - ets = (ad - bc) / ((ad - bc) + (b + c) n), from -1/3 to 1

    A score whose denominator is zero is NaN.
    """
    # In floats: products of a few years' pixel counts overflow int64.
    a, c, b, d = (np.asarray(counts[name], np.float64) for name in COUNTS[:4])
    n, surplus = a + b + c + d, a * d - b * c
    return {
        "accuracy": ratio(a + d, n),
        "accuracy_never_storm": ratio(b + d, n),
        "pod": ratio(a, a + c),
        "far": ratio(b, a + b),
        "csi": ratio(a, a + b + c),
        "bias": ratio(a + b, a + c),
        "hss": ratio(2 * surplus, (a + c) * (c + d) + (a + b) * (b + d)),
        "ets": ratio(surplus, surplus + (b + c) * n),
    }


def fractions_skill(error: Any, worst: Any) -> Any:
    """From the sums of (f - o)^2 and of f^2 + o^2."""
    return 1 - ratio(error, worst)


def within_tolerance(counts: Any, near_misses: Any, near_false_alarms: Any) -> dict[str, Any]:
    return {name: counts[name] for name in COUNTS} | {
        "hits": counts["hits"] + near_misses + near_false_alarms,
        "misses": counts["misses"] - near_misses,
        "false_alarms": counts["false_alarms"] - near_false_alarms,
    }


def ratio(above: Any, below: Any) -> Array | float:
    share: Array = above / np.where(below == 0, np.nan, below)
    return share if share.ndim else float(share)
