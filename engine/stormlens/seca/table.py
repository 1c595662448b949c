"""The table of concepts, and the class and block of each of its rows."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stormlens.errors import UsageError
from stormlens.kernels.bits import pack_columns
from stormlens.kernels.jit import Array

AND, NOT = " AND ", "NOT "
CELLS_AT_ONCE = 1 << 22
MOST_CLASSES, MANY = 10_000, 32


def packed(present: Array) -> Array:
    """Along the last axis, 64 rows to a word."""
    if present.strides[-1] != 1 and present.ndim == 2:  # where packbits is ten times as slow
        return pack_columns(np.ascontiguousarray(present.T).view(np.uint8))
    octets = np.packbits(present, axis=-1, bitorder="little")
    words = np.zeros((*octets.shape[:-1], -(-octets.shape[-1] // 8)), np.uint64)
    words.view(np.uint8)[..., : octets.shape[-1]] = octets
    return words


def unpacked(bits: Array, rows: int) -> Array:
    octets = np.ascontiguousarray(bits).view(np.uint8)
    return np.unpackbits(octets, axis=-1, count=rows, bitorder="little").view(bool)


def ones_in(bits: Array) -> Array:
    return np.asarray(np.bitwise_count(bits).sum(axis=-1, dtype=np.uint32), np.int64)


def strips(columns: int, cells_each: int) -> Iterator[slice]:
    """So that no copy of a large table is ever whole."""
    step = max(CELLS_AT_ONCE // max(cells_each, 1), 1)
    return (slice(start, start + step) for start in range(0, columns, step))


@dataclass(frozen=True)
class Table:
    names: Sequence[Hashable]
    rows: int
    bits: Array
    """Over (column, word): where the concept is present."""
    values: Array | None = None
    """Over (column, row), in a numerical table."""
    parts: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The columns that a column combines."""
    kinds: Sequence[str] = ()

    @classmethod
    def of(cls, table: Any) -> Self:
        """From a DataFrame or an array. It is binary if all of it is 0 or 1."""
        frame = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, copy=False)
        if not frame.size:
            raise UsageError("The table is empty. It needs a row an image, and a column a concept.")
        bits, is_binary = np.empty((frame.shape[1], -(-len(frame) // 64)), np.uint64), True
        for words in (parts := list(strips(bits.shape[1], 16 * len(bits)))):
            own = _numbers(frame.iloc[64 * words.start : 64 * words.stop] if parts[1:] else frame)
            present = own.astype(bool, copy=False)
            is_binary = is_binary and (own.dtype == bool or np.array_equal(own, present))
            bits[:, words] = packed(present)
        names, values = frame.columns.tolist(), None
        if not is_binary:
            values = _numbers(frame) if parts[1:] else own
        return cls(names, len(frame), bits, values, _parts_by_name(names))

    def binary(self) -> Self:
        return replace(self, values=None)

    def singles(self) -> Self:
        """The binary table without its ANDs and NOTs."""
        kept = [n for n, kind in enumerate(self.kinds) if kind not in ("and", "not")]
        return type(self)([self.names[n] for n in kept], self.rows, self.bits[kept])


def _numbers(frame: pd.DataFrame) -> Array:
    """Over (column, row)."""
    values = frame.to_numpy().T
    if values.dtype.kind not in "biuf":
        for name, kind in frame.dtypes.items():
            if not pd.api.types.is_numeric_dtype(kind):
                raise UsageError(f"The column {name!r} holds {kind}, not numbers. Leave it out.")
        values = frame.to_numpy(float, na_value=np.nan).T
    if values.dtype.kind == "f" and not (whole := np.isfinite(values).all(axis=1)).all():
        raise UsageError(
            f"The column {frame.columns[int(whole.argmin())]!r} has missing or infinite values. "
            "Fill in 0 where the concept is absent, and drop the rows where that is not known."
        )
    return values


def _parts_by_name(names: Sequence[Hashable]) -> dict[int, list[int]]:
    places = {name: place for place, name in enumerate(names)}
    split = ((n, name.split(AND)) for n, name in enumerate(names) if isinstance(name, str))
    return {
        place: [places[part] for part in parts]
        for place, parts in split
        if len(parts) > 1 and all(part in places for part in parts)
    }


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

    @property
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


def for_rows(table: Any, given: Any, what: str) -> Any:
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
    are_same = all(own.is_unique for own in indexes) and table.index.isin(given.index).all()
    # Labels that only count the rows may be an order to keep, or may mean nothing.
    if are_same == any(own.equals(pd.RangeIndex(len(own))) for own in indexes):
        raise UsageError(
            f"The table and {what} have different row labels. Align them with .loc, or give "
            f"{what}.to_numpy() to match by position."
        )
    return given.loc[table.index] if are_same else given


def classes_for(table: Any, predicted: Any, blocks: Any = None) -> Classes:
    rows = for_rows(table, predicted, "predicted")
    return Classes.of(rows, None if blocks is None else for_rows(table, blocks, "blocks"))
