"""Times as programs write them: ISO 8601, or a count since 1970. A time with no zone is UTC."""

import re
from datetime import datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.tables import TIME
from behaviour_assets.model.times import END_OF_TIME, SECOND, to_nanoseconds
from behaviour_assets.readers.values import WRONG_TYPE, Values, as_list, texts, where

_COUNT = re.compile(r"\d{1,20}(\.\d{1,12})?([eE]\+?\d{1,2})?", re.ASCII)
_BELOW_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")
_EARLIEST_COUNT = 10**8  # as seconds, 1973. Below it a number is not a time, and from it on its size tells its unit.


def nanoseconds(values: Values) -> pa.Array:
    """For fields whose unit is fixed. Zero is OTLP's word for no time."""
    try:
        column = pa.array(values).cast(TIME)
    except WRONG_TYPE:
        column = pa.array([_time(value, in_nanoseconds=True) for value in as_list(values)], TIME)
    return _in_range(column)


def times(values: Values) -> pa.Array:
    """For fields that hold text, or seconds, milliseconds, microseconds or nanoseconds since 1970."""
    first = next(filter(None, as_list(values.drop_null()[:1]) if isinstance(values, pa.Array) else values), None)
    try:
        if isinstance(first, str) and not first.isdigit():
            zoned = first.endswith("Z") or first[-6:-5] in ("+", "-") or first[-3:-2] == "+"
            return _in_range(texts(values).cast(pa.timestamp("ns", "UTC" if zoned else None)).cast(TIME))
        column = pa.array(values).cast(TIME)
        if (pc.min(column).as_py() or 0) >= _EARLIEST_COUNT * SECOND:
            return _in_range(column)
    except WRONG_TYPE:
        pass
    return pa.array([_time(value) for value in as_list(values)], TIME)


def _in_range(column: pa.Array) -> pa.Array:
    return where(pc.and_(pc.greater(column, 0), pc.less(column, END_OF_TIME)), column)


def _time(value: Any, *, in_nanoseconds: bool = False) -> int | None:
    if not isinstance(value, str | int | float | datetime):
        return None
    spelled = str(value).strip().strip('"')
    if _COUNT.fullmatch(spelled):
        count = int(spelled) if spelled.isdigit() else Decimal(spelled)
        while not in_nanoseconds and _EARLIEST_COUNT <= count < _EARLIEST_COUNT * SECOND:
            count *= 1000
        time = int(count) if in_nanoseconds or count >= _EARLIEST_COUNT else 0
    else:
        try:
            time = to_nanoseconds(datetime.fromisoformat(spelled.upper().removesuffix(" UTC")))
        except (ValueError, OverflowError):
            return None
        if rest := _BELOW_MICROSECONDS.search(spelled):
            time += int(rest[1].ljust(3, "0"))
    return time if 1000 * (not in_nanoseconds) < time < END_OF_TIME else None
