"""Per-scene counts summed into tables. Days that a model has seen never mix with the rest."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stormlens.kernels.jit import Array
from stormlens.verify.scores import COUNTS, skill_scores

SPLITS = ("unseen", "validation", "training")
TABLES = ("overall", "by_scene", "by_day", "by_month", "by_hour")
ISO_TIME = "%Y-%m-%dT%H:%M:%S.%fZ"
DAY_STARTS = np.timedelta64(12, "h")


def storm_days(time_ms: Array) -> Array:
    """The date on which each time's day began. Days turn at 12 UTC, to keep evenings whole."""
    days: Array = (time_ms.astype("datetime64[ms]") - DAY_STARTS).astype("datetime64[D]")
    return days


def day_numbers(time_ms: Array) -> Array:
    return storm_days(time_ms).astype(np.int64)


def score_tables(scenes: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Tables with scores, from one row a scene with its sector, time, split and counts."""
    times = scenes["time"].to_numpy("datetime64[ms]")
    keyed = scenes.assign(
        split=pd.Categorical(scenes["split"], SPLITS),
        day=storm_days(times),
        month=times.astype("datetime64[M]"),
        hour=scenes["time"].dt.hour,
        scenes=1,
    )

    def summed(*keys: str) -> pd.DataFrame:
        groups = keyed.groupby(["split", *keys], observed=True)[["scenes", *COUNTS]]
        return groups.sum().reset_index().astype({"split": str})

    overall, by_day, by_month = summed(), summed("day"), summed("month")
    overall.loc[len(overall)] = ["all", *overall.drop(columns="split").sum()]
    tables = (
        overall,
        scenes[["split", "sector", "time", *COUNTS]],
        by_day.assign(day=by_day["day"].dt.strftime("%Y-%m-%d")),
        by_month.assign(month=by_month["month"].dt.strftime("%Y-%m")),
        summed("hour"),
    )
    return {n: table.assign(**skill_scores(table)) for n, table in zip(TABLES, tables, strict=True)}


def csv_files(tables: Mapping[str, pd.DataFrame], synthetic: bool) -> dict[str, str]:
    marked = {
        n: table.assign(synthetic=True) if synthetic else table for n, table in tables.items()
    }
    return {f"{n}.csv": own.to_csv(index=False, date_format=ISO_TIME) for n, own in marked.items()}
