"""A database or a data frame writes a word such as `NULL` for no value. An id or a release may be that word too."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.records import Records, plain_name
from behaviour_assets.readers.spreadsheet import is_figure

_SIGNS = frozenset({"\\N", "#N/A", "<NA>"})
_WORDS = frozenset({"NULL", "null", "NaN", "nan", "None"})
_LONGEST = max(map(len, _SIGNS | _WORDS))


class Blanks:
    """One CSV file's way of writing no value, learnt where a word can mean nothing else."""

    def __init__(self, required: Collection[str]) -> None:
        self._never_blank = {*required, "release"}
        self._shown: set[str] = set()
        self._has_empty_cells = False

    def emptied(self, rows: Records) -> Records:
        found = {name: _words_in(rows[name]) for name in rows.names}
        self._has_empty_cells |= not all(rows[name].present.all() for name in rows.names)
        for name, words in found.items():
            if is_figure(name):
                self._shown |= words
            elif words and plain_name(name).startswith("parent"):  # a root's, unless a span has that id
                self._shown |= words - _words_in(rows.column("span_id"))
        blank = {name: words & self._blank_in(plain_name(name)) for name, words in found.items()}
        return rows.with_columns({name: rows[name].without(*words) for name, words in blank.items() if words})

    def _blank_in(self, name: str) -> frozenset[str]:
        is_id = name.startswith("parent") or (name.endswith("id") and self._has_empty_cells)
        if is_id or name in self._never_blank:
            return _SIGNS | self._shown
        return _SIGNS | _WORDS


def _words_in(cells: Coded) -> frozenset[str]:
    if not cells.is_text:
        return frozenset()
    values: pa.Array = cells.values
    short = values.take(np.flatnonzero(pc.binary_length(values).to_numpy() <= _LONGEST))
    return (_SIGNS | _WORDS).intersection(short.unique().to_pylist())
