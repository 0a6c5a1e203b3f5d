"""Sums counter rows up by release and day, a part at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.times import DAY

Row = dict[str, Any]

INDEX_INPUTS = (
    *("stream", "release", "start", "end", "settles_at", "included", "experiment"),
    *("steps", "unpriced_models", "exit_status", "exit"),
)
_CELL = ["stream", "release", "day_start"]
_MOST_NAMES = 20
_COMBINERS: dict[str, Callable[[list[Any]], Any]] = {
    "sum": sum,
    "min": lambda values: min(values, default=None),
    "max": lambda values: max(values, default=None),
    "distinct": lambda lists: sorted({name for names in lists for name in names})[:_MOST_NAMES],
}
_AGGREGATIONS = {
    **dict.fromkeys(("stored", "spans", "excluded", "experiments", "traces"), "sum"),
    **dict.fromkeys(("first_start", "next_settles_at"), "min"),
    **dict.fromkeys(("last_start", "last_end", "settles_at"), "max"),
    **dict.fromkeys(("unpriced_models", "unknown_exits"), "distinct"),
}


def summarise(rows: pa.Table, now: int) -> list[Row]:
    """Partial rows of `release_index` for `combine`, with the next time at which a trace settles."""
    included = rows["included"]
    sampled = pc.and_not(included, rows["experiment"])
    unpriced = pc.and_(included, pc.greater(pc.list_value_length(rows["unpriced_models"]), 0))
    columns = {
        "stream": rows["stream"],
        "release": pc.fill_null(rows["release"], ""),
        "day_start": pc.multiply(pc.divide(rows["start"], DAY), DAY),
        "stored": pa.repeat(1, len(rows)),
        "spans": rows["steps"],
        "excluded": pc.invert(included),
        "experiments": pc.and_(included, rows["experiment"]),
        "traces": sampled,
        "first_start": pc.if_else(sampled, rows["start"], None),
        "last_start": pc.if_else(sampled, rows["start"], None),
        "last_end": rows["end"],
        "settles_at": rows["settles_at"],
        "next_settles_at": pc.if_else(pc.and_(sampled, pc.greater(rows["settles_at"], now)), rows["settles_at"], None),
        "unpriced_models": pc.if_else(unpriced, pc.binary_join(rows["unpriced_models"], "\0"), None),
        "unknown_exits": pc.if_else(pc.and_(included, rows["exit"].is_null()), rows["exit_status"], None),
    }
    grouped = pa.table(columns).group_by(_CELL, use_threads=False).aggregate(list(_AGGREGATIONS.items()))
    partial: list[Row] = grouped.rename_columns([*_CELL, *_AGGREGATIONS]).to_pylist()
    for row in partial:
        row["unpriced_models"] = [model for joined in row["unpriced_models"] for model in joined.split("\0")]
    return partial


def combine(partial: Iterable[Row]) -> list[Row]:
    by_cell = defaultdict(list)
    for row in partial:
        by_cell[tuple(row[name] for name in _CELL)].append(row)
    return [
        dict(zip(_CELL, cell, strict=True))
        | {
            name: _COMBINERS[how]([row[name] for row in rows if row[name] is not None])
            for name, how in _AGGREGATIONS.items()
        }
        for cell, rows in sorted(by_cell.items())
    ]
