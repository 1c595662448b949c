import itertools

import numpy as np
import pandas as pd
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

import stormlens
from stormlens import UsageError
from stormlens.seca.classes import Classes
from stormlens.seca.evidence import Exact, Skewed, exact_evidence
from stormlens.seca.moments import Moments
from stormlens.seca.shuffles import BlockShuffles
from stormlens.seca.table import Table
from tests.support import concept_tables as tables

SEEDS = st.integers(0, 2**31 - 1)


@pytest.fixture(scope="module")
def pairs(real):
    table = pd.read_csv(real / "seca/pair_table.csv")
    return table.iloc[:, 3:], table["predicted_label"]


def test_the_papers_test_gives_every_published_value(real, pairs):
    published = pd.read_csv(real / "seca/published_pair_tests.csv", index_col=0)
    found = stormlens.typicality(*pairs, method="paper").loc[published.index]
    assert len(found) == 930 and found["significant"].equals(published["significant"])
    assert found["p_value"].round(3).tolist() == published["p_3dp"].tolist()
    assert found["cramers_v"].round(2).tolist() == published["cramers_v_2dp"].tolist()


def test_shuffled_predictions_seldom_give_any_finding(pairs):
    (table, predicted), random = pairs, np.random.default_rng(0)
    table, shuffles = table.astype(bool).copy(), [random.permutation(predicted) for _ in range(200)]
    found = [
        stormlens.typicality(table, own, seed=n, permutations=39)["significant"].any()
        for n, own in enumerate(shuffles)
    ]
    assert stats.binomtest(sum(found), len(found), 0.05, "greater").pvalue > 0.05
    by_paper = [
        stormlens.typicality(table, own, method="paper")["significant"] for own in shuffles[:20]
    ]
    assert 90 < np.sum(by_paper) / 20 < 150


