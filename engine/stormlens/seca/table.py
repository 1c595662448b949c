"""The table of concepts: a bit for each cell, and in a numerical table a value."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from stormlens.errors import UsageError
from stormlens.kernels.bits import pack_columns
from stormlens.kernels.jit import Array

AND, NOT = " AND ", "NOT "
CELLS_AT_ONCE = 1 << 22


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
            is_binary = is_binary and (own.dtype == bool or np.array_equal(own == 1, present))
            bits[:, words] = packed(present)
        values = None if is_binary else _numbers(frame) if parts[1:] else own
        return cls(frame.columns.tolist(), len(frame), bits, values)

    def with_named_parts(self) -> Self:
        """A column `a AND b` combines the columns `a` and `b`, if they are there."""
        places, parts = {name: place for place, name in enumerate(self.names)}, {}
        for place, name in enumerate(self.names):
            if isinstance(name, str) and AND in name:
                with suppress(KeyError):
                    parts[place] = [places[part] for part in name.split(AND)]
        return replace(self, parts=parts)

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
