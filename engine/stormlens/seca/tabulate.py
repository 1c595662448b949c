"""From what is found in each row to the table of concepts, with their ANDs and NOTs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.seca.logic import Truth, all_of, negated, truth_of
from stormlens.seca.table import AND, NOT, Table, packed, strips, unpacked
from stormlens.settings import Study

MOST_NUMERICAL_CELLS, MOST_BINARY_CELLS = 1 << 29, 1 << 34


class Concept(NamedTuple):
    name: str
    kind: str = "element"
    parts: Sequence[str] = ()


def tabulate(rows: int, concepts: Sequence[Concept], found: pd.DataFrame, settings: Study) -> Table:
    """`found` has a row and a column for each presence, and in a numerical table its value.

    A concept or a combination that no row has gets no column.
    """
    used, columns = np.unique(found["column"].to_numpy(), return_inverse=True)
    at, singles = found["row"].to_numpy(np.int64), [concepts[n] for n in used]
    _require_room(len(singles), settings)
    combined = np.array([c.kind == "element" or settings.ands == "all" for c in singles], bool)
    own = combined[columns] & (settings.ands != "none")
    pairs = _together(at[own], columns[own], (rows, len(singles)), settings)
    every, parts = _with_combinations(singles, np.flatnonzero(combined), pairs, settings)
    _require_room(len(every), settings)
    most = MOST_NUMERICAL_CELLS if "value" in found else MOST_BINARY_CELLS
    if rows * len(every) > most:
        raise UsageError(
            f"{rows:,} rows by {len(every):,} columns are more than the limit of {most:,} cells. "
            "Set ands to none, or merge terms with synonyms."
        )
    bits = np.zeros((len(every), -(-rows // 64)), np.uint64)
    np.bitwise_or.at(bits, (columns, at >> 6), np.uint64(1) << (at & 63).astype(np.uint64))
    everywhere = packed(np.ones(rows, bool))
    for column in range(len(singles), len(every)):
        first, *second = bits[parts[column]]
        bits[column] = first & second[0] if second else ~first & everywhere
    values = None
    if "value" in found:
        values = np.zeros((len(every), rows))
        values[columns, at] = found["value"]
        _combine_values(values, bits, parts, len(singles))
    several = {column: own for column, own in parts.items() if len(own) > 1}
    return Table([c.name for c in every], rows, bits, values, several, [c.kind for c in every])


def _together(
    rows: Array, columns: Array, shape: tuple[int, int], settings: Study
) -> list[tuple[int, int]]:
    """The pairs of columns that share a row. Too many are refused before all are counted."""
    most = int(np.bincount(rows).max(initial=0))
    _require_room(most * (most - 1) // 2, settings)
    table = sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)
    turned, pairs = table.T.tocsr(), list[tuple[int, int]]()
    for strip in strips(shape[1], 16 * shape[1]):
        firsts, seconds = (turned[strip] @ table).nonzero()
        later = seconds > firsts + strip.start
        _require_room(shape[1] + len(pairs) + int(later.sum()), settings)
        pairs += zip((firsts[later] + strip.start).tolist(), seconds[later].tolist(), strict=True)
    return sorted(pairs)


def _with_combinations(
    singles: list[Concept], combined: Array, pairs: list[tuple[int, int]], settings: Study
) -> tuple[list[Concept], dict[int, list[int]]]:
    """All columns, and the parts of each by their places. A NOT has one part."""
    terms = [(singles[a].name, singles[b].name) for a, b in pairs]
    every = list(singles)
    if settings.negations:
        every += [Concept(NOT + singles[n].name, "not", [singles[n].name]) for n in combined]
        terms += [(a, NOT + b) for pair in terms for a, b in (pair, pair[::-1])]
    every += [Concept(AND.join(names), "and", names) for names in terms]
    places = {concept.name: place for place, concept in enumerate(every)}
    if len(places) < len(every):
        twice = next(own.name for place, own in enumerate(every) if places[own.name] != place)
        raise UsageError(f"{twice} would name two columns. Rename a term with a synonym.")
    parts = {n: [places[p] for p in own.parts if p in places] for n, own in enumerate(every)}
    return every, parts


def _combine_values(values: Array, bits: Array, parts: Mapping[int, list[int]], first: int) -> None:
    rows, nots = values.shape[1], dict[int, Truth]()
    for column in range(first, len(values)):
        own = [nots.get(n) or truth_of(unpacked(bits[n], rows), values[n]) for n in parts[column]]
        if len(own) == 1:
            nots[column] = negated(own[0])
        values[column] = (nots.get(column) or all_of(own)).values()


def _require_room(columns: int, settings: Study) -> None:
    if columns > settings.max_columns:
        raise UsageError(
            f"The table would have {columns:,} columns or more, and the limit is "
            f"{settings.max_columns:,}. Raise max_columns, set ands to none, or merge terms with "
            "synonyms."
        )
