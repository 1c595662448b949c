"""The content of summary.json."""

from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd
from pydantic import JsonValue

from stormlens.settings import Frozen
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


class Summary(Scored):
    split: Split
    """The days that the top level counts: the first of unseen, validation and training days with
    any assessed pixel."""
    splits: dict[Split | Literal["all"], Scored]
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
) -> Summary:
    overall, scenes = tables["overall"].set_index("split"), tables["by_scene"]
    splits = overall.astype(object).where(overall.notna(), None).to_dict("index")
    headline = overall[list(COUNTS[:4])].any(axis=1).idxmax()
    return Summary.model_validate(
        {
            **splits[headline],
            "split": headline,
            "splits": splits,
            "not_assessed_because": causes,
            "first": f"{scenes['time'].min():%Y-%m-%dT%H:%M:%SZ}",
            "last": f"{scenes['time'].max():%Y-%m-%dT%H:%M:%SZ}",
            "sectors": sorted(scenes["sector"].unique()),
            "synthetic": synthetic,
            "settings": {name: value for name, value in settings.items() if value is not None},
        }
    )
