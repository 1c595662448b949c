"""The tables beyond plain counts, for each split: intervals, tolerances, parts and curves."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stormlens.kernels.jit import Array
from stormlens.verify.curves import reliability_table, threshold_table
from stormlens.verify.intervals import intervals, resampled
from stormlens.verify.scores import COUNTS, skill_scores
from stormlens.verify.sums import Sums
from stormlens.verify.tables import SPLITS, storm_days

DETAILS = ("scores", "by_tolerance", "by_part", "thresholds", "reliability")
NIGHT_COUNTS = tuple(f"night_{name}" for name in COUNTS[:4])


def day_sums(scenes: pd.DataFrame, sums: Sums) -> pd.DataFrame:
    """Of the days with any assessed pixel. In floats, since squares would overflow."""
    by_day = (
        scenes[[*COUNTS, *sums.fields]]
        .astype(float)
        .groupby(storm_days(scenes["time"].to_numpy()))
        .sum()
    )
    return by_day[by_day[list(COUNTS[:4])].any(axis=1)]


def detail_tables(
    scenes: pd.DataFrame, sums: Sums, histograms: Mapping[str, Array]
) -> dict[str, pd.DataFrame]:
    """From one row a scene, and a model's histogram of each split."""
    found: dict[str, list[pd.DataFrame]] = {name: [] for name in DETAILS}
    for split in SPLITS:
        if not len(own := scenes[scenes["split"] == split]):
            continue
        by_day, totals = day_sums(own, sums), own.select_dtypes("int64").sum()
        tables = {"scores": intervals(resampled(by_day, sums.scores)).assign(days=len(by_day))}
        if sums.tolerances_km:
            near = [{"km": km, **sums.within(totals, km)} for km in sums.tolerances_km]
            tables["by_tolerance"] = _scored(pd.DataFrame(near))
        if NIGHT_COUNTS[0] in totals:
            night = totals[list(NIGHT_COUNTS)].to_numpy(np.int64)
            parts = pd.DataFrame(
                [totals[list(COUNTS[:4])].to_numpy(np.int64) - night, night], columns=COUNTS[:4]
            )
            tables["by_part"] = _scored(pd.DataFrame({"part": ["day", "night"]}).join(parts))
        if split in histograms:
            tables["thresholds"] = threshold_table(histograms[split])
            tables["reliability"] = reliability_table(histograms[split])
        for name, table in tables.items():
            table.insert(0, "split", split)
            found[name].append(table)
    return {name: pd.concat(own, ignore_index=True) for name, own in found.items() if own}


def _scored(counts: pd.DataFrame) -> pd.DataFrame:
    return counts.assign(**skill_scores(counts))