@pytest.mark.parametrize("classes", [2, 5])
def test_the_papers_test_is_scipys(classes):
    table, predicted = tables.mixture(60, 30, classes)
    table = table.loc[:, table.nunique() > 1]
    found = stormlens.typicality(table, predicted, method="paper")
    wanted = tables.chi_square_loop(table, predicted)
    np.testing.assert_allclose(found[wanted.columns], wanted, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("method", ["paper", "permutation"])
def test_point_biserial_and_its_interval_are_scipys(method):
    random = np.random.default_rng(0)
    labels = random.random(200) < 0.3
    table = random.lognormal(size=(200, 6)) + np.outer(labels, np.linspace(-1, 1, 6)) + [0, 1e6] * 3
    found = stormlens.typicality(table, labels, method=method)
    for values, row in zip(table.T, found.to_dict("records"), strict=True):
        wanted, own = stats.pointbiserialr(labels, values), labels == row["class"]
        assert row["point_biserial"] == pytest.approx(wanted.statistic, abs=1e-9)
        assert method != "paper" or row["p_value"] == pytest.approx(wanted.pvalue)
        welch = stats.ttest_ind(values[own], values[~own], equal_var=False).confidence_interval()
        assert (row["difference_low"], row["difference_high"]) == pytest.approx(welch, abs=1e-7)
        assert row["direction"] == "more" and row["difference"] > 0


def test_the_interval_of_shares_is_newcombes():
    """Example (a) of Newcombe 1998, table II, method 10: 56 of 70 against 48 of 80."""
    present = np.repeat([1, 0, 1, 0], [56, 14, 48, 32])
    row = stormlens.typicality(present, ["a"] * 70 + ["b"] * 80).iloc[0]
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(
        (0.0524, 0.3339), abs=5e-5
    )


@given(st.integers(1, 10**6), st.floats(0, 1), st.floats(0, 1), st.floats(-30, 30))
def test_evidence_is_the_hypergeometric_tail(rows, one, other, deviations):
    law = stats.hypergeom(rows, having := int(one * rows), size := int(other * rows))
    mean = having * size / rows
    both = int(np.clip(mean + deviations * min(mean, rows - mean) ** 0.5 / 4, *law.support()))
    tail = law.sf(both - 1) if both >= mean else law.cdf(both)
    if tail > 1e-300:
        assert exact_evidence(both, having, size, rows) == pytest.approx(-np.log(tail), abs=1e-6)


def test_p_values_are_those_of_every_permutation():
    table = np.array([[1, 1, 1, 0, 0, 0, 0, 0], [1, 0, 0, 1, 1, 0, 0, 1], [0, 0, 0, 0, 0, 1, 1, 0]])
    labels = (0, 0, 0, 1, 1, 2, 2, 1)

    def smallest(own):
        members = np.eye(3, dtype=int)[list(own)]
        both, law = table @ members, stats.hypergeom(8, table.sum(1)[:, None], members.sum(0))
        return np.minimum(law.sf(both - 1), law.cdf(both)).min(axis=1)

    by_chance = np.array([smallest(own).min() for own in set(itertools.permutations(labels))])
    wanted = (by_chance[:, None] <= smallest(labels) + 1e-12).mean(axis=0)
    found = stormlens.typicality(table.T, labels, permutations=9999)
    np.testing.assert_allclose(found["p_value"], wanted, atol=0.015)


@given(SEEDS, st.sampled_from([9, 700]), st.sampled_from([1, 130, 1100]), st.booleans())
def test_sums_by_class_are_numpys(seed, rows, columns, numerical):
    random = np.random.default_rng(seed)
    cells = (random.random((rows, columns)) < 0.9) * (random.random((rows, 1)) if numerical else 1)
    table = Table.of(np.asarray(cells, order=random.choice(["C", "F"])))
    labels = np.array([random.permutation(np.arange(rows) % 5 // 2) for _ in range(3)], np.uint8)
    moments = Moments.of(table, Classes.of(labels[0]))
    own = Skewed(table.values, moments) if numerical else Exact(table, moments)
    standard = (cells - cells.mean(axis=0)) / np.maximum(cells.std(axis=0), 1e-30)
    wanted = np.einsum("prk,rc->pkc", np.eye(3)[labels], standard)
    np.testing.assert_allclose(own.standardised(*own.summed(labels, 3)), wanted, atol=1e-3)


def test_the_numerical_test_takes_many_classes():
    random = np.random.default_rng(0)
    labels = np.append(random.integers(0, 4, 400), np.arange(4, 14))
    table = random.lognormal(size=(410, 300)) * (random.random((410, 300)) < 0.01)
    table[:, 0] = random.lognormal(0, 0.3, 410) * np.where(labels == 2, 0.6, 1)
    found = stormlens.typicality(table, labels, alpha=0.01)
    assert found.index[found["significant"]].tolist() == [0]
    assert found.loc[0, ["class", "direction", "rank"]].tolist() == [2, "less", 1]
    ratio = stats.f_oneway(*(table[labels == n, 0] for n in range(14))).statistic * 13 / 396
    assert found.loc[0, "correlation_ratio"] ** 2 == pytest.approx(ratio / (1 + ratio))


@pytest.mark.parametrize("numerical", [False, True])
def test_days_are_shuffled_whole(numerical):
    random, found = np.random.default_rng(1), []
    for seed in range(120):
        table, heavy, days = tables.by_day(random, random.lognormal(3, 1, 30).astype(int) + 1)
        table = table * random.lognormal(size=table.shape) if numerical else table
        settings = {"seed": seed, "permutations": 39, "workers": 1}
        both = (stormlens.typicality(table, heavy, blocks=b, **settings) for b in (days, None))
        found.append([own["significant"].any() for own in both])
    by_day, by_row = np.sum(found, axis=0)
    assert stats.binomtest(by_day, 120, 0.05, "greater").pvalue > 0.05 and by_row > 90
    table[:, 0] = random.random(len(days)) < np.where(heavy, 0.7, 0.1)
    assert stormlens.typicality(table, heavy, blocks=days).loc[0, "significant"]


def test_a_table_that_is_sorted_by_class_loses_nothing():
    labels = np.repeat([0, 1], 200)
    assert stormlens.typicality(labels, labels, blocks=np.arange(400) % 20)["significant"].all()


def test_a_day_of_copies_counts_as_one_row():
    table, predicted = tables.mixture(80, 5, 2)
    days = np.arange(80).repeat(25)
    once = stormlens.typicality(table, predicted)
    copied = stormlens.typicality(table.iloc[days], predicted[days], blocks=days)
    for name in ("difference_low", "difference_high"):
        np.testing.assert_allclose(copied[name], once[name], atol=0.03)


@given(SEEDS)
def test_a_block_gets_the_labels_of_one_other(seed):
    random = np.random.default_rng(seed)
    blocks = random.permutation(np.repeat(np.arange(20), random.integers(1, 30, 20)))
    for labels in BlockShuffles.of(blocks, blocks, seed).drawn(range(3)):
        assert len(set(zip(blocks, labels, strict=True))) == len(set(labels)) == 20


def test_an_and_is_flagged_unless_it_beats_both_parts():
    table = pd.DataFrame(np.random.default_rng(0).random((2000, 3)) < 0.5, columns=list("abc"))
    for one, other in ("ab", "ac"):
        table[f"{one} AND {other}"] = table[one] & table[other]
    found = stormlens.typicality(table, table["a AND b"])
    assert found["significant"].tolist() == [True, True, False, True, True]
    assert found["adds_nothing"].tolist() == [pd.NA, pd.NA, pd.NA, False, True]


def test_results_do_not_depend_on_types_labels_or_workers():
    table, predicted = tables.mixture(300, 20, 3)
    table["never"], table["always"] = False, True
    wanted = stormlens.typicality(table, predicted, workers=1)
    assert wanted.loc[["never", "always"], ["cramers_v", "p_value"]].values.tolist() == [[0, 1]] * 2
    for kind in (int, float, "boolean", pd.SparseDtype(np.int8, 0)):
        assert stormlens.typicality(table.astype(kind), list(predicted), workers=3).equals(wanted)
    named = table.rename(str)
    assert stormlens.typicality(named, pd.Series(predicted, named.index)[::-1]).equals(wanted)
    assert stormlens.typicality(sparse.csr_array(table), xarray.DataArray(predicted)).equals(
        wanted.set_axis(range(22))
    )
    with pytest.raises(UsageError, match="different row labels"):
        stormlens.typicality(table[::-1], pd.Series(predicted))


@pytest.mark.parametrize(
    ("table", "predicted", "settings", "message"),
    [
        ({"a": [1, np.nan]}, "xy", {}, "'a' has missing"),
        ({"image": ["p", "q"]}, "xy", {}, "'image' holds"),
        ({"a": [1, 0]}, "xx", {}, "only 'x'"),
        ({"a": [1, 0]}, "xyz", {}, "each of the 2 rows"),
        ({"a": [1, 0]}, ["x", None], {}, "no value in row 1"),
        ({"a": [1, 0]}, "xy", {"method": "paper", "blocks": [1, 2]}, "as independent"),
        ({"a": [0.5, 0, 1]}, "xyz", {"method": "paper"}, "takes two classes"),
        ({"a": [1, 0]}, "xy", {"alpha": 1e-4}, "10000 permutations"),
        ({"a": [1, 0] * 20}, np.arange(40) / 40, {}, "scores such as"),
        ({}, "", {}, "empty"),
    ],
)
def test_mistakes_are_named(table, predicted, settings, message):
    with pytest.raises(UsageError, match=message):
        stormlens.typicality(pd.DataFrame(table), list(predicted), **settings)


@given(SEEDS, st.sampled_from([0.05, 0.1, 0.4]))
def test_rules_are_mlxtends(seed, support):
    table, predicted = tables.mixture(97, 9, 3, seed)
    found = stormlens.association_rules(table, predicted, support=support, confidence=0.3001)
    wanted = tables.mlxtend_rules(table, predicted, support, 0.3001)
    assert tables.as_mlxtend(found) == {key: pytest.approx(own) for key, own in wanted.items()}
    assert found["lift"].is_monotonic_decreasing


def test_too_many_rules_are_refused():
    table, predicted = np.ones((10, 60), bool), [0, 1] * 5
    with pytest.raises(UsageError, match=r"More than 1,000 .* Raise max_rules"):
        stormlens.association_rules(table, predicted, max_rules=1000)
    assert len(stormlens.association_rules(table, predicted, rule_length=2)) == 2 * (60 + 1770)
