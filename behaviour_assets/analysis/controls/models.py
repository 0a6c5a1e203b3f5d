"""The rows of the five data models, with the columns that aggregations and cuts read."""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, Values, flags, integers, pick, spelled, whole
from behaviour_assets.analysis.rows import METADATA, LinkedRows, Rows, any_of, spread_metadata
from behaviour_assets.analysis.scores import greatest, pass_flags
from behaviour_assets.analysis.spans import Spans
from behaviour_assets.analysis.threads.evidence import Threads, is_production
from behaviour_assets.analysis.threads.identity import ThreadIndex
from behaviour_assets.analysis.traces import UNNAMED_MODEL
from behaviour_assets.analysis.usage import Usage
from behaviour_assets.model.cells import Release
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.settings.controls import ScoreThreshold
from behaviour_assets.model.times import SECOND

USAGE_COLUMNS = frozenset({"cost", "input_cost", "output_cost", "input_tokens", "output_tokens", "total_tokens"})
OWN_OR_INHERITED = frozenset({"project", "service", "environment", "agent", "thread_id", "user_id"})
"""A span or a score that lacks one of these takes its trace's."""
INHERITED = frozenset({"stream", "release"})

Thresholds = Mapping[str, ScoreThreshold]


def with_threads(traces: pa.Table) -> pa.Table:
    thread = ThreadIndex(traces).of_row
    return traces.append_column("thread", pa.array(thread, mask=thread == NONE))


def with_passes(traces: pa.Table, scores: pa.Table, thresholds: Thresholds) -> pa.Table:
    """A trace passes if all its metric results that have a flag do. With none, it is neither."""
    trace = integers(pc.index_in(scores["trace_id"], traces["trace_id"]), NONE)
    passed = pass_flags(scores, thresholds)
    failed, judged = (any_of(trace[which], len(traces)) for which in (passed == 0, ~np.isnan(passed)))
    return traces.append_column("passed", pa.array(~failed, mask=~judged))


class ThreadRows(Rows):
    """Traces that stand for their threads: where one matches a cut, all of its thread are selected."""

    def select(self, cut: Cut, release: Release | None = None) -> Flags:
        thread, threads = self.codes("thread")
        return np.append(any_of(thread[super().select(cut, release)], len(threads)), False)[thread]

    def count(self, mask: Flags) -> int:
        return len(self.distinct("thread", mask))


class StateRows(Rows):
    """One row for each of some audited threads, which says whether it is in a state."""

    def __init__(self, threads: Threads, audited: Flags, in_state: Flags) -> None:
        super().__init__(pa.table({"in_state": in_state}))
        self._threads, self._audited = threads, audited

    def select(self, cut: Cut, release: Release | None = None) -> Flags:
        return self._audited & self._threads.matching(cut, release)


def span_table(spans: Spans, traces: pa.Table, columns: Collection[str], since: int, until: int) -> pa.Table:
    """The spans of `traces` that start in a range."""
    trace = integers(pc.index_in(spans.trace_ids, traces["trace_id"]), NONE)[spans.trace]
    rows = np.flatnonzero((trace != NONE) & (spans.start >= since) & (spans.start < until))
    own: dict[str, Values] = {
        "start": pa.array(spans.start[rows]),
        "has_error": pa.array(spans.error[rows]),
        "duration": pa.array(np.where(spans.has("end"), (spans.end - spans.start) / SECOND, np.nan)[rows]),
        **{name: spans.column(name, rows) for name in sorted({"name", "model", *OWN_OR_INHERITED} & {*columns})},
    }
    if "kind" in columns:
        own["kind"] = pc.fill_null(spans.column("kind", rows), "other")
    if "tool" in columns:
        own["tool"] = pc.if_else(
            spans.is_kind("tool")[rows], spelled(spans.tool_names(rows)), spans.column("tool", rows)
        )
    if "tags" in columns:
        own["tags"] = _all_tags([pick(tags, place) for tags, place in _labels(spans, rows, "tags")])
    if keys := [name for name in columns if name.startswith(METADATA)]:
        levels = [(spread_metadata(pa.table({"metadata": m}), keys), at) for m, at in _labels(spans, rows, "metadata")]
        own |= {name: pc.coalesce(*(pick(level[name], at) for level, at in levels)) for name in keys}
    if USAGE_COLUMNS.intersection(columns):
        own |= _usage(spans, rows, columns)
    return _inherit(own, traces.select(sorted((INHERITED | OWN_OR_INHERITED).intersection(columns))), trace[rows])


