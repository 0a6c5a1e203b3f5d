"""The last step of every reader: rows that lack what their table requires are refused, and the rest are kept."""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.tables import Table
from behaviour_assets.readers.records import Place, Refusal
from behaviour_assets.readers.values import rows_of


class Rows(NamedTuple):
    table: str
    rows: pa.Table


def checked(
    table: Table,
    columns: Mapping[str, pa.Array],
    places: Sequence[Place],
    faults: Mapping[str, pa.Array] | None = None,
) -> Iterator[Rows | Refusal]:
    """`faults` marks, by cause, further rows to refuse."""
    missing = {
        _missing(column.name): columns[column.name].is_null()
        for column in table.columns
        if column.required and columns[column.name].null_count
    }
    found = {cause: mask.fill_null(False) for cause, mask in (missing | dict(faults or {})).items() if mask.true_count}
    rows = table.arrow(columns)
    if found:
        causes = {row: cause for cause, mask in reversed(found.items()) for row in rows_of(mask)}
        yield from (Refusal(places[row], causes[row]) for row in sorted(causes))
        rows = rows.filter(pc.invert(reduce(pc.or_, found.values())))
    if rows.num_rows:
        yield Rows(table.name, rows)


def _missing(name: str) -> str:
    if name in ("start", "time"):
        return f"{name} is missing, or is not a time between 1970 and 2200"
    if name in ("ok", "selected"):
        return f"{name} is missing, or is not true or false"
    return "the score names no trace, thread or test run" if name == "target" else f"{name} is missing"
