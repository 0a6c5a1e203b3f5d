"""The traces under a cut, newest first, read a day at a time. Unsettled ones are listed too."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.api.frames import with_times
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.times import DAY, END_OF_TIME
from behaviour_assets.store.snapshot import matching

LIST_COLUMNS = (
    *("trace_id", "start", "release", "stream", "agent", "environment", "thread_id", "experiment"),
    *("steps", "model_calls", "tool_calls", "tool_errors", "has_error", "has_loop", "exit", "cost", "duration"),
)
_AVERAGED = ("has_error", "has_loop", "cost", "duration")
_NEWEST_FIRST = [("start", "descending"), ("trace_id", "descending")]


@dataclass(frozen=True)
class TraceTotals:
    per_day: dict[int, int]
    """How many traces start on each day, the newest day first."""
    means: dict[str, float | None]
    """By counter. None where most traces have no value."""

    @property
    def traces(self) -> int:
        return sum(self.per_day.values())


@dataclass(frozen=True)
class TraceList:
    reader: Reader
    cut: Cut
    stream: str | None = None
    since: int = 0
    until: int = END_OF_TIME

    def totals(self) -> TraceTotals:
        per_day, known = {}, Counter[str]()
        sums = dict.fromkeys(_AVERAGED, 0.0)
        for day in self._days():
            per_day[day] = len(rows := self._read(day, _AVERAGED))
            for name in _AVERAGED:
                sums[name] += pc.sum(rows[name], min_count=0).as_py()
                known[name] += len(rows) - rows[name].null_count
        enough = max(sum(per_day.values()) / 2, 1)
        return TraceTotals(
            per_day, {name: sums[name] / known[name] if known[name] >= enough else None for name in sums}
        )

    def rows(self, totals: TraceTotals, skip: int, most: int) -> pd.DataFrame:
        """Part of the list. Only the days that hold that part are read."""
        parts = [COUNTER_TABLE.schema.empty_table().select(LIST_COLUMNS)]
        for day, traces in totals.per_day.items():
            if most and skip < traces:
                rows = self._read(day, LIST_COLUMNS)
                parts.append(rows.take(_newest_first(rows)[skip : skip + most]))
                most -= len(parts[-1])
            skip = max(0, skip - traces)
        return _frame(pa.concat_tables(parts))

    def by_day(self) -> Iterator[pd.DataFrame]:
        """The whole list. The first part is empty, so that there always is one."""
        yield _frame(COUNTER_TABLE.schema.empty_table().select(LIST_COLUMNS))
        for day in self._days():
            rows = self._read(day, LIST_COLUMNS)
            yield _frame(rows.take(_newest_first(rows)))

    def _days(self) -> list[int]:
        index = self.cut.only("release").apply(self.reader.index)
        index = index[(index["day_start"] > self.since - DAY) & (index["day_start"] < self.until)]
        return sorted(set((index["day_start"] // DAY).tolist()), reverse=True)

    def _read(self, day: int, columns: Sequence[str]) -> pa.Table:
        wanted = pc.field("included") & (pc.field("start") >= self.since) & (pc.field("start") < self.until)
        cut_columns, filters = self.cut.columns(COUNTER_TABLE.schema.names), ["included", "start"]
        if self.stream is not None:
            wanted &= pc.field("stream") == self.stream
            filters.append("stream")
        snapshot = self.reader.snapshot
        rows = matching(snapshot.read(COUNTER_TABLE, [*{*columns, *cut_columns, *filters}], {day}), wanted)
        if self.cut:
            rows = rows.filter(self.cut.mask(COUNTER_TABLE.frame(rows.select(cut_columns))))
        return rows.select(columns)


def _newest_first(rows: pa.Table) -> pa.Array:
    return pc.sort_indices(rows.select(["start", "trace_id"]).combine_chunks(), _NEWEST_FIRST)


def _frame(rows: pa.Table) -> pd.DataFrame:
    return with_times(COUNTER_TABLE.frame(rows), "start")
