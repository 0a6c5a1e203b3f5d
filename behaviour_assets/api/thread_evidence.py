"""Loads the evidence about threads, and audits it under each policy."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, flags, integers, whole
from behaviour_assets.analysis.rows import columns_read, spread_metadata, stored_columns
from behaviour_assets.analysis.scores import merge_scores
from behaviour_assets.analysis.threads.evidence import TRACE_COLUMNS, Threads
from behaviour_assets.analysis.threads.states import Inputs, audit, check_scale
from behaviour_assets.api.receipts import ask, receipt_function
from behaviour_assets.api.scores import STORED_SCORES
from behaviour_assets.api.trace_lookup import TRACE_FIELDS, rows_where, traces_between, traces_named
from behaviour_assets.api.trace_spans import Places
from behaviour_assets.api.upkeep import first_kept_day
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.inputs import EXPECTED_TURNS, RECEIPTS, SAMPLING_DECISIONS
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.settings.threads import ThreadPolicy
from behaviour_assets.model.tables import Table
from behaviour_assets.model.threads import CONFIRMED_OUTCOMES
from behaviour_assets.model.times import DAY
from behaviour_assets.store.snapshot import Snapshot
from behaviour_assets.store.tables import STORED_INPUTS, STORED_SPANS

STORED_TURNS, STORED_DECISIONS, STORED_RECEIPTS = (
    STORED_INPUTS[table.name] for table in (EXPECTED_TURNS, SAMPLING_DECISIONS, RECEIPTS)
)
THREAD_INPUTS = (STORED_SCORES, STORED_TURNS, STORED_DECISIONS, STORED_RECEIPTS)

_OF_A_THREAD = pc.field("target") == "thread"
_RECEIPT = ["project", "thread_id", "time", "ok"]


class Audited(NamedTuple):
    rows: pa.Table
    """Rows of `AUDITED_THREADS`, one for each thread."""
    covered: Flags
    """The threads that were asked for and are in the policy's cut."""
    confirmed: pa.Table
    """Rows of `CONFIRMED_OUTCOMES`: what the receipt function has just confirmed."""


