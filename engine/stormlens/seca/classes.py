"""The class and the block of each row of a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from stormlens.errors import UsageError
from stormlens.kernels.jit import Array
from stormlens.seca.table import packed

MOST_CLASSES, MANY = 10_000, 32


@dataclass(frozen=True)
class Classes:
    names: pd.Index
    labels: Array
    blocks: Array | None = None
    """Numbered from 0, in the order in which they come."""

    @classmethod
    def of(cls, predicted: Any, blocks: Any = None) -> Self:
        labels, names = _numbered(predicted, "predicted", True)
        if not 2 <= len(names) <= MOST_CLASSES:
            found = f"only {names[0]!r}" if len(names) == 1 else f"{len(names):,} classes"
            raise UsageError(f"The predictions hold {found}. It takes 2 to {MOST_CLASSES:,}.")
        if (
            len(names) > MANY
            and pd.to_numeric(names.to_series(), errors="coerce").mod(1).gt(0).mean() > 0.5
        ):
            raise UsageError(f"The predictions hold scores such as {names[1]}. Give the classes.")
        numbers = None if blocks is None else _numbered(blocks, "blocks", False)[0]
        return cls(names, labels.astype(np.uint8 if len(names) <= 256 else np.int32), numbers)

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.labels)

    @property
    def block_count(self) -> int | None:
        return None if self.blocks is None else int(self.blocks.max()) + 1

    def mask(self, label: int) -> Array:
        return packed(self.labels == label)


def _numbered(given: Any, what: str, sort: bool) -> tuple[Array, pd.Index]:
    numbers, names = pd.factorize(given, sort=sort)
    if (numbers < 0).any():
        raise UsageError(f"{what} has no value in row {numbers.argmin():,}. Drop such rows.")
    return numbers, pd.Index(np.asarray(names))


def _for_rows(table: Any, given: Any, what: str) -> Any:
    """By label where the table and a Series have their own, and else by position."""
    if isinstance(given, pd.DataFrame) and given.shape[1] == 1:
        given = given.iloc[:, 0]
    if isinstance(given, str | Mapping) or np.ndim(given) != 1 or len(given) != len(table):
        raise UsageError(f"{what} must have one value for each of the {len(table):,} rows.")
    if not isinstance(given, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return np.asarray(given) if hasattr(given, "dtype") else pd.Series(given)
    if (
        not isinstance(table, pd.DataFrame)
        or not isinstance(given, pd.Series)
        or table.index.equals(given.index)
    ):
        return given
    indexes = table.index, given.index
    are_same = (
        all(own.is_unique for own in indexes)
        and table.index.difference(given.index, sort=False).empty
    )
    # Labels that only count the rows may be an order to keep, or may mean nothing.
    if are_same == any(own.equals(pd.RangeIndex(len(own))) for own in indexes):
        raise UsageError(
            f"The table and {what} have different row labels. Align them with .loc, or give "
            f"{what}.to_numpy() to match by position."
        )
    return given.loc[table.index] if are_same else given


def classes_for(table: Any, predicted: Any, blocks: Any = None) -> Classes:
    rows = _for_rows(table, predicted, "predicted")
    return Classes.of(rows, None if blocks is None else _for_rows(table, blocks, "blocks"))
