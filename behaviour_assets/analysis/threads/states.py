"""The state of each thread under one policy."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, flags, integers, numbers, pick
from behaviour_assets.analysis.scores import is_acceptable
from behaviour_assets.analysis.threads.evidence import Threads, kept
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.threads import ThreadPolicy
from behaviour_assets.model.threads import AUDITED_THREADS, NEXT_STEPS, STATES


class Inputs(NamedTuple):
    """Rows of the input tables. The scores are merged, and are those of threads."""

    scores: pa.Table
    decisions: pa.Table
    receipts: pa.Table

    def linked_to(self, threads: Threads) -> "Inputs":
        """Gives each row its `thread`. All are looked up in one go, since that is most of an audit's work."""
        found = threads.index.find(pa.concat_tables(rows.select(["project", "thread_id"]) for rows in self))
        parts = np.split(found, np.cumsum([len(rows) for rows in self])[:-1])
        return Inputs(*(rows.append_column("thread", pa.array(part)) for rows, part in zip(self, parts, strict=True)))


def audit(threads: Threads, inputs: Inputs, policy: ThreadPolicy) -> pa.Table:
    """Rows of `AUDITED_THREADS`, one for each thread, in the policy's cut or not. The inputs must be linked."""
    scores = _until(inputs.scores, threads)
    scores = kept(scores, flags(pc.equal(scores["name"], pa.scalar(policy.score, pa.string()))))
    receipts, decisions = _until(inputs.receipts, threads), inputs.decisions

    def latest(rows: pa.Table, time: str, rank: pa.ChunkedArray) -> Integers:
        return threads.latest(integers(rows["thread"], NONE), integers(rows[time], 0), rank)

    # Where two rows are equally late, the one that is further from green decides.
    score = latest(scores, "time", scores["value"] if policy.better == "higher" else pc.negate(scores["value"]))
    receipt = latest(receipts, "time", receipts["ok"])
    decision = latest(decisions, "taken_at", pc.invert(decisions["selected"]))
    evidence = {
        "selected": pick(decisions["selected"], decision),
        "score": pick(scores["value"], score),
        "score_time": pick(scores["time"], score),
        "receipt_ok": pick(receipts["ok"], receipt),
        "receipt_time": pick(receipts["time"], receipt),
    }
    state, changes_at = _states(threads, evidence, pick(scores["passed"], score), policy)
    return AUDITED_THREADS.arrow(
        {
            "thread_id": threads.index.thread_id,
            "project": threads.index.project,
            "policy": pa.repeat(pa.scalar(policy.score, pa.string()), len(threads)),
            "state": pa.array(STATES).take(state),
            "identity": pc.if_else(threads.is_expected, "expected", "observed"),
            "next_step": pa.array(NEXT_STEPS.values()).take(state),
            "changes_at": _times(changes_at),
            "last_turn": _times(threads.last_turn),
            "last_activity": _times(threads.last_activity),
            **{name: getattr(threads, name) for name in ("turns", "missing_turns", "stray_turns", "dated")},
            "observed_ids": threads.observed_ids,
            **evidence,
        }
    )


def check_scale(values: pa.ChunkedArray, policy: ThreadPolicy) -> None:
    """On a scale of 1 to 5, the default threshold would pass every thread."""
    low, high = pc.min_max(values).as_py().values()
    if policy.threshold is None and low is not None and (low < 0 or high > 1):
        raise BehaviourError(
            f"the score {policy.score!r} has a value of {low if low < 0 else high:g}, but the default threshold is for "
            "scores from 0 to 1: give it a `threshold` under `threads` in the settings"
        )


def _states(
    threads: Threads, evidence: dict[str, pa.Array], passed: pa.Array, policy: ThreadPolicy
) -> tuple[Integers, Integers]:
    """Each thread's place in `STATES`, and the time at which the clock will move it."""
    score, selected = numbers(evidence["score"]), evidence["selected"]
    # A label with no number is a score only if it says whether it passed.
    unscored = np.isnan(score) & flags(passed.is_null())
    acceptable = np.where(np.isnan(score), flags(passed), is_acceptable(score, policy.limit, policy.better))
    eligible_at = threads.last_activity + policy.cooldown
    overdue_at = eligible_at + policy.grace
    applies = {
        "telemetry_missing": threads.missing_turns > 0,
        "thread_fragmented": threads.stray_turns > 0,
        "active": threads.at < eligible_at,
        "coverage_excluded": np.where(selected.is_null(), unscored & (policy.sampling_rate < 1), ~flags(selected)),
        "scoring_pending": unscored & (threads.at < overdue_at),
        "scoring_overdue": unscored,
        "score_stale": integers(evidence["score_time"], NONE) < threads.last_activity,
        "quality_alert": ~acceptable,
        "outcome_unverified": ~flags(evidence["receipt_ok"])
        | (integers(evidence["receipt_time"], NONE) < threads.last_turn),
    }
    state = np.select([applies[name] for name in STATES[:-1]], range(len(STATES) - 1), STATES.index("verified"))
    waits = [state == STATES.index("active"), state == STATES.index("scoring_pending")]
    return state, np.select(waits, [eligible_at, overdue_at], NONE)


def _until(rows: pa.Table, threads: Threads) -> pa.Table:
    return kept(rows, integers(rows["time"], 0) <= threads.at)


def _times(times: Integers) -> pa.Array:
    return pa.array(times, mask=times == NONE)
