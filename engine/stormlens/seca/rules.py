"""Association rules that have a class as their consequent."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from stormlens.errors import TooManyRulesError
from stormlens.kernels.jit import Array
from stormlens.seca.classes import Classes, classes_for
from stormlens.seca.table import AND, Table, ones_in, strips
from stormlens.settings import Rules, parse

Itemset = tuple[int, ...]


def association_rules(table: Any, predicted: Any, **settings: Any) -> pd.DataFrame:
    """Rules from the concepts that are not 0, by falling lift. Settings: `settings.Rules`."""
    return mine_rules(Table.of(table), classes_for(table, predicted), parse(Rules, settings))


def mine_rules(table: Table, classes: Classes, settings: Rules) -> pd.DataFrame:
    sizes, found = classes.sizes, list[tuple[Itemset, int, int, int, bool]]()
    totals = [ones_in(table.bits[strip]) for strip in strips(len(table.bits), table.rows // 8)]
    common = np.flatnonzero(np.concatenate(totals) / table.rows >= settings.support)
    for label in np.flatnonzero(sizes / table.rows >= settings.support).tolist():
        members = classes.mask(label)
        counts: dict[Itemset, tuple[int, int]] = {(): (int(sizes[label]), table.rows)}
        for itemset, in_class, in_all in _frequent(table, common, members, settings):
            counts[itemset] = in_class, in_all
            if len(counts) + len(found) > settings.max_rules + 1:
                raise TooManyRulesError(
                    f"More than {settings.max_rules:,} combinations of concepts reach a support of "
                    f"{settings.support:g}. Raise max_rules or support, or lower rule_length."
                )
        found += [
            (itemset, label, both, having, _adds_nothing(itemset, counts))
            for itemset, (both, having) in counts.items()
            if itemset and both / having >= settings.confidence
        ]
    found.sort(key=lambda r: (-r[2] * table.rows / (r[3] * sizes[r[1]]), -r[2], len(r[0])))
    labels, both, having, idle = np.array([rule[1:] for rule in found], np.int64).reshape(-1, 4).T
    concepts = [tuple(table.names[n] for n in rule[0]) for rule in found]
    columns = {
        "rule": [AND.join(map(str, names)) for names in concepts],
        "concepts": concepts,
        "class": classes.names[labels].to_numpy(),
        "support": both / table.rows,
        "confidence": both / having,
        "lift": both * table.rows / (having * sizes[labels]),
        "adds_nothing": idle > 0,
    }
    return pd.DataFrame(columns, copy=False)


def _frequent(
    table: Table, common: Array, members: Array, settings: Rules
) -> Iterator[tuple[Itemset, int, int]]:
    """Eclat (Zaki 2000): each set, with its rows in the class and its rows in all."""
    waiting: list[tuple[Itemset, Array, Array]] = [((), ~np.zeros_like(members), common)]
    while waiting:
        itemset, rows, candidates = waiting.pop()
        longer = table.bits[candidates] & rows
        kept = (both := ones_in(longer & members)) / table.rows >= settings.support
        candidates, longer = candidates[kept], longer[kept]
        counted = zip(
            candidates.tolist(), both[kept].tolist(), ones_in(longer).tolist(), strict=True
        )
        for place, (column, in_class, in_all) in enumerate(counted):
            yield (*itemset, column), in_class, in_all
            if place + 1 < len(candidates) and len(itemset) + 1 != settings.rule_length:
                waiting.append(((*itemset, column), longer[place], candidates[place + 1 :]))


def _adds_nothing(itemset: Itemset, counts: dict[Itemset, tuple[int, int]]) -> bool:
    """Whether the rule is as confident without one of its concepts."""
    both, having = counts[itemset]
    shorter = (counts[itemset[:n] + itemset[n + 1 :]] for n in range(len(itemset)))
    return any(own * having >= both * every for own, every in shorter)
