import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scores.categorical import BinaryContingencyManager
from scores.spatial import fss_2d

import stormlens
from stormlens.verify.intervals import differences, intervals, resampled

shapes = st.tuples(st.integers(1, 3), st.integers(1, 30), st.integers(1, 40))


def fields(shape, seed, rate):
    random = np.random.default_rng(seed)
    forecast, observed = random.choice([0, 1, np.nan], (2, *shape), p=[0.95 - rate, rate, 0.05])
    return forecast, observed, np.isnan(forecast + observed)


@given(shapes, st.integers(0, 99), st.sampled_from([0.02, 0.3, 0.9]), st.integers(1, 30))
def test_the_fractions_skill_score_is_that_of_scores(shape, seed, rate, window):
    (forecast, observed, unknown), window = fields(shape, seed, rate), min(window, *shape[1:])
    sides = [
        xarray.DataArray(np.where(unknown, 0, own), dims=list("tyx"))
        for own in (forecast, observed)
    ]
    expected = fss_2d(
        *sides, event_threshold=0.5, window_size=(window, window), spatial_dims=("y", "x")
    )
    found = stormlens.fractions_skill_score(forecast, observed, window)
    assert found == pytest.approx(expected.item()) if any(map(np.any, sides)) else np.isnan(found)


@given(
    shapes, st.integers(0, 99), st.sampled_from([0.01, 0.1]), st.sampled_from([0, 1, 1.5, 5, 7.3])
)
def test_counts_within_a_distance_are_those_of_scores_on_widened_fields(shape, seed, rate, pixels):
    forecast, observed, unknown = fields(shape, seed, rate)
    said, seen = ((own == 1) & ~unknown for own in (forecast, observed))
    disc = np.hypot(*np.mgrid[-8:9, -8:9])[None] <= pixels
    near = [ndimage.binary_dilation(own, disc) for own in (said, seen)]
    widened = said | seen & near[0], seen | said & near[1]
    theirs = BinaryContingencyManager(
        *(xarray.DataArray(np.where(unknown, np.nan, own)) for own in widened)
    )
    expected = [theirs.get_counts()[f"{key}_count"] for key in ("tp", "fn", "fp", "tn")]
    assert stormlens.contingency_within(forecast, observed, pixels).tolist() == [
        *expected,
        unknown.sum(),
    ]


def test_a_full_field_does_not_overflow_and_dask_arrays_give_the_same():
    assert stormlens.fractions_skill_score(*np.ones((2, 600, 600), bool), 255) == 1
    forecast, observed, _ = fields((4, 30, 30), 0, 0.1)
    lazy = dask.array.from_array(forecast, (3, 7, 9))
    for function in (stormlens.fractions_skill_score, stormlens.contingency_within):
        assert np.all(function(lazy, observed, 3) == function(forecast, observed, 3))
        for wrong in (
            (forecast * 0.5, observed, 3),
            (forecast[0, 0], observed[0, 0], 1),
            (forecast, observed, -1),
        ):
            with pytest.raises(stormlens.UsageError):
                function(*wrong)


def test_intervals_cover_the_truth_although_days_differ_and_pairing_sees_a_small_gain():
    random, covered = np.random.default_rng(0), 0

    def scorer(totals):
        return {"pod": totals["hits"] / totals["events"]}

    for _ in range(200):
        events = random.integers(100, 1000, 60)
        days = pd.DataFrame(
            {"hits": random.binomial(events, random.beta(2, 3, 60)), "events": events}
        )
        row = intervals(scores := resampled(days, scorer)).iloc[0]
        covered += row["low"] <= 0.4 <= row["high"]
    assert 180 <= covered <= 197
    better = resampled(days.assign(hits=days["hits"] + random.integers(0, 5, 60)), scorer)
    gain = differences(better, scores).iloc[0]
    assert (
        0 < gain["low"] < gain["high"] < (row["high"] - row["low"]) / 5 and gain["p_value"] < 0.002
    )
    assert differences(scores, scores).iloc[0].tolist() == ["pod", 0, 0, 0, 1]
    assert intervals(resampled(days[:4], scorer))[["low", "high"]].isna().all(axis=None)
