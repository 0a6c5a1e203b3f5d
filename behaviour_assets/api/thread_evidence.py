"""Loads the evidence about threads, and audits it under each policy."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Flags, Integers, Values, flags, integers, whole
from behaviour_assets.analysis.rows import columns_read, spread_metadata, stored_columns
from behaviour_assets.analysis.scores import merge_scores
from behaviour_assets.analysis.threads.evidence import TRACE_COLUMNS, Threads
from behaviour_assets.analysis.threads.states import Inputs, audit, check_scale
from behaviour_assets.api import thread_parts
from behaviour_assets.api.receipts import ask, receipt_function
from behaviour_assets.api.scores import STORED_SCORES
from behaviour_assets.api.trace_lookup import TRACE_FIELDS, in_packs, rows_where, traces_named, values_in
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
from behaviour_assets.store.snapshot import Snapshot, mask_of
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


class Audit:
    """One look at the store: what holds for all threads. `cuts` will be applied besides the policies' own."""

    def __init__(
        self,
        workspace: Workspace,
        snapshot: Snapshot,
        at: int,
        cuts: Iterable[Cut] = (),
        *,
        of_releases: bool = False,
        receipt_seconds: float = math.inf,
    ) -> None:
        self.workspace, self.snapshot, self.at, self._receipt_seconds = workspace, snapshot, at, receipt_seconds
        self.thread_scores = _OF_A_THREAD & (pc.field("time") <= at)
        policies = workspace.settings.threads
        self.columns = {
            *TRACE_COLUMNS,
            "trace_key",
            *["stream", "release"] * of_releases,
            *columns_read([*cuts, *(Cut.parse(policy.cut) for policy in policies)], TRACE_FIELDS),
            *(policy.correlation_key for policy in policies),
        }

    def parts(self) -> Iterator["Evidence"]:
        """Of all threads, a bounded number at a time."""
        tables, size = (COUNTER_TABLE, *THREAD_INPUTS), thread_parts.ROWS_PER_PART
        if all(sum(file.rows for file in self.snapshot.files(table)) <= size for table in tables):
            return iter([Evidence(self, None)])
        ids = ((rows["thread_id"] for rows in in_packs(self.snapshot, table, ["thread_id"])) for table in tables)
        return (Evidence(self, part) for part in thread_parts.id_ranges(ids, size))

    def policies(self, name: str | None = None) -> list[ThreadPolicy]:
        """All that are in force, or the one for a score."""
        policies = [policy for policy in self._policies if name in (None, policy.score)]
        if not policies:
            known = ", ".join(policy.score for policy in self._policies if policy.score) or "none"
            raise BehaviourError(f"no policy and no thread metric is named {name!r}; there are: {known}")
        return policies

    def check_scale(self, policy: ThreadPolicy) -> None:
        """Over all threads: a 1 looks acceptable until another thread's 5 shows the scale."""
        for extremes in self._extremes if policy.score and policy.threshold is None else ():
            own = extremes.filter(pc.field("name") == policy.score)
            check_scale(pa.chunked_array([own["value_min"], own["value_max"]]), policy)

    @cached_property
    def asks_until(self) -> float:
        """All policies share the time, which runs from the first question."""
        return time.monotonic() + self._receipt_seconds

    @cached_property
    def _extremes(self) -> list[pa.Table]:
        packs = in_packs(self.snapshot, STORED_SCORES, ["name", "value", "target", "time"], self.thread_scores)
        return [rows.group_by("name").aggregate([("value", "min"), ("value", "max")]) for rows in packs]

    @cached_property
    def _policies(self) -> list[ThreadPolicy]:
        """A policy with no score, like the default one, stands for one per thread metric that has none of its own."""
        configured = self.workspace.settings.threads
        named = [policy for policy in configured if policy.score]
        general = next((policy for policy in configured or [ThreadPolicy()] if not policy.score), None)
        if general is None:
            return named
        is_a_metric = _OF_A_THREAD & (pc.field("kind") == "metric")
        metrics = values_in(self.snapshot, STORED_SCORES, ["name", "target", "kind"], is_a_metric)
        others = sorted(metrics - {policy.score for policy in named})
        return named + [general.model_copy(update={"score": name}) for name in others] or [general]


