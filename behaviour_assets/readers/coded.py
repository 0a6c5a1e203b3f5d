"""A column as its distinct values and a code for each row, so that Python works once per value and not per row."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, pick
from behaviour_assets.readers.values import Values, as_list


class Coded(NamedTuple):
    codes: Integers
    """For each row, its place in `values`, or `NONE`."""
    values: Values

    @classmethod
    def empty(cls, rows: int) -> "Coded":
        return cls(np.full(rows, NONE), [])

    @classmethod
    def of_sparse(cls, values: dict[int, Any], rows: int) -> "Coded":
        codes = np.full(rows, NONE)
        codes[np.fromiter(values, np.int64, len(values))] = np.arange(len(values))
        return cls(codes, list(values.values()))

    def get(self, row: int) -> Any:
        """Only where `values` is a list."""
        return None if (code := self.codes[row]) == NONE else self.values[code]

    def items(self) -> Iterator[tuple[int, Any]]:
        rows, values = np.flatnonzero(self.codes != NONE), as_list(self.values)
        return zip(rows.tolist(), map(values.__getitem__, self.codes[rows].tolist()), strict=True)

    def only(self, rows: Flags) -> "Coded":
        return Coded(np.where(rows, self.codes, NONE), self.values)

    def map(self, convert: Callable[[Any], Any]) -> "Coded":
        """Values that no row has are passed over."""
        values, converted = as_list(self.values), [None] * len(self.values)
        for code in np.flatnonzero(np.bincount(self.codes + 1)[1:]).tolist():
            converted[code] = convert(values[code])
        return Coded(self.codes, converted)

    def array(self, type_: pa.DataType) -> pa.Array:
        return pick(pa.array(self.values, type_), self.codes) if len(self.values) else pa.nulls(len(self.codes), type_)


def each_combination(convert: Callable[..., Any], rows: Flags, *columns: Coded) -> Coded:
    """`convert` of the columns' values in the given rows, called once for each combination that occurs."""
    chosen = np.flatnonzero(rows)
    combination, first = np.zeros(len(chosen), np.int64), chosen[:1] * 0
    for column in columns:
        if len(column.values):
            widened = combination * (len(column.values) + 1) + column.codes[chosen]
            _, first, combination = np.unique(widened, return_index=True, return_inverse=True)
    codes = np.full(len(rows), NONE)
    codes[chosen] = combination
    arguments = (map([*as_list(c.values), None].__getitem__, c.codes[chosen[first]].tolist()) for c in columns)
    return Coded(codes, list(map(convert, *arguments)))
