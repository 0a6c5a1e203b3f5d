"""Keeps the store small: expires old data, merges the files of past days, and frees what no reader can still need."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import integers
from behaviour_assets.api.stages.cells import rows_per_cell
from behaviour_assets.api.trace_spans import Places
from behaviour_assets.api.work import Work
from behaviour_assets.model.cells import Cell
from behaviour_assets.model.results import RELEASE_INDEX
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import DAY, HOUR
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.tables import STORED_INPUTS, STORED_SPANS, TRACE_PLACES

_EXPIRED, _TIDIED = "expired before day", "tidied at"
_TIDY_EVERY = HOUR


def first_kept_day(settings: Settings, now: int) -> int:
    """A day goes once all of it is older than `retention_days`."""
    return 0 if settings.retention_days is None else now // DAY - settings.retention_days


def expiry_is_due(snapshot: Snapshot, settings: Settings, now: int) -> bool:
    return snapshot.manifest.marks.get(_EXPIRED, 0) < first_kept_day(settings, now)


def expire(work: Work, tables: Sequence[Table]) -> set[Cell]:
    """Drops the old days of every table, and returns the cells that went."""
    writer, kept = work.writer, first_kept_day(work.settings, work.now)
    old_days = range(kept)
    if writer.files(STORED_SPANS, old_days):
        _expire_traces(work, kept)
    for table in tables:
        if table.day_of:
            writer.swap(table, writer.files(table, old_days), [])
    if expiry_is_due(writer, work.settings, work.now):
        for table in STORED_INPUTS.values():
            if not table.day_of:
                writer.delete(table, pc.field("taken_at") < kept * DAY, ["taken_at"])
        writer.manifest.marks[_EXPIRED] = kept
    index = writer.read(RELEASE_INDEX, ["stream", "release", "day_start"], where=pc.field("day_start") < kept * DAY)
    return set(rows_per_cell(index, "day_start"))


def _expire_traces(work: Work, kept: int) -> None:
    """A trace goes whole, or its spans after midnight would later be counted as a short trace."""
    writer = work.writer
    keys = integers(writer.delete(TRACE_PLACES, pc.field("span_day") < kept, ["trace_key", "span_day"])["trace_key"], 0)
    rest = Places.of(writer, keys)
    if len(rest.key):
        theirs = pc.field("trace_key").isin(pa.array(rest.key))
        writer.delete(TRACE_PLACES, theirs, ["trace_key"])
        writer.delete(STORED_SPANS, theirs, ["trace_key"], set(rest.day.tolist()))


def tidy(work: Work, tables: Sequence[Table]) -> None:
    """At most once an hour. Call it with everything published."""
    writer = work.writer
    last = writer.manifest.marks.get(_TIDIED)
    if last is not None and work.now - last < _TIDY_EVERY:
        return
    writer.manifest.marks[_TIDIED] = work.now
    untidy = () if last is None else tables  # a new store has nothing to free
    for table in untidy:
        if table.day_of:
            writer.merge_days(table, range(work.now // DAY - 1))
    writer.publish()
    for table in untidy:
        writer.vacuum(table)