class Evidence:
    """Of the threads whose ids meet a condition, or of all."""

    def __init__(self, audit: Audit, scope: pc.Expression | None) -> None:
        self.audit, self._scope = audit, scope
        self._workspace, self._snapshot, self._at = audit.workspace, audit.snapshot, audit.at

    @property
    def threads(self) -> Threads:
        return self._loaded[0]

    @cached_property
    def _loaded(self) -> tuple[Threads, Inputs]:
        with ThreadPoolExecutor(1) as beside:
            inputs, threads = beside.submit(self._inputs), self._threads()
        return threads, inputs.result().linked_to(threads)

    def _threads(self) -> Threads:
        turns = self._read(STORED_TURNS, ["project", "thread_id", "trace_id", "time", "taken_at"])
        if since := first_kept_day(self._workspace.settings, self._workspace.clock()) * DAY:
            turns = turns.filter(integers(turns["time"], since) >= since)  # an expired trace is not a missing one
        columns = self.audit.columns | ({"trace_id"} if len(turns) else set())
        if self._scope is None:
            days = range(self._at // DAY + 1)
            traces = spread_metadata(self._snapshot.read(COUNTER_TABLE, stored_columns(columns), days), columns)
        else:
            traces = traces_named(self._snapshot, columns, self._at + 1, turns["trace_id"], self._scope)
        return Threads(with_ends_at(self._snapshot, traces, self._at), turns, self._at)

    def under(self, policy: ThreadPolicy, wanted: Flags | None = None) -> Audited:
        self.audit.check_scale(policy)
        threads, inputs = self._loaded
        covered = threads.matching(Cut.parse(policy.cut)) & self._in_scope & (True if wanted is None else wanted)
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
        answers = ask(function, [key for key in keys if key is not None], policy, self.audit.asks_until)
        ok, problem = np.full(len(unverified), None), np.full(len(unverified), None)
        for row, key in zip(rows, keys, strict=True):
            answer = answers.get(key, f"no turn has {policy.correlation_key}")
            (ok if isinstance(answer, bool) else problem)[row] = answer
        return pa.array(ok, pa.bool_()), pa.array(problem, pa.string())

    @cached_property
    def _in_scope(self) -> Flags | bool:
        """A stray turn brings its own thread along, of which only a part was loaded."""
        ids = pa.table({"thread_id": self.threads.index.thread_id})
        return self._scope is None or flags(mask_of(ids, self._scope))

    def _inputs(self) -> Inputs:
        named = pc.field("name").isin(pa.array([policy.score for policy in self.audit.policies()], pa.string()))
        scores = merge_scores(self._read(STORED_SCORES, where=self.audit.thread_scores & named))
        decisions = self._read(STORED_DECISIONS, ["project", "thread_id", "selected", "taken_at"])
        return Inputs(scores, decisions, self._read(STORED_RECEIPTS, _RECEIPT))

    def _read(self, table: Table, columns: Sequence[str] | None = None, where: pc.Expression | None = None) -> pa.Table:
        if self._scope is not None:
            where = self._scope if where is None else self._scope & where
        return rows_where(self._snapshot, table, columns, where)


def with_ids(thread_ids: Values) -> pc.Expression:
    return pc.field("thread_id").isin(whole(thread_ids))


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


def thread_ids_between(snapshot: Snapshot, since: int, until: int) -> Iterator[pa.Array]:
    """Of the threads that have a turn in a range, observed or expected; once for each such turn."""

    def inside(time: pc.Expression) -> pc.Expression:
        return (time >= since) & (time < until)

    def of_turns(columns: list[str], where: pc.Expression) -> Iterator[pa.Array]:
        return (whole(turns["thread_id"]) for turns in in_packs(snapshot, STORED_TURNS, ["thread_id", *columns], where))

    are_expected, days = bool(snapshot.files(STORED_TURNS)), range(since // DAY, (until - 1) // DAY + 1)
    columns = ["start", "thread_id", *["trace_id"] * are_expected]
    for traces in in_packs(snapshot, COUNTER_TABLE, columns, inside(pc.field("start")), days):
        yield whole(traces["thread_id"].drop_null())
        if are_expected:
            yield from of_turns(["trace_id"], pc.field("trace_id").isin(whole(traces["trace_id"])))
    # A turn with no time counts at every look, also at one before it was taken in.
    is_due = pc.coalesce(inside(pc.field("time")), pc.field("taken_at") >= since)
    yield from of_turns(["time", "taken_at"], is_due)


def _with_receipts(inputs: Inputs, more: pa.Table, thread: Integers) -> Inputs:
    linked = more.select(_RECEIPT).append_column("thread", pa.array(thread))
    return inputs._replace(receipts=pa.concat_tables([inputs.receipts, linked]))
