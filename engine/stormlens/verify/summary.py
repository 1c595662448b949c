"""The content of summary.json."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, JsonValue

from stormlens.kernels.jit import Array
from stormlens.settings import Frozen
from stormlens.verify.curves import average_precision
from stormlens.verify.scores import COUNTS
from stormlens.version import __version__

Split = Literal["unseen", "validation", "training"]


class Scored(Frozen):
    """Counts in pixels, and their scores; a score that is undefined is null."""

    scenes: int
    hits: int
    misses: int
    false_alarms: int
    correct_rejections: int
    not_assessed: int
    accuracy: float | None
    accuracy_never_storm: float | None
    pod: float | None
    far: float | None
    csi: float | None
    bias: float | None
    hss: float | None
    ets: float | None


class Estimate(Frozen):
    """With its 95% interval, by a bootstrap over days; null with under five of them."""

    value: float | None
    low: float | None
    high: float | None


class Summary(Scored):
    split: Split
    """The days that the top level counts: the first of unseen, validation and training days with
    any assessed pixel."""
    splits: dict[Split | Literal["all"], Scored]
    scores: dict[str, Estimate] = Field(default_factory=dict)
    """Of the top level's days, with the Brier score and the neighbourhood scores."""
    average_precision: float | None = None
    """The area under their precision-recall curve."""
    not_assessed_because: dict[str, int]
    """Pixels of all days, by cause."""
    first: str
    last: str
    sectors: tuple[str, ...]
    synthetic: bool
    """Whether the scenes and labels were generated."""
    settings: dict[str, JsonValue]
    """Of the detector, the labels and the verification."""
    stormlens: str = __version__


def summarise(
    tables: Mapping[str, pd.DataFrame],
    causes: Mapping[str, int],
    synthetic: bool,
    settings: Mapping[str, Any],
    histograms: Mapping[str, Array],
) -> Summary:
    overall, scenes = tables["overall"].set_index("split"), tables["by_scene"]
    splits, scores = _plain(overall), tables["scores"].set_index("score")
    headline = str(overall[list(COUNTS[:4])].any(axis=1).idxmax())
    precision = average_precision(histograms[headline]) if headline in histograms else np.nan
    return Summary.model_validate(
        {
            **splits[headline],
            "split": headline,
            "splits": splits,
            "scores": _plain(scores.loc[scores["split"] == headline, list(Estimate.model_fields)]),
            "average_precision": None if np.isnan(precision) else precision,
            "not_assessed_because": causes,
            "first": f"{scenes['time'].min():%Y-%m-%dT%H:%M:%SZ}",
            "last": f"{scenes['time'].max():%Y-%m-%dT%H:%M:%SZ}",
            "sectors": sorted(scenes["sector"].unique()),
            "synthetic": synthetic,
            "settings": {name: value for name, value in settings.items() if value is not None},
        }
    )


def _plain(table: pd.DataFrame) -> dict[Any, Any]:
    return table.astype(object).where(table.notna(), None).to_dict("index")
