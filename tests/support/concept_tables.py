"""SECA's steps as pandas, SciPy and mlxtend do them, and synthetic tables to try them on."""

import numpy as np
import pandas as pd
from mlxtend import frequent_patterns
from scipy import stats


def chi_square_loop(table, predicted):
    found = {}
    for name in table:
        counts = pd.crosstab(predicted, table[name])
        test = stats.chi2_contingency(counts)
        found[name] = test.pvalue, np.sqrt(test.statistic / len(table) / (min(counts.shape) - 1))
    return pd.DataFrame(found, ["p_value", "cramers_v"]).T


def with_classes(table, predicted):
    classes = pd.get_dummies(pd.Series(np.asarray(predicted), table.index))
    return pd.concat([table.astype(bool), classes], axis=1)


def mlxtend_rules(table, predicted, support=0.1, confidence=0.3):
    """Support, confidence and lift, by the concepts and the class."""
    itemsets = frequent_patterns.apriori(with_classes(table, predicted), support, use_colnames=True)
    classes = set(predicted)
    if itemsets.empty:
        return {}
    rules = frequent_patterns.association_rules(itemsets, len(table), min_threshold=confidence)
    return {
        (frozenset(rule.antecedents), *rule.consequents): (rule.support, rule.confidence, rule.lift)
        for rule in rules.itertuples()
        if len(rule.consequents) == 1 and rule.consequents <= classes
    }


def as_mlxtend(rules):
    keys = zip(map(frozenset, rules["concepts"]), rules["class"], strict=True)
    return dict(zip(keys, map(tuple, rules[["support", "confidence", "lift"]].values), strict=True))


def mixture(rows, concepts, classes, seed=0):
    """Each class has its own chance of each concept."""
    random = np.random.default_rng(seed)
    labels, chances = random.integers(0, classes, rows), random.beta(0.5, 2, (classes, concepts))
    present = random.random((rows, concepts), np.float32) < chances[labels].astype(np.float32)
    table = pd.DataFrame(present).add_prefix("c")
    return table, np.array([f"class {n}" for n in range(classes)])[labels]


def by_day(random, sizes, concepts=12):
    """Concepts and a class that last through a day, and have nothing to do with each other."""
    days = np.repeat(np.arange(len(sizes)), sizes)
    lasting = random.normal(size=(len(sizes), concepts + 1)) * np.linspace(0, 2, concepts + 1)
    lasting[:, -1] += np.log(sizes / np.median(sizes))  # busy days have more heavy rain
    levels = lasting[days] + random.normal(size=(len(days), concepts + 1))
    return levels[:, :-1] > 1, levels[:, -1] > 1, days
