"""From the spans of traces to their counters."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import (
    NONE,
    Flags,
    Integers,
    encode,
    encode_in_order,
    first_rows,
    flags,
    integers,
    lists,
    pick,
    place_in_run,
    run_starts,
)
from behaviour_assets.analysis.exits import classify_exit
from behaviour_assets.analysis.spans import Spans
from behaviour_assets.analysis.usage import Usage
from behaviour_assets.model.counters import LOOP_REPEATS
from behaviour_assets.model.inputs import ERROR_CLASSES
from behaviour_assets.model.results import COUNTER_TABLE

ORDERED_CALLS = 2000
"""Retries and the longest run read this many tool calls of a trace."""


def count_behaviours(traces: pa.Table, spans: Spans, usage: Usage) -> pa.Table:
    """Rows of `counter_table`, for rows of `settled_traces` in the order of `spans.trace_ids`."""
    calls = _Calls(spans)
    status, statuses = encode(traces["exit_status"])
    exits = [classify_exit(text, spans.settings.exit_statuses) for text in statuses.to_pylist()]
    return COUNTER_TABLE.arrow(
        {
            **dict(zip(traces.column_names, traces.columns, strict=True)),
            "model_calls": spans.count(usage.is_model_call),
            "tool_calls": spans.count(calls.rows),
            "exit": pick(pa.array(exits, pa.string()), status),
            "error_span": spans.column("span_id", spans.first(spans.error)),
            **calls.errors(),
            **calls.order(),
            **calls.repeats(),
            **calls.by_tool(),
        }
    )


def repeat_numbers(spans: Spans) -> tuple[Integers, Integers]:
    """`_Calls.repeat_numbers`, for each of `spans.tool_calls`."""
    return _Calls(spans).repeat_numbers()


class _Calls:
    """Arrays with one entry per tool call."""

    def __init__(self, spans: Spans) -> None:
        self.spans = spans
        self.rows = spans.tool_calls.rows
        self.trace = spans.trace[self.rows]
        self.tool, self.tools = encode_in_order(spans.tool_calls.names)
        self.failed = spans.tool_calls.error_rows != NONE

    def errors(self) -> dict[str, Any]:
        classes = self.spans.column("error_class", self.spans.tool_calls.error_rows)
        kind = integers(pc.index_in(classes, pa.array(ERROR_CLASSES)), ERROR_CLASSES.index("unknown"))
        errors = self.spans.count(self.rows[self.failed])
        return {
            "tool_errors": errors,
            "has_tool_error": errors > 0,
            "tool_error_span": self._first_span(self.failed),
            **{
                f"{name}_span": self._first_span(self.failed & (kind == code))
                for code, name in enumerate(ERROR_CLASSES)
            },
        }

    def order(self) -> dict[str, Any]:
        is_read = place_in_run(run_starts(self.trace)) < ORDERED_CALLS
        begins_run = run_starts(self.trace, self.tool)
        is_retry = is_read & ~begins_run & np.roll(self.failed, 1)
        run = np.cumsum(begins_run) - 1
        length = np.bincount(run, is_read).astype(np.int64)[run]
        longest = self._greatest(self.trace, length)
        return {
            "tool_retries": self.spans.count(self.rows[is_retry]),
            "retry_span": self._first_span(is_retry),
            "longest_tool_run": longest,
            "longest_run_span": self._first_span(length == longest[self.trace]),
        }

    @cached_property
    def _polls(self) -> Flags:
        return flags(pc.is_in(self.tools, pa.array(self.spans.settings.polling_tools, pa.string())))[self.tool]

    def repeat_numbers(self) -> tuple[Integers, Integers]:
        """Which repeat each call is, and how often its trace makes it in all. 0 with no input, or for polling."""
        inputs = self.spans.tool_calls.input_rows
        calls = np.flatnonzero(~self._polls & (inputs != NONE))
        digest, digests = encode(self.spans.column("input_digest", inputs[calls]))
        what, kinds = encode(pa.array(self.tool[calls] * len(digests) + digest))
        key = self.trace[calls] * len(kinds) + what
        order = np.argsort(key, kind="stable")
        calls, starts = calls[order], run_starts(key[order])
        same_call = np.cumsum(starts) - 1
        nth, in_all = np.zeros((2, len(self.rows)), np.int64)
        nth[calls], in_all[calls] = place_in_run(starts) + 1, np.bincount(same_call)[same_call]
        return nth, in_all

    def repeats(self) -> dict[str, Any]:
        nth, _ = self.repeat_numbers()
        most = self._greatest(self.trace, nth)
        unknown = (most == 0) & (self.spans.count(self.rows[~self._polls]) > 0)
        return {
            "max_call_repeats": pa.array(most, mask=unknown),
            "has_loop": pa.array(most >= LOOP_REPEATS, mask=unknown),
            "loop_span": self._first_span(nth == LOOP_REPEATS),
        }

    def by_tool(self) -> dict[str, Any]:
        """Lists in the order of the trace's `tools`, which is by name."""
        _, first, counts = np.unique(self.trace * len(self.tools) + self.tool, return_index=True, return_counts=True)
        owner, traces = self.trace[first], self.spans.trace_count
        return {
            "tool_counts": lists(owner, pa.array(counts), traces),
            "tool_spans": lists(owner, self.spans.column("span_id", self.rows[first]), traces),
        }

    def _first_span(self, mask: Flags) -> pa.Array:
        return self.spans.column("span_id", first_rows(self.spans.trace, self.rows[mask], self.spans.trace_count))

    def _greatest(self, trace: Integers, values: Integers) -> Integers:
        greatest = np.zeros(self.spans.trace_count, np.int64)
        np.maximum.at(greatest, trace, values)
        return greatest
