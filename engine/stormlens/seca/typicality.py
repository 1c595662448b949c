"""Typicality: how strongly each concept goes with the predicted class, and if that is chance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, special

from stormlens.archive.describe import counted
from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.runtime.engine import Engine, start_engine
from stormlens.runtime.progress import log
from stormlens.seca.classes import Classes, classes_for
from stormlens.seca.evidence import exact_evidence
from stormlens.seca.moments import Cells, Moments
from stormlens.seca.permutation import Verdicts, permutation_test
from stormlens.seca.table import Table
from stormlens.settings import Test, parse

FEWEST_BLOCKS = 8
MOST_TESTS = 1 << 25
PREFERRED = 1 + 1e-6  # of two classes, name the one that has more of the concept


def typicality(
    table: Any,
    predicted: Any,
    *,
    method: str = "permutation",
    blocks: Any = None,
    seed: int = 0,
    **settings: Any,
) -> pd.DataFrame:
    """One row for each column of a binary or numerical table. Settings: `settings.Test`.

    `predicted` is each row's class. `blocks` is its day or event, where rows are not independent.
    """
    chosen = parse(Test, {"method": method, "seed": seed, **settings})
    table = table.toarray() if sparse.issparse(table) else table
    concepts, classes = Table.of(table).with_named_parts(), classes_for(table, predicted, blocks)
    warn_of_few(classes.block_count)
    with start_engine(chosen, has_kernels=False) as engine:
        return Typicality.of(engine, concepts, classes, chosen).by_concept()


def warn_of_few(blocks: int | None) -> None:
    if blocks and blocks < FEWEST_BLOCKS:
        log.warning("With only %s, little or nothing can be significant.", counted(blocks, "block"))


@dataclass(frozen=True)
class Typicality:
    table: Table
    classes: Classes
    settings: Test
    moments: Moments
    strengths: Array
    verdicts: Verdicts

    @classmethod
    def of(cls, engine: Engine, table: Table, classes: Classes, settings: Test) -> Self:
        if (tests := len(table.names) * len(classes.names)) > MOST_TESTS:
            raise UsageError(
                f"Concepts by classes would be {tests:,} tests, and the limit is {MOST_TESTS:,}. "
                "Merge rare classes, or take fewer concepts."
            )
        moments = Moments.of(table, classes)
        if settings.method == "paper":
            return cls(table, classes, settings, moments, *_paper_test(moments, classes))
        verdicts = permutation_test(engine, table, classes, moments, settings)
        return cls(table, classes, settings, moments, moments.strengths(), verdicts)

    def by_concept(self) -> pd.DataFrame:
        """In the table's order, each with the class for which its evidence is strongest."""
        evidence, p_values, _ = self.verdicts
        labels = _strongest_class(
            np.where(p_values > p_values.min(axis=0), -1, evidence), self.moments
        )
        columns = np.arange(len(labels))
        found = self._described((labels, columns))
        ranks = np.empty_like(columns)
        ranks[np.lexsort((-self.strengths.round(12), ~found["significant"]))] = columns + 1
        name = "cramers_v" if self.table.values is None else "correlation_ratio"
        index = pd.Index(list(self.table.names), name="concept", tupleize_cols=False)
        return pd.DataFrame({"rank": ranks, name: self.strengths, **found}, index)

    def by_class(self) -> pd.DataFrame:
        """Every significant pair of a class and a concept: large classes and strong ties first."""
        labels, columns = (self.verdicts.p_values <= self.settings.alpha).nonzero()
        strengths = abs(self.moments.correlations()[labels, columns]).round(12)
        order = np.lexsort((-strengths, labels, -self.moments.sizes[labels]))
        names = [self.table.names[n] for n in columns[order]]
        return pd.DataFrame({"concept": names, **self._described((labels[order], columns[order]))})

    def _described(self, cells: Cells) -> dict[str, Any]:
        moments, p_values = self.moments, self.verdicts.p_values[cells]
        significant, (labels, columns) = p_values <= self.settings.alpha, cells
        effects, means = self.verdicts.design_effects[cells], moments.sides(cells)[1]
        low, high = moments.interval(cells, effects, self.classes.block_count)
        correlations = moments.correlations()
        two = len(correlations) == 2  # then the later class is 1, as SciPy would be given it
        numerical = {"point_biserial": correlations[1, columns] if two else correlations[cells]}
        return {
            **({} if self.table.values is None else numerical),
            "p_value": p_values,
            "significant": significant,
            "class": self.classes.names[labels].to_numpy(),
            "direction": np.array(["less", "none", "more"])[
                np.sign(correlations[cells].round(12)).astype(int) + 1
            ],
            "present": moments.counts.sum(axis=0)[columns],
            "in_class": means[0],
            "elsewhere": means[1],
            "difference": means[0] - means[1],
            "difference_low": low,
            "difference_high": high,
            "adds_nothing": self._adds_nothing(cells),
        }

    def _adds_nothing(self, cells: Cells) -> Any:
        """Missing for a column that is no combination of others in the table."""
        flags = pd.array([None] * len(cells[0]), "boolean")
        pairs = [
            (place, part)
            for place, column in enumerate(cells[1].tolist())
            for part in self.table.parts.get(column, ())
        ]
        if pairs:
            places, parts = np.array(pairs).T
            flags[places] = False
            flags[places[~self._beats((cells[0][places], cells[1][places]), parts)]] = True
        return flags

    def _beats(self, cells: Cells, parts: Array) -> Array:
        """Whether a combination tells the class better than one of its parts does alone."""
        counts, side = self.moments.counts, np.sign(self.moments.excess[cells])
        if self.table.values is not None:
            correlations = self.moments.correlations()
            return np.asarray(side * (correlations[cells] - correlations[cells[0], parts]) > 1e-9)
        # Fisher's test among the rows that have the part, shared over the significant combinations.
        rows, size = counts.sum(axis=0)[parts], counts[cells[0], parts]
        both = np.minimum(counts[cells], size)
        having = both + np.minimum(counts.sum(axis=0)[cells[1]] - counts[cells], rows - size)
        evidence = exact_evidence(both, having, size, rows) / self.verdicts.design_effects[cells]
        found = self.verdicts.p_values[:, list(self.table.parts)].min(axis=0) <= self.settings.alpha
        needed = np.log(max(int(found.sum()), 1) / self.settings.alpha)
        return np.asarray((side * (both * rows - having * size) > 0) & (evidence >= needed))


