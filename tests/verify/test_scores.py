import dask.array
import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scores.categorical import BinaryContingencyManager

import stormlens

FOUR = ("hits", "misses", "false_alarms", "correct_rejections")
THEIR_NAMES = {
    "accuracy": "accuracy",
    "pod": "probability_of_detection",
    "far": "false_alarm_ratio",
    "csi": "critical_success_index",
    "bias": "frequency_bias",
    "hss": "heidke_skill_score",
    "ets": "equitable_threat_score",
}


def yes_no(seed, shape=(3, 150, 170)):
    random = np.random.default_rng(seed)
    return random.choice([0, 1, np.nan], (2, *shape), p=random.dirichlet([2, 2, 1]))


def test_the_papers_counts_give_its_scores():
    counts = dict(zip(FOUR, (30_755, 182_400, 32_424, 10_481_845), strict=True))
    scores = {name: round(value, 3) for name, value in stormlens.skill_scores(counts).items()}
    expected = {"accuracy": 0.98, "accuracy_never_storm": 0.98, "pod": 0.144, "far": 0.513}
    assert scores.items() >= (expected | {"csi": 0.125}).items()


@given(st.integers(0, 999))
def test_counts_and_scores_match_the_scores_package(seed):
    forecast, observed = map(xarray.DataArray, yes_no(seed))
    counts, theirs = (
        stormlens.contingency(forecast, observed),
        BinaryContingencyManager(forecast, observed),
    )
    expected = [theirs.get_counts()[f"{name}_count"] for name in ("tp", "fn", "fp", "tn")]
    assert counts.dtype == np.int64
    assert counts.tolist() == [*expected, np.isnan(forecast + observed).sum()]
    for name, method in THEIR_NAMES.items():
        assert stormlens.skill_scores(counts)[name] == pytest.approx(
            getattr(theirs, method)().item()
        )


def test_years_of_pixels_do_not_overflow():
    small = dict(zip(FOUR, np.int64([3, 18, 4, 1000]), strict=True))
    huge = {name: count * 10**12 for name, count in small.items()}
    assert stormlens.skill_scores(huge) == pytest.approx(stormlens.skill_scores(small))


def test_a_score_without_a_denominator_is_nan():
    scores = stormlens.skill_scores(stormlens.contingency([0, 0], [0, 0]))
    assert [name for name, value in scores.items() if np.isfinite(value)] == [
        "accuracy",
        "accuracy_never_storm",
    ]


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: dask.array.from_array(values, chunks=(2, 70, 33)),
        lambda values: np.ma.array(values == 1, mask=np.isnan(values)),
        lambda values: values.astype("f2"),
        lambda values: values.astype(">f4"),
        np.asfortranarray,
        lambda values: (
            xarray.DataArray(values, dims=("t", "y", "x")).transpose("x", "t", "y").chunk(40)
        ),
    ],
)
def test_every_kind_of_array_counts_alike(convert):
    forecast, observed = yes_no(0)
    named = xarray.DataArray(forecast, dims=("t", "y", "x"))
    assert stormlens.contingency(named, convert(observed)).equals(
        stormlens.contingency(forecast, observed)
    )


@pytest.mark.parametrize(
    ("forecast", "observed", "message"),
    [
        ([0.3, 1], [0, 1], "1 pixels hold something else"),
        ([0, 1], [-1, 1], "mark missing pixels as NaN"),
        ([0, 1], [[0, 1]], "shape"),
        (pd.Series([1, 0]), pd.Series([0, 1], [1, 0]), "differ in index"),
        (*(xarray.DataArray(1, {"x_origin": x}) for x in (0, 0.1)), "differ in x_origin"),
        (["yes"], [1], "must hold numbers"),
        (xarray.DataArray([1], {"x": [0]}), xarray.DataArray([1], {"x": [5]}), "differ in x"),
    ],
)
def test_wrong_input_is_refused(forecast, observed, message):
    with pytest.raises(ValueError, match=message):
        stormlens.contingency(forecast, observed)


def test_no_pixels_give_no_counts():
    assert stormlens.contingency((), ()).tolist() == [0] * 5
