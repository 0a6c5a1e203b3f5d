"""What is known of each thread at a time: its turns, its sampling decision, its latest score and receipt."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import (
    NONE,
    Flags,
    Integers,
    Values,
    distinct_lists,
    encode,
    flags,
    integers,
    pick,
    whole,
)
from behaviour_assets.analysis.rows import Rows, any_of
from behaviour_assets.analysis.scores import greatest
from behaviour_assets.analysis.threads.identity import ThreadIndex
from behaviour_assets.model.cells import Release
from behaviour_assets.model.cut import Cut

TRACE_COLUMNS = ("project", "thread_id", "start", "end", "included", "experiment")
_NAME = ["project", "thread_id"]


def is_production(traces: pa.Table) -> Flags:
    return flags(traces["included"]) & ~flags(traces["experiment"])


class Threads:
    """The threads that were observed or expected by `at`. Each array has one entry per thread; -1 is no time.

    `traces` has `TRACE_COLUMNS`, the columns of any cut, and `trace_id` if turns are expected.
    """

    def __init__(self, traces: pa.Table, turns: pa.Table, at: int) -> None:
        self.at = at
        traces = kept(traces, integers(traces["start"], 0) <= at)
        turns = kept(turns, integers(turns["time"], 0) <= at)
        found = integers(pc.index_in(turns["trace_id"], traces["trace_id"]), NONE) if len(turns) else np.zeros(0, int)
        if not (seen := is_production(traces)).all():
            # A turn whose trace is kept out on purpose is neither present nor missing.
            counts = np.append(seen, True)[found]
            turns, found = turns.filter(counts), np.append(np.cumsum(seen) - 1, NONE)[found[counts]]
            traces = traces.filter(seen)
        elsewhere = pc.not_equal(turns["project"], pick(traces["project"], found))
        found = np.where(flags(elsewhere), NONE, found)

        expected = pa.table({"project": _projects(turns, found, traces), "thread_id": turns["thread_id"]})
        self.index = ThreadIndex(pa.concat_tables([traces.select(_NAME), expected]))
        of_trace, of_turn = np.split(self.index.of_row, [len(traces)])
        own = np.flatnonzero(of_trace != NONE)
        is_stray = (found != NONE) & (np.append(of_trace, NONE)[found] != of_turn)
        strays = np.unique(np.column_stack([of_turn[is_stray], found[is_stray]]), axis=0)
        self.traces = Rows(traces)
        self._thread, self._trace = np.append(of_trace[own], strays[:, 0]), np.append(own, strays[:, 1])

        count = len(self)
        self.is_expected = any_of(of_turn, count)
        self.turns = np.bincount(of_trace[own], minlength=count)
        self.stray_turns = np.bincount(strays[:, 0], minlength=count)
        self.last_turn = greatest(self._thread, integers(traces["start"], 0)[self._trace], count)
        # A turn that is still running at `at` is activity at that very time.
        self.last_activity = np.minimum(greatest(self._thread, integers(traces["end"], 0)[self._trace], count), at)
        missing, due = _missing_turns(turns.filter(found == NONE), of_turn[found == NONE])
        self.missing_turns = np.bincount(missing, minlength=count)
        self.dated = np.maximum(self.last_turn, greatest(missing, due, count))

    def __len__(self) -> int:
        return len(self.index)

    def matching(self, cut: Cut, release: Release | None = None, *, or_unseen: bool = True) -> Flags:
        """Threads of which one trace matches. With `or_unseen`, also those that have no trace to rule them out."""
        if not cut and not release:
            return np.ones(len(self), bool)
        by_name = cut.only("project", "thread")
        by_trace = cut.without("project", "thread")
        matched = any_of(self._thread[self.traces.select(by_trace, release)[self._trace]], len(self))
        if or_unseen or (not release and all(term.negated for term in by_trace.terms)):
            matched |= self.last_turn == NONE
        return matched & self._names.select(by_name)

    def field_of_last_turn(self, column: str) -> pa.Array:
        """From the last turn that has it."""
        values = pick(self.traces.table[column], self._trace)
        thread = np.where(flags(values.is_valid()), self._thread, NONE)
        return pick(values, self.latest(thread, integers(self.traces.table["start"], 0)[self._trace], values))

    @cached_property
    def observed_ids(self) -> pa.Array:
        """The ids that a thread's turns carry, which differ from its own only where some have strayed."""
        own = pa.ListArray.from_arrays(
            np.append(0, np.cumsum(self.turns > 0)).astype(np.int32), self.index.thread_id.filter(self.turns > 0)
        )
        if not len(pairs := np.flatnonzero(self.stray_turns[self._thread])):
            return own
        ids = pick(self.traces.table["thread_id"], self._trace[pairs])
        return pc.if_else(self.stray_turns > 0, distinct_lists(self._thread[pairs], ids, len(self)), own)

    @cached_property
    def _names(self) -> Rows:
        return Rows(pa.table({"project": self.index.project, "thread_id": self.index.thread_id}))

    def latest(self, thread: Integers, time: Integers, rank: Values) -> Integers:
        """For each thread, its row with the greatest time; among several, the one of the lowest rank."""
        rows = np.flatnonzero(thread != NONE)
        rows = rows[time[rows] == greatest(thread[rows], time[rows], len(self))[thread[rows]]]
        last = np.full(len(self), NONE)
        last[thread[rows]] = rows
        tied = rows[np.bincount(thread[rows])[thread[rows]] > 1]
        tied = tied[integers(pc.sort_indices(pick(rank, tied)), 0)]
        threads, first = np.unique(thread[tied], return_index=True)
        last[threads] = tied[first]
        return last


