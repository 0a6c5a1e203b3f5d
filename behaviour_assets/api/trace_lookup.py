"""Loads rows for controls and the audit: traces by time, and any rows by the ids that other rows name."""

from collections.abc import Collection, Container, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import Values, among, flags, integers
from behaviour_assets.analysis.rows import spread_metadata, stored_columns
from behaviour_assets.analysis.traces import trace_keys
from behaviour_assets.api.packing import packed
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.tables import Table
from behaviour_assets.model.times import DAY
from behaviour_assets.store.parquet import DataFile
from behaviour_assets.store.snapshot import Snapshot, mask_of, matching
from behaviour_assets.store.tables import STORED_SPANS

TRACE_FIELDS = COUNTER_TABLE.schema.names

_ROWS_AT_ONCE = 500_000
_DAYS_SEARCHED_FOR_A_SPAN = 30


def traces_between(
    snapshot: Snapshot, columns: Collection[str], since: int, until: int, where: pc.Expression | None = None
) -> pa.Table:
    """Those that start in a range. `columns` may name keys of the metadata, as a cut does."""
    inside = (pc.field("start") >= since) & (pc.field("start") < until)
    days = range(since // DAY, (until - 1) // DAY + 1)
    rows = snapshot.read(COUNTER_TABLE, stored_columns(columns), days, inside if where is None else inside & where)
    return spread_metadata(rows, columns)


def in_packs(
    snapshot: Snapshot,
    table: Table,
    columns: Sequence[str] | None,
    where: pc.Expression | None = None,
    days: Container[int | None] | None = None,
) -> Iterator[pa.Table]:
    """A bounded number of rows at a time. A condition with a long list of ids is too dear to prepare for each file."""
    for some in packed(snapshot.files(table, days), lambda file: file.rows, _ROWS_AT_ONCE):
        rows = snapshot.folder.read(table, some, columns)
        yield rows if where is None else matching(rows, where)


def rows_where(
    snapshot: Snapshot,
    table: Table,
    columns: Sequence[str] | None,
    where: pc.Expression | None,
    days: Container[int | None] | None = None,
) -> pa.Table:
    return pa.concat_tables(
        [snapshot.folder.read(table, [], columns), *in_packs(snapshot, table, columns, where, days)]
    )


def values_in(snapshot: Snapshot, table: Table, columns: Sequence[str], where: pc.Expression | None = None) -> set[Any]:
    """The distinct values of the first column."""
    packs = in_packs(snapshot, table, columns, where)
    return {value for rows in packs for value in pc.unique(rows[columns[0]]).to_pylist()}


def with_traces_of_spans(snapshot: Snapshot, scores: pa.Table, until: int) -> pa.Table:
    """Some scores name only a span. The latest day that has its id decides, if one trace does."""
    wanted = pc.unique(scores["span_id"].filter(scores["trace_id"].is_null())).drop_null()
    trace_ids = scores["trace_id"]
    for day in range(until // DAY, until // DAY - _DAYS_SEARCHED_FOR_A_SPAN, -1):
        if not len(wanted):
            break
        spans = snapshot.read(STORED_SPANS, ["span_id", "trace_id"], {day}, pc.field("span_id").isin(wanted))
        owners = spans.group_by("span_id").aggregate([("trace_id", "min"), ("trace_id", "max")])
        only = pc.if_else(pc.equal(owners["trace_id_min"], owners["trace_id_max"]), owners["trace_id_min"], None)
        trace_ids = pc.coalesce(trace_ids, only.take(pc.index_in(scores["span_id"], owners["span_id"])))
        wanted = wanted.filter(pc.invert(pc.is_in(wanted, owners["span_id"])))
    return scores.set_column(scores.column_names.index("trace_id"), "trace_id", trace_ids)


def traces_named(
    snapshot: Snapshot, columns: Collection[str], until: int, trace_ids: Values, threads: pc.Expression | None
) -> pa.Table:
    """Those with one of the trace ids, or with a thread id that meets a condition, however old."""
    keys, of_threads = trace_keys(trace_ids.drop_null()), threads is not None
    files = snapshot.files(COUNTER_TABLE, range(until // DAY + 1)) if len(keys) or of_threads else []

    def read(some: Sequence[DataFile], names: Sequence[str]) -> pa.Table:
        return snapshot.folder.read(COUNTER_TABLE, some, names)

    found = [read([], stored_columns(columns))]
    for some in packed(files, lambda file: file.rows, _ROWS_AT_ONCE):
        ids = read(some, ["start", *["trace_key"] * bool(len(keys)), *["thread_id"] * of_threads])
        named = among(integers(ids["trace_key"], 0), keys) if len(keys) else np.zeros(len(ids), bool)
        if of_threads:
            named = named | flags(mask_of(ids, threads))
        named = named & (integers(ids["start"], 0) < until)
        masks = np.split(named, np.cumsum([file.rows for file in some])[:-1])
        found += [read([f], found[0].column_names).filter(m) for f, m in zip(some, masks, strict=True) if m.any()]
    return spread_metadata(pa.concat_tables(found), columns)
