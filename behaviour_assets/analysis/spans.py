"""Stored deliveries as whole traces: merged, in order, and with each call counted once."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis import trees
from behaviour_assets.analysis.arrays import (
    NONE,
    Flags,
    Integers,
    Numbers,
    encode,
    encode_runs,
    first_rows,
    flags,
    integers,
    numbers,
    only,
    pick,
    spelled,
    whole,
)
from behaviour_assets.analysis.merging import merge_repeats
from behaviour_assets.model.inputs import SPANS
from behaviour_assets.model.settings.counting import CountingSettings

TRACE_RECORD = ""
"""The span id of a row that only carries the fields of its trace, as some exports keep them apart."""
LABELS = (
    *("name", "kind", "project", "release", "fallback_release", "service", "environment", "agent", "exit_status"),
    *("tool", "error_type", "error_class", "model", "provider"),
)
"""These may come as `LABEL` arrays, and are then spelled out only for the rows that are asked for."""


class ToolCalls(NamedTuple):
    """One entry per call, in the order of the spans. The first three are rows of `Spans`."""

    rows: Integers
    error_rows: Integers
    """The span that holds the call's error, which may be its second record; `NONE` if it had none."""
    input_rows: Integers
    """Likewise for its input."""
    names: pa.Array


class Spans:
    """Every array here has one entry per span, ordered by trace, start, end and span id."""

    def __init__(self, deliveries: pa.Table, settings: CountingSettings) -> None:
        self.settings = settings
        # Arrow would join a column's chunks again for each look-up.
        self._table, self.trace_records = _spans_and_records(merge_repeats(deliveries.combine_chunks()))

        trace, self.trace_ids = encode_runs(self._table["trace_id"])
        start = integers(self._table["start"], 0)
        end = np.maximum(integers(self._table["end"], 0), start)
        keys = pa.table({"trace": trace, "start": start, "end": end, "span": whole(self._table["span_id"])})
        self._order = integers(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]), 0)
        self.trace, self.start, self.end = trace[self._order], start[self._order], end[self._order]
        kind, kinds = encode(self._table["kind"])
        self._kind, self._kinds = kind[self._order], kinds.to_pylist()

    def __len__(self) -> int:
        return len(self._order)

    @property
    def trace_count(self) -> int:
        return len(self.trace_ids)

    def column(self, name: str, rows: Integers | None = None) -> pa.Array:
        """A column of the span table, for all spans or some. A `NONE` row gives a null."""
        return spelled(self.as_held(name, rows))

    def as_held(self, name: str, rows: Integers | None = None) -> pa.Array:
        """As `column`, but a `LABEL` array stays one, which is quicker to encode."""
        return pick(self._table[name], self._order if rows is None else only(self._order[rows], rows != NONE))

    def numbers(self, name: str, null: float = np.nan) -> Numbers:
        column = self._table[name]
        if column.null_count == len(column):
            return np.full(len(self), null)
        return numbers(pc.fill_null(pc.cast(column, pa.float64(), safe=False), null))[self._order]

    def has(self, name: str) -> Flags:
        column = self._table[name]
        if column.null_count in (0, len(column)):
            return np.full(len(self), column.null_count == 0)
        return flags(column.is_valid())[self._order]

    def is_kind(self, *kinds: str) -> Flags:
        return np.array([*(kind in kinds for kind in self._kinds), False])[self._kind]

    def first(self, mask: Flags) -> Integers:
        """For each trace, its earliest row where the mask holds."""
        return first_rows(self.trace, np.flatnonzero(mask), self.trace_count)

    def count(self, rows: Flags | Integers) -> Integers:
        """For each trace, how many of the rows are its own."""
        return np.bincount(self.trace[np.flatnonzero(rows) if rows.dtype == bool else rows], minlength=self.trace_count)

    @cached_property
    def parent(self) -> Integers:
        """Each span's parent row; `NONE` where the parent has not arrived."""
        # Few spans are parents, so only those are looked up.
        wanted, parent_ids = encode_runs(self._table["parent_id"])
        own = integers(pc.index_in(self._table["span_id"], parent_ids), NONE)[self._order]
        parents, scope = np.flatnonzero(own != NONE), self.trace * (len(parent_ids) + 1)
        found = pc.index_in(scope + wanted[self._order], pa.array((scope + own)[parents]))
        return trees.without_cycles(np.append(parents, NONE)[integers(found, NONE)])

    @cached_property
    def error(self) -> Flags:
        return self.failures(self._table)[self._order]

    def failures(self, rows: pa.Table) -> Flags:
        """Which of some rows have an error that is not control flow."""
        failed = flags(rows["error"])
        codes, types = encode(rows["error_type"].filter(failed))
        bare_types = pc.replace_substring_regex(types, r"^.*\.", "")
        control_flow = [name.rpartition(".")[2] for name in self.settings.control_flow_errors]
        failed[failed] = ~np.append(flags(pc.is_in(bare_types, pa.array(control_flow, pa.string()))), False)[codes]
        return failed

    def tool_names(self, rows: Integers) -> pa.Array:
        """They may come as a `LABEL` array."""
        names = self.as_held("tool", rows)
        return pc.coalesce(spelled(names), self.column("name", rows), "(unnamed)") if names.null_count else names

    @cached_property
    def tool_calls(self) -> ToolCalls:
        is_tool = self.is_kind("tool")
        has_input = self.has("input_digest")
        inner = self._second_records(np.flatnonzero(is_tool & (self.parent != NONE) & is_tool[self.parent]))
        is_tool[inner] = False
        rows = np.flatnonzero(is_tool)
        outer = trees.nearest_above(self.parent, is_tool)[inner] if len(inner) else inner

        def holder(present: Flags) -> Integers:
            held = np.full(len(self), NONE)
            held[outer[present[inner]]] = inner[present[inner]]
            return np.where(present[rows], rows, held[rows])

        return ToolCalls(rows, holder(self.error), holder(has_input), self.tool_names(rows))

    def _second_records(self, nested: Integers) -> Integers:
        """Those that repeat the tool span above. Where just one of the two has an input, only a sole child does."""
        nested = nested[flags(pc.equal(*(spelled(self.tool_names(rows)) for rows in (nested, self.parent[nested]))))]
        above, has_input = self.parent[nested], self.has("input_digest")
        other_input = flags(pc.not_equal(self.column("input_digest", nested), self.column("input_digest", above)))
        is_comparable = (has_input[nested] == has_input[above]) | (np.bincount(above)[above] == 1)
        return np.compress(is_comparable & ~other_input, nested)


def _spans_and_records(merged: pa.Table) -> tuple[pa.Table, pa.Table]:
    """A turn of a conversation that was logged with no spans is still activity, so its record stands as its one span.

    It has no release, since its steps are unknown and must not enter a sample.
    """
    is_record = flags(pc.equal(merged["span_id"], TRACE_RECORD))
    if not is_record.any():
        return merged, SPANS.schema.empty_table()
    merged = merged.cast(SPANS.schema)
    spans, records = merged.filter(~is_record), merged.filter(is_record)
    has_spans = flags(pc.is_in(records["trace_id"], whole(spans["trace_id"])))
    bare_turns = records.filter(~has_spans & flags(records["thread_id"].is_valid()))
    stand_ins = SPANS.arrow(bare_turns.drop_columns(["release", "fallback_release"]))
    return pa.concat_tables([spans, stand_ins]), records.filter(has_spans)