class Evidence:
    """Of all threads, or of those with some ids. `cuts` are those that will be applied besides the policies' own."""

    def __init__(
        self,
        workspace: Workspace,
        snapshot: Snapshot,
        at: int,
        cuts: Iterable[Cut] = (),
        thread_ids: pa.Array | None = None,
    ) -> None:
        self._workspace, self._snapshot, self._at, self._ids = workspace, snapshot, at, thread_ids
        policies = workspace.settings.threads
        self._columns = {
            *TRACE_COLUMNS,
            *columns_read([*cuts, *(Cut.parse(policy.cut) for policy in policies)], TRACE_FIELDS),
            *(policy.correlation_key for policy in policies),
        }

    @cached_property
    def threads(self) -> Threads:
        turns = self._read(STORED_TURNS, ["project", "thread_id", "trace_id", "time", "taken_at"])
        if since := first_kept_day(self._workspace.settings, self._workspace.clock()) * DAY:
            turns = turns.filter(integers(turns["time"], since) >= since)  # an expired trace is not a missing one
        columns = self._columns | {"trace_key"} | ({"trace_id"} if len(turns) else set())
        if self._ids is None:
            days = range(self._at // DAY + 1)
            traces = spread_metadata(self._snapshot.read(COUNTER_TABLE, stored_columns(columns), days), columns)
        else:
            columns |= {"stream", "release"}
            traces = traces_named(self._snapshot, columns, self._at + 1, turns["trace_id"], self._ids)
        return Threads(with_ends_at(self._snapshot, traces, self._at), turns, self._at)

    def policies(self, name: str | None = None) -> list[ThreadPolicy]:
        """All that are in force, or the one for a score."""
        policies = [policy for policy in self._policies if name in (None, policy.score)]
        if not policies:
            known = ", ".join(policy.score for policy in self._policies if policy.score) or "none"
            raise BehaviourError(f"no policy and no thread metric is named {name!r}; there are: {known}")
        return policies

    def audit(self, policy: ThreadPolicy, wanted: Flags | None = None) -> Audited:
        if policy.score and policy.threshold is None:
            check_scale(self._off_scale.filter(pc.field("name") == policy.score)["value"], policy)
        threads, inputs = self.threads, self._inputs
        covered = threads.matching(Cut.parse(policy.cut)) & (True if wanted is None else wanted)
        nothing = CONFIRMED_OUTCOMES.schema.empty_table()
        if policy.receipt_function:
            earlier = self._read(CONFIRMED_OUTCOMES).filter(pc.field("policy") == pa.scalar(policy.score, pa.string()))
            inputs = _with_receipts(inputs, earlier, threads.index.find(earlier))
        rows = audit(threads, inputs, policy)
        if not policy.receipt_function:
            return Audited(rows, covered, nothing)

        ok, problem = self._ask(policy, covered & flags(pc.equal(rows["state"], "outcome_unverified")))
        named = {name: rows[name] for name in ("project", "thread_id", "policy")}
        answers = CONFIRMED_OUTCOMES.arrow(named | {"ok": ok, "time": pa.repeat(self._at, len(rows))})
        rows = audit(
            threads, _with_receipts(inputs, answers.filter(ok.is_valid()), np.flatnonzero(flags(ok.is_valid()))), policy
        )
        rows = rows.set_column(rows.column_names.index("receipt_problem"), "receipt_problem", problem)
        return Audited(rows, covered, answers.filter(flags(ok)))

    def _ask(self, policy: ThreadPolicy, unverified: Flags) -> tuple[pa.Array, pa.Array]:
        """For each thread, the destination's answer and why there is none. The newest are asked about first."""
        function = receipt_function(self._workspace, str(policy.receipt_function))
        rows = np.flatnonzero(unverified)
        rows = rows[np.argsort(-self.threads.last_turn[rows], kind="stable")]
        keys = self.threads.field_of_last_turn(policy.correlation_key).take(rows).to_pylist()
        answers = ask(function, [key for key in keys if key is not None], policy)
        ok, problem = np.full(len(unverified), None), np.full(len(unverified), None)
        for row, key in zip(rows, keys, strict=True):
            answer = answers.get(key, f"no turn has {policy.correlation_key}")
            (ok if isinstance(answer, bool) else problem)[row] = answer
        return pa.array(ok, pa.bool_()), pa.array(problem, pa.string())

    @cached_property
    def _policies(self) -> list[ThreadPolicy]:
        return policies_in_force(self._workspace.settings.threads, self._snapshot)

    @cached_property
    def _inputs(self) -> Inputs:
        named = pc.field("name").isin(pa.array([policy.score for policy in self._policies], pa.string()))
        scores = merge_scores(self._read(STORED_SCORES, where=self._thread_scores & named))
        decisions = self._read(STORED_DECISIONS, ["project", "thread_id", "selected", "taken_at"])
        return Inputs(scores, decisions, self._read(STORED_RECEIPTS, _RECEIPT)).linked_to(self.threads)

    @cached_property
    def _off_scale(self) -> pa.Table:
        """Of any thread: a 1 looks acceptable until another thread's 5 shows the scale."""
        outside = self._thread_scores & ((pc.field("value") < 0) | (pc.field("value") > 1))
        return self._snapshot.read(STORED_SCORES, ["name", "value", "target", "time"], where=outside)

    @property
    def _thread_scores(self) -> pc.Expression:
        return _OF_A_THREAD & (pc.field("time") <= self._at)

    def _read(self, table: Table, columns: Sequence[str] | None = None, where: pc.Expression | None = None) -> pa.Table:
        if self._ids is None:
            return self._snapshot.read(table, columns, where=where)
        theirs = pc.field("thread_id").isin(self._ids)
        return rows_where(self._snapshot, table, columns, theirs if where is None else theirs & where)


def policies_in_force(configured: Sequence[ThreadPolicy], snapshot: Snapshot) -> list[ThreadPolicy]:
    """A policy with no score, like the default one, stands for one per thread metric that has none of its own."""
    named = [policy for policy in configured if policy.score]
    general = next((policy for policy in configured or [ThreadPolicy()] if not policy.score), None)
    if general is None:
        return named
    metrics = snapshot.read(
        STORED_SCORES, ["name", "target", "kind"], where=_OF_A_THREAD & (pc.field("kind") == "metric")
    )
    others = sorted(set(pc.unique(metrics["name"]).to_pylist()) - {policy.score for policy in named})
    return named + [general.model_copy(update={"score": name}) for name in others] or [general]


def with_ends_at(snapshot: Snapshot, traces: pa.Table, at: int) -> pa.Table:
    """A turn that was resumed after `at`, as by an approval, ends with the spans that had begun by then."""
    start, end = integers(traces["start"], 0), integers(traces["end"], 0).copy()
    rows = np.flatnonzero((start <= at) & (end > at) & flags(traces["thread_id"].is_valid()))
    if not len(rows):
        return traces
    keys, trace = np.unique(integers(traces["trace_key"], 0)[rows], return_inverse=True)
    ends = np.full(len(keys), NONE)
    for group in Places.of(snapshot, keys).groups(snapshot):
        spans = snapshot.folder.read(STORED_SPANS, group.files, ["trace_key", "start", "end"], group.keys)
        begun = spans.filter(pc.field("start") <= at)
        last = integers(pc.coalesce(begun["end"], begun["start"]), 0)
        np.maximum.at(ends, keys.searchsorted(integers(begun["trace_key"], 0)), last)
    end[rows] = np.where(ends[trace] == NONE, end[rows], ends[trace])
    return traces.set_column(traces.column_names.index("end"), "end", pa.array(end))


def thread_ids_between(snapshot: Snapshot, since: int, until: int) -> pa.Array:
    """Of the threads that have a turn in a range, observed or expected."""
    turns = snapshot.read(STORED_TURNS, ["thread_id", "trace_id", "time", "taken_at"])
    traces = traces_between(snapshot, ["start", "thread_id", *["trace_id"] * bool(len(turns))], since, until)
    if len(turns):
        dated = integers(pc.coalesce(turns["time"], turns["taken_at"]), NONE)
        arrived = flags(pc.is_in(turns["trace_id"], whole(traces["trace_id"])))
        turns = turns.filter(arrived | ((dated >= since) & (dated < until)))
    return pc.unique(
        pa.chunked_array([*traces["thread_id"].chunks, *turns["thread_id"].chunks], pa.string())
    ).drop_null()


def _with_receipts(inputs: Inputs, more: pa.Table, thread: Integers) -> Inputs:
    linked = more.select(_RECEIPT).append_column("thread", pa.array(thread))
    return inputs._replace(receipts=pa.concat_tables([inputs.receipts, linked]))