def _strongest_class(evidence: Array, moments: Moments) -> Array:
    if len(evidence) == 2:
        return np.asarray(moments.excess.argmax(axis=0))
    return np.asarray((evidence * np.where(moments.excess > 0, PREFERRED, 1)).argmax(axis=0))


def _paper_test(moments: Moments, classes: Classes) -> tuple[Array, Verdicts]:
    """Chi-square or the point-biserial's t, with no correction for the number of tests."""
    count, rows = len(classes.names), moments.rows
    if classes.blocks is not None:
        raise UsageError("The paper's test takes rows as independent. Leave out method or blocks.")
    if moments.squares is None:
        strengths = moments.strengths(yates=count == 2)
        p_values = special.chdtrc(count - 1, rows * strengths**2)
    elif count == 2:
        strengths = moments.strengths()
        p_values = special.betainc(max(rows - 2, 1e-300) / 2, 0.5, 1 - strengths**2)
    else:
        raise UsageError(
            f"The paper's numerical test takes two classes, and there are {count:,}. Leave out "
            "method: the default takes any number."
        )
    evidence = abs(moments.correlations())
    named = (np.arange(count)[:, None] == _strongest_class(evidence, moments)) | (count == 2)
    return strengths, Verdicts(evidence, np.where(named, p_values, 1), np.ones(evidence.shape))
