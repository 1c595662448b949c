"""Intervals by a bootstrap over days: scenes minutes apart are nearly alike, and so are pixels."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from stormlens.kernels.jit import Array

RESAMPLES, LEVEL = 2000, 0.95
FEWEST_DAYS = 5
Scorer = Callable[[Any], Mapping[str, Any]]


def resampled(by_day: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
    """The scores of all days, then of each resample. Tables of one length get the same draws."""
    days, sums = len(by_day), by_day.to_numpy(float)
    draws = np.ones((1, days))
    if days >= FEWEST_DAYS:
        more = np.random.default_rng(0).multinomial(days, np.full(days, 1 / days), RESAMPLES)
        draws = np.vstack([draws, more])
    # Not a matrix product, whose bits would depend on its threads.
    totals = np.einsum("rd,dc->cr", draws, sums)
    return pd.DataFrame(scorer(dict(zip(by_day.columns, totals, strict=True))))


def intervals(scores: pd.DataFrame) -> pd.DataFrame:
    """A row a score. Resamples in which it is undefined are left out."""
    ends = [_ends(own.to_numpy()[1:]) for _, own in scores.items()]
    table = pd.DataFrame(ends, columns=["low", "high"])
    return pd.DataFrame({"score": scores.columns, "value": scores.iloc[0].to_numpy()}).join(table)


def differences(scores: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Paired by resample. The p-value is twice the share on the rarer side of zero."""
    shared = [name for name in scores if name in others]
    apart = scores[shared] - others[shared]
    drawn = apart.iloc[1:]
    rarer = np.minimum((drawn <= 0).sum(), (drawn >= 0).sum())
    chance = (2 * (rarer + 1) / (drawn.count() + 1)).clip(upper=1).where(drawn.count() > 0)
    table = intervals(apart).rename(columns={"value": "difference"})
    return table.assign(p_value=chance.to_numpy())


def _ends(values: Array) -> Any:
    known = values[np.isfinite(values)]
    return np.quantile(known, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) if len(known) else [np.nan] * 2
