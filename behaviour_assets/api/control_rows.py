"""Loads what controls aggregate: each data model once, with only the columns that its controls read."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from behaviour_assets.analysis.arrays import Flags, among, integers
from behaviour_assets.analysis.controls import models
from behaviour_assets.analysis.controls.evaluation import evaluate
from behaviour_assets.analysis.rows import Rows, columns_read, stored_columns
from behaviour_assets.analysis.spans import LABELS, Spans
from behaviour_assets.analysis.threads.evidence import TRACE_COLUMNS, kept
from behaviour_assets.api.scores import REVIEW_PREFIX, stored_scores
from behaviour_assets.api.stored_history import StoredHistory
from behaviour_assets.api.thread_evidence import Audit, Evidence, thread_ids_between, with_ends_at, with_ids
from behaviour_assets.api.trace_lookup import TRACE_FIELDS, traces_between, traces_named, with_traces_of_spans
from behaviour_assets.api.trace_spans import Places, TraceGroup
from behaviour_assets.api.workers import worker_count
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import Release
from behaviour_assets.model.controls import ControlResult
from behaviour_assets.model.inputs import SPANS
from behaviour_assets.model.settings.controls import Control
from behaviour_assets.model.settings.threads import ThreadPolicy
from behaviour_assets.model.threads import STATES
from behaviour_assets.model.times import DAY
from behaviour_assets.store.tables import STORED_SPANS

Loaded = TypeVar("Loaded")

_PRODUCTION = pc.field("included") & ~pc.field("experiment")
_DECIDED_BY_RECEIPTS = ("outcome_unverified", "verified")
_OF_EVERY_TRACE = ("trace_id", "start", "stream", "release", "included", "experiment")
_OF_EVERY_SPAN = ("trace_id", "span_id", "start", "end", "kind", "error", "error_type", "reading", "batch")
_OF_USAGE = (
    *("parent_id", "model", "provider", "cost", "input_cost", "output_cost"),
    *("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"),
)


class ControlRows:
    """The rows of some controls, in the windows that end at `at`."""

    def __init__(
        self,
        workspace: Workspace,
        stored: StoredHistory,
        controls: Sequence[Control],
        at: int,
        receipt_seconds: float = math.inf,
    ) -> None:
        self._workspace, self._stored, self._controls, self._at = workspace, stored, controls, at
        self._snapshot, self._settings, self._receipt_seconds = stored.snapshot, workspace.settings, receipt_seconds
        self._loaded: dict[Hashable, Any] = {}

    def evaluate(self, control: Control, release: Release | None = None) -> ControlResult:
        return evaluate(control, self._rows, self._at, release, self._settings)

    def _rows(self, control: Control) -> Rows:
        since = self._at - control.window
        if control.state:
            return self._once((control.state, control.policy, since), lambda: self._states(control, since))
        if control.model in ("metric", "annotation"):
            key = (control.model, control.source, since, _reviews_named(control))
            return self._once(key, lambda: self._scores(control, since))
        table = self._once("spans", self._spans) if control.model == "span" else self._once("traces", self._traces)
        kind = models.ThreadRows if control.model == "thread" else Rows
        return self._once((control.model, since), lambda: kind(kept(table, integers(table["start"], 0) >= since)))

    def _once(self, key: Hashable, load: Callable[[], Loaded]) -> Loaded:
        """A load that failed is not tried again for each control that needs it."""
        if key not in self._loaded:
            try:
                self._loaded[key] = load()
            except Exception as error:
                self._loaded[key] = error
        if isinstance(loaded := self._loaded[key], Exception):
            raise loaded
        return loaded  # type: ignore[no-any-return]

    def _of(self, *names: str) -> list[Control]:
        return [control for control in self._controls if control.model in names and not control.state]

    def _since(self, controls: Iterable[Control]) -> int:
        return self._at - max(control.window for control in controls)

    def _traces(self) -> pa.Table:
        controls = self._of("trace", "thread")
        columns = {*_OF_EVERY_TRACE, "project", "thread_id", "unpriced_models", *_columns(controls, TRACE_FIELDS)}
        since = self._since(controls)
        traces = models.with_threads(traces_between(self._snapshot, columns, since, self._at, _PRODUCTION))
        if all(control.column != "passed" for control in controls):
            return traces
        of_traces = (pc.field("target") == "trace") & (pc.field("kind") == "metric")
        # A day earlier too, since a score's clock may be behind its trace's, or give the date alone.
        scores = stored_scores(self._snapshot, since - DAY, self._at, of_traces)
        return models.with_passes(traces, scores, self._settings.score_thresholds)

    def _spans(self) -> pa.Table:
        controls, index = self._of("span"), self._stored.index
        columns = {"stream", "release", *_columns(controls, [*SPANS.schema.names, *models.USAGE_COLUMNS])}
        since = self._since(controls)
        first_day = int(index["day_start"].to_numpy().min(initial=since, where=index["last_end"].to_numpy() >= since))
        inherited = columns & (models.INHERITED | models.OWN_OR_INHERITED)
        traces = traces_between(
            self._snapshot,
            {*_OF_EVERY_TRACE, "trace_key", "end", *inherited},
            first_day,
            self._at,
            _PRODUCTION & (pc.field("end") >= since),
        )
        needed = {*_OF_EVERY_SPAN, *stored_columns(columns - models.INHERITED), *["name"] * ("tool" in columns)}
        needed |= {*_OF_USAGE} if models.USAGE_COLUMNS & columns else set()
        needed |= {"parent_id"} if needed & {"tags", "metadata"} else set()
        read = [name for name in STORED_SPANS.schema.names if name in needed]
        keys = integers(traces["trace_key"], 0)

        def rows_of(group: TraceGroup) -> pa.Table:
            stored = self._snapshot.folder.read(STORED_SPANS, group.files, read, group.keys, LABELS)
            spans = Spans(STORED_SPANS.arrow({name: stored[name] for name in read}), self._settings)
            return models.span_table(spans, traces.filter(among(keys, group.keys)), columns, since, self._at)

        groups = list(Places.of(self._snapshot, keys).groups(self._snapshot)) if len(keys) else []
        with ThreadPoolExecutor(worker_count()) as pool:
            return pa.concat_tables(pool.map(rows_of, groups or [TraceGroup(keys, [], set(), 0)]))

    def _scores(self, control: Control, since: int) -> Rows:
        wanted = pc.field("kind") == control.model
        if control.source not in (None, "test_run"):  # the scores of an experiment's traces are a test run's too
            wanted &= pc.field("target") == control.source
        elif control.source:
            wanted &= pc.field("target") != "thread"
        scores = stored_scores(self._snapshot, since, self._at, wanted, _reviews_named(control))
        scores = with_traces_of_spans(self._snapshot, scores, self._at)
        alike = (other.terms for other in self._of(control.model) if other.source == control.source)
        columns = {*_OF_EVERY_TRACE, *TRACE_COLUMNS, "trace_key", *columns_read(alike, TRACE_FIELDS)}
        thread_ids = scores["thread_id"].filter(pc.equal(scores["target"], "thread"))
        theirs = with_ids(thread_ids) if len(thread_ids) else None
        traces = traces_named(self._snapshot, columns, self._at, scores["trace_id"], theirs)
        traces = with_ends_at(self._snapshot, traces, self._at) if len(thread_ids) else traces
        return models.score_rows(scores, traces, control.source, self._settings.score_thresholds, self._at)

    def _states(self, control: Control, since: int) -> Rows:
        threads = self._evidence.threads
        in_window = threads.dated >= since
        audited, in_state, in_another = np.zeros((3, len(threads)), bool)
        for policy in self._evidence.audit.policies(control.policy):
            covered, states = self._audit(policy, control.state)
            audited |= covered
            matches = states == STATES.index(str(control.state))
            in_state |= covered & matches
            in_another |= covered & ~matches
        if control.state == "verified":  # one good score must not hide a poor or a missing one
            in_state &= ~in_another
        return models.StateRows(threads, audited & in_window, in_state)

    def _audit(self, policy: ThreadPolicy, state: str | None) -> tuple[Flags, NDArray[np.int8]]:
        """The threads that it covers and their places in `STATES`, which is little to keep for each of many scores."""
        if state not in _DECIDED_BY_RECEIPTS:  # asking is slow, and the alert sensor looks twice a minute
            policy = policy.model_copy(update={"receipt_function": None})

        def load() -> tuple[Flags, NDArray[np.int8]]:
            found = self._evidence.under(policy)
            return found.covered, np.asarray(pc.index_in(found.rows["state"], pa.array(STATES)), np.int8)

        return self._once(policy, load)

    @cached_property
    def _evidence(self) -> Evidence:
        controls = [control for control in self._controls if control.state]
        ids = pa.chunked_array(thread_ids_between(self._snapshot, self._since(controls), self._at), pa.string())
        cuts = [control.terms for control in controls]
        audit = Audit(
            self._workspace, self._snapshot, self._at, cuts, of_releases=True, receipt_seconds=self._receipt_seconds
        )
        return Evidence(audit, with_ids(ids))


def _columns(controls: Sequence[Control], available: Sequence[str]) -> set[str]:
    aggregated = {control.column for control in controls if control.key or control.column in available}
    return aggregated | columns_read((control.terms for control in controls), available)


def _reviews_named(control: Control) -> tuple[str, ...]:
    """Reviews of detections are no ratings by users, so they count only where the cut asks for them."""
    named = (value for term in control.terms.only("name").terms if not term.negated for value in term.values)
    return tuple(name for name in named if name.startswith(REVIEW_PREFIX))