def kept(rows: pa.Table, mask: Flags) -> pa.Table:
    return rows if mask.all() else rows.filter(mask)


def _projects(turns: pa.Table, found: Integers, traces: pa.Table) -> pa.Array:
    """Each turn's, as its thread's traces have it.

    Turns that name none are expected together: where the first of them was found, else where their id is.
    """
    if traces["project"].null_count == len(traces) and turns["project"].null_count == len(turns):
        return whole(turns["project"])
    if traces["project"].null_count and turns["project"].null_count < len(turns):
        observed = ThreadIndex(traces)
        thread = observed.find(turns)
        is_theirs = (thread != NONE) & flags(pick(observed.project, thread).is_null())
        turns = turns.drop_columns("project").append_column("project", pc.if_else(is_theirs, None, turns["project"]))
    if not turns["project"].null_count:
        return whole(turns["project"])
    code, ids = encode(turns["thread_id"])
    rows = np.flatnonzero((found != NONE) & flags(turns["project"].is_null()))
    strayed = ~flags(pc.equal(pick(traces["thread_id"], found[rows]), pick(turns["thread_id"], rows)))
    rows = rows[np.lexsort((integers(traces["start"], 0)[found[rows]], strayed))]
    first = np.full(len(ids), NONE)
    codes, leaders = np.unique(code[rows], return_index=True)
    first[codes] = found[rows[leaders]]

    lost = pc.if_else(first == NONE, ids, None)
    observed = ThreadIndex(traces.select(_NAME).filter(pc.is_in(traces["thread_id"], lost.drop_null())))
    by_id = observed.find(pa.table({"project": pa.nulls(len(ids), pa.string()), "thread_id": lost}))
    projects = pc.coalesce(pick(traces["project"], first), pick(observed.project, by_id))
    return whole(pc.coalesce(turns["project"], pick(projects, code)))


def _missing_turns(turns: pa.Table, thread: Integers) -> tuple[Integers, Integers]:
    """The thread and the date of each, however often it was delivered."""
    groups = turns.append_column("thread", pa.array(thread, pa.int64())).group_by(["thread", "trace_id"])
    firsts = groups.aggregate([("time", "min"), ("taken_at", "min")])
    return integers(firsts["thread"], 0), integers(pc.coalesce(firsts["time_min"], firsts["taken_at_min"]), 0)
