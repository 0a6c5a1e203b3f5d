"""Keeps the store small: expires old data, merges the files of past days, and frees what no reader can still need."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import among, integers
from behaviour_assets.api.packing import packed
from behaviour_assets.api.stages.cells import rows_per_cell
from behaviour_assets.api.trace_spans import TRACES_PER_ROUND, Places
from behaviour_assets.api.work import Work
from behaviour_assets.model.cells import Cell
from behaviour_assets.model.results import COUNTER_TABLE, RELEASE_INDEX, SETTLED_TRACES
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import DAY, HOUR
from behaviour_assets.store.snapshot import Snapshot, matching
from behaviour_assets.store.tables import STORED_INPUTS, STORED_SPANS, TRACE_PLACES

_EXPIRED, _TIDIED = "expired before day", "tidied at"
_TIDY_EVERY = HOUR
_DAYS_REMEMBERED = 7
"""For this long, a late span of an expired trace is known for what it is."""


def first_kept_day(settings: Settings, now: int) -> int:
    """A day goes once all of it is older than `retention_days`."""
    return 0 if settings.retention_days is None else now // DAY - settings.retention_days


def expiry_is_due(snapshot: Snapshot, settings: Settings, now: int) -> bool:
    return snapshot.manifest.marks.get(_EXPIRED, 0) < first_kept_day(settings, now)


def expire(work: Work, tables: Sequence[Table]) -> set[Cell]:
    """Drops the old days of every table, and returns the cells that changed."""
    writer, kept = work.writer, first_kept_day(work.settings, work.now)
    is_new_day = expiry_is_due(writer, work.settings, work.now)
    changed = _expire_rest_of_traces(work, kept, is_new_day=is_new_day)
    for table in tables:
        if table.day_of:
            writer.swap(table, writer.files(table, range(kept)), [])
    if is_new_day:
        writer.delete(TRACE_PLACES, pc.field("span_day") < kept - _DAYS_REMEMBERED, ["span_day"])
        for table in STORED_INPUTS.values():
            if not table.day_of:
                writer.delete(table, pc.field("taken_at") < kept * DAY, ["taken_at"])
        writer.manifest.marks[_EXPIRED] = kept
    index = writer.read(RELEASE_INDEX, ["stream", "release", "day_start"], where=pc.field("day_start") < kept * DAY)
    return changed | set(rows_per_cell(index, "day_start"))


def _expire_rest_of_traces(work: Work, kept: int, *, is_new_day: bool) -> set[Cell]:
    """A trace goes whole, or its spans after midnight would be counted as a short trace."""
    writer, assembled = work.writer, work.writer.manifest.assembled_batch
    suspect = (pc.field("batch") > assembled) | (pc.field("span_day") < (kept if is_new_day else 0))
    files = [file for file in writer.files(TRACE_PLACES) if is_new_day or file.bounds["batch"][1] > assembled]
    changed: set[Cell] = set()
    for some in packed(files, lambda file: file.rows, TRACES_PER_ROUND):
        places = Places.of(writer, integers(matching(writer.folder.read(TRACE_PLACES, some), suspect)["trace_key"], 0))
        rest = places.at(among(places.key, places.key[places.day < kept]) & (places.day >= kept))
        theirs, days = pc.field("trace_key").isin(pa.array(rest.key)), set(rest.day.tolist())
        writer.delete(STORED_SPANS, theirs, ["trace_key"], days)
        for table in (SETTLED_TRACES, COUNTER_TABLE):
            changed.update(
                rows_per_cell(writer.delete(table, theirs, ["trace_key", "stream", "release", "start"], days), "start")
            )
    return changed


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
