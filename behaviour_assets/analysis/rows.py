"""Rows that many cuts are applied to. Each term is worked out once, and on a text column's distinct values."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, Numbers, encode, numbers, pick
from behaviour_assets.model.cells import NO_RELEASE, Release
from behaviour_assets.model.cut import Cut, Term

METADATA = "metadata."
"""Each key that is read has a column of its own, named as in a cut."""


class Rows:
    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self._masks: dict[Term | Release, Flags] = {}
        self._codes: dict[str, tuple[Integers, pa.Array]] = {}
        self._numbers: dict[str, Numbers] = {}

    def select(self, cut: Cut, release: Release | None = None) -> Flags:
        keep = np.ones(len(self.table), bool)
        parts: list[Term | Release] = [*cut.terms, release] if release else [*cut.terms]
        for part in parts:
            if part not in self._masks:
                self._masks[part] = self._of_release(part) if isinstance(part, Release) else self._matching(part)
            keep &= self._masks[part]
        return keep

    def of(self, release: Release) -> pa.Table:
        return self.table.filter(self.select(Cut(), release)) if len(self.table) else self.table

    def count(self, mask: Flags) -> int:
        return int(np.count_nonzero(mask))

    def codes(self, column: str) -> tuple[Integers, pa.Array]:
        if column not in self._codes:
            self._codes[column] = encode(self.table[column])
        return self._codes[column]

    def numbers(self, column: str) -> Numbers:
        if column not in self._numbers:
            self._numbers[column] = numbers(self.table[column])
        return self._numbers[column]

    def distinct(self, column: str, mask: Flags) -> pa.Array:
        codes, values = self.codes(column)
        seen = np.zeros(len(values) + 1, bool)
        seen[codes[mask]] = True
        return values.filter(seen[:NONE])

    def _matching(self, term: Term) -> Flags:
        if term.field:
            column, name, term = METADATA + term.field, "name", replace(term, key="name", field=None)
        else:
            column = name = Cut((term,)).columns(self.table.column_names)[0]
        if not pa.types.is_string(self.table[column].type):
            return term.mask(self.table.select([column]).to_pandas(types_mapper=pd.ArrowDtype))
        codes, values = self.codes(column)
        with_null = pa.concat_arrays([values, pa.nulls(1, values.type)])
        return term.mask(pd.DataFrame({name: with_null.to_pandas()}))[codes]

    def _of_release(self, release: Release) -> Flags:
        def among(column: str, wanted: str, *, or_empty: bool) -> Flags:
            codes, values = self.codes(column)
            return np.array([*(value == wanted for value in values.to_pylist()), or_empty])[codes]

        in_stream = among("stream", release.stream, or_empty=not release.stream)
        return in_stream & among("release", release.name, or_empty=release.name == NO_RELEASE)


class LinkedRows(Rows):
    """Rows that each match a cut if one of their traces does. `owner` gives the row of each row of `traces`."""

    def __init__(self, table: pa.Table, traces: Rows, owner: Integers) -> None:
        super().__init__(table)
        self._traces, self._owner = traces, owner

    def select(self, cut: Cut, release: Release | None = None) -> Flags:
        return any_of(self._owner[self._traces.select(cut, release)], len(self.table))


def any_of(groups: Integers, count: int) -> Flags:
    """True for each of `count` groups that is named. `NONE` names none."""
    named = np.zeros(count + 1, bool)
    named[groups] = True
    return named[:NONE]


def columns_read(cuts: Iterable[Cut], available: Collection[str]) -> set[str]:
    """The columns that some cuts read, with one for each key of the metadata."""
    cut = Cut(tuple(term for cut in cuts for term in cut.terms))
    return {*cut.without("metadata").columns(available), *(METADATA + term.field for term in cut.terms if term.field)}


def stored_columns(columns: Iterable[str]) -> list[str]:
    return sorted({"metadata" if name.startswith(METADATA) else name for name in columns})


def spread_metadata(table: pa.Table, columns: Iterable[str]) -> pa.Table:
    """In place of the metadata's JSON, a column for each of its keys among `columns`."""
    if not (wanted := sorted(name for name in columns if name.startswith(METADATA))):
        return table
    codes, texts = encode(table["metadata"])
    documents = msgspec.json.decode(f"[{','.join(texts.to_pylist())}]")
    for name in wanted:
        key = name.removeprefix(METADATA)
        values = pa.array([document.get(key) or None for document in documents], pa.string())
        table = table.append_column(name, pick(values, codes))
    return table.drop_columns("metadata")
