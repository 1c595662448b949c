"""Every threshold's counts, and reliability, from a histogram of probabilities."""

import numpy as np
import pandas as pd

from stormlens.kernels.ebm import PROBABILITY_STEPS
from stormlens.kernels.histogram import PIXELS, STEPS
from stormlens.kernels.jit import Array
from stormlens.verify.scores import ratio, skill_scores

THRESHOLDS = 1000
RELIABILITY_EDGES = (0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


def counts_above(pixels: Array) -> dict[str, Array]:
    """From pixels over (label, bin), where those of the later bins are detected."""
    rejections, misses = pixels.cumsum(axis=1)
    return {
        "hits": misses[-1] - misses,
        "misses": misses,
        "false_alarms": rejections[-1] - rejections,
        "correct_rejections": rejections,
    }


def threshold_table(histogram: Array) -> pd.DataFrame:
    counts = counts_above(histogram[..., PIXELS])
    scores = skill_scores(counts)
    return pd.DataFrame(
        {
            "threshold": np.arange(THRESHOLDS + 1) / THRESHOLDS,
            **counts,
            "precision": 1 - scores["far"],
            "recall": scores["pod"],
            **{name: scores[name] for name in ("csi", "bias", "hss", "ets")},
        }
    )


def average_precision(histogram: Array) -> float:
    """The mean, over convective pixels, of the precision at the threshold just under their bin."""
    pixels = histogram[:, ::-1, PIXELS].astype(float)
    precision = pixels[1].cumsum() / np.maximum(pixels.sum(axis=0).cumsum(), 1)
    return float(ratio(np.sum(precision * pixels[1]), pixels[1].sum()))


def reliability_table(histogram: Array) -> pd.DataFrame:
    """A row has the probabilities over `above`, and up to `up_to`; the first has 0 too."""
    edges = np.array(RELIABILITY_EDGES)
    starts = np.append(0, np.rint(edges[1:-1] * THRESHOLDS).astype(int) + 1)
    grouped = np.add.reduceat(histogram, starts, axis=1)
    pixels, steps = grouped[..., PIXELS].sum(axis=0), grouped[..., STEPS].sum(axis=0)
    return pd.DataFrame(
        {
            "above": edges[:-1],
            "up_to": edges[1:],
            "pixels": pixels,
            "convective_pixels": grouped[1, :, PIXELS],
            "mean_probability": ratio(steps / PROBABILITY_STEPS, pixels),
            "observed_frequency": ratio(grouped[1, :, PIXELS], pixels),
        }
    )