def score_rows(scores: pa.Table, traces: pa.Table, source: str | None, thresholds: Thresholds, at: int) -> Rows:
    """`traces` are those that the scores name, and all of the threads that they name, that started before `at`."""
    of_thread = flags(pc.equal(scores["target"], "thread"))
    index = ThreadIndex(traces)
    thread = np.where(of_thread, index.find(scores), NONE)
    trace = integers(pc.index_in(scores["trace_id"], traces["trace_id"]), NONE)

    # What an experiment scores is a test run's result, and says nothing of production.
    of_experiment = flags(pick(traces["experiment"], trace))
    target = pc.if_else(of_experiment, "test_run", scores["target"])
    keep = flags(pc.equal(target, source)) if source else ~of_experiment
    keep &= (trace == NONE) | flags(pick(traces["included"], trace))
    turns = np.flatnonzero(is_production(traces) & (index.of_row != NONE))
    last_activity = np.minimum(greatest(index.of_row[turns], integers(traces["end"], 0)[turns], len(index)), at)
    last_activity = np.append(last_activity, 0)[thread]
    is_stale = (integers(scores["time"], 0) < last_activity) & flags(pc.equal(scores["kind"], "metric"))
    keep &= (last_activity != NONE) & ~is_stale

    scores, thread, trace = scores.filter(keep), thread[keep], trace[keep]
    owner, context = _pairs(thread, index.of_row[turns], turns, len(index))
    context = np.where(context == NONE, trace[owner], context)
    own = {name: scores[name].take(owner) for name in ("name", "project", "thread_id")}
    passed = pass_flags(scores, thresholds)
    values = pa.table({"value": scores["value"], "passed": passed, "failed": 1 - passed})
    return LinkedRows(values, Rows(_inherit(own, traces.drop_columns("trace_id"), context)), owner)


def _pairs(thread: Integers, thread_of_turn: Integers, turns: Integers, threads: int) -> tuple[Integers, Integers]:
    """Each score with every turn of its thread, or once with `NONE` if it has no thread."""
    sizes = np.append(np.bincount(thread_of_turn, minlength=threads), 1)
    ordered = np.append(turns[np.argsort(thread_of_turn, kind="stable")], NONE)
    owner = np.repeat(np.arange(len(thread)), sizes[thread])
    place = np.arange(len(owner)) - (np.cumsum(sizes[thread]) - sizes[thread])[owner]
    return owner, ordered[(np.cumsum(sizes) - sizes)[thread][owner] + place]


def _inherit(own: Mapping[str, Values], traces: pa.Table, trace: Integers) -> pa.Table:
    theirs = {name: pick(traces[name], trace) for name in traces.column_names}
    return pa.table({**own, **{name: pc.coalesce(own[name], v) if name in own else v for name, v in theirs.items()}})


def _labels(spans: Spans, rows: Integers, column: str) -> list[tuple[Values, Integers]]:
    """The spans' own, their traces' records' and their roots', each with the spans' places in it. Never a sibling's."""
    record = integers(pc.index_in(spans.trace_ids, whole(spans.trace_records["trace_id"])), NONE)
    return [
        (spans.column(column, rows), np.arange(len(rows))),
        (spans.trace_records[column], record[spans.trace[rows]]),
        (spans.column(column, spans.first(~spans.has("parent_id"))), spans.trace[rows]),
    ]


def _all_tags(levels: list[pa.Array]) -> pa.Array:
    """One JSON array from several. Most spans have tags from one level at most, and need no joining."""
    several = pa.array(sum(flags(tags.is_valid()).astype(np.int8) for tags in levels) > 1)
    items = [pc.fill_null(pc.utf8_slice_codeunits(tags.filter(several), 1, -1), "") for tags in levels]
    listed = pc.binary_join_element_wise(*(pc.if_else(pc.equal(some, ""), "null", some) for some in items), ",")
    return pc.replace_with_mask(pc.coalesce(*levels), several, pc.binary_join_element_wise("[", listed, "]", ""))


def _usage(spans: Spans, rows: Integers, columns: Collection[str]) -> dict[str, Values]:
    usage = Usage(spans)
    has_input, has_output = (usage.counted & spans.has(name) for name in ("input_tokens", "output_tokens"))
    found = {
        "input_tokens": np.where(has_input, usage.tokens.input, np.nan),
        "output_tokens": np.where(has_output, usage.tokens.output, np.nan),
        "total_tokens": np.where(has_input | has_output, usage.tokens.input + usage.tokens.output, np.nan),
    }
    if "cost" in columns:
        found["cost"] = usage.cost
    if "input_cost" in columns or "output_cost" in columns:
        found["input_cost"], found["output_cost"] = usage.input_and_output_cost
    billed = pc.if_else(usage.counted[rows], pc.fill_null(spans.column("model", rows), UNNAMED_MODEL), None)
    return {"billed_model": billed, **{name: pa.array(found[name][rows]) for name in found if name in columns}}
