"""Makes one record of a score that was delivered several times, and says which scores pass."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import Flags, Integers, Numbers, Values, encode, integers, numbers
from behaviour_assets.model.inputs import SCORES
from behaviour_assets.model.settings.controls import ScoreThreshold


def merge_scores(deliveries: pa.Table) -> pa.Table:
    """The latest reading holds, then the later time; then a value beats none, and the greater value wins."""
    scores = deliveries.select(SCORES.schema.names)
    identity = _identities(scores)
    repeated = np.bincount(identity)[identity] > 1
    if not repeated.any():
        return scores
    rows = np.flatnonzero(repeated)
    for name in ("reading", "time"):
        rank = integers(deliveries[name], 0)[rows]
        rows = rows[rank == greatest(identity[rows], rank, len(identity))[identity[rows]]]
    best = scores.take(rows).append_column("identity", [identity[rows]]).group_by("identity", use_threads=False)
    merged = best.aggregate([(name, "max") for name in scores.column_names])
    return pa.concat_tables(
        [scores.filter(~repeated), SCORES.arrow({n: merged[f"{n}_max"] for n in scores.column_names})]
    )


def pass_flags(scores: pa.Table, thresholds: Mapping[str, ScoreThreshold]) -> Numbers:
    """1 for a pass, 0 for a failure, and NaN for a score that has neither a flag nor a threshold."""
    passed, values = numbers(scores["passed"]).copy(), numbers(scores["value"])
    named = integers(pc.index_in(scores["name"], pa.array(thresholds, pa.string())), len(thresholds))
    for number, rule in enumerate(thresholds.values()):
        rows = (named == number) & np.isnan(passed) & ~np.isnan(values)
        passed[rows] = is_acceptable(values[rows], rule.threshold, rule.better)
    return passed


def is_acceptable(values: Numbers, threshold: float, better: str) -> Flags:
    return values >= threshold if better == "higher" else values <= threshold


def greatest(group: Integers, values: Integers, groups: int) -> Integers:
    """For each group its greatest value, or -1 if it has none. No value may be negative."""
    found = np.full(groups, -1)
    np.maximum.at(found, group, values)
    return found


def _identities(scores: pa.Table) -> Integers:
    """A code for each score: by its id, else by its target, name, kind and time."""
    has_id = scores["score_id"].is_valid()
    parts: list[Values] = [scores[name] for name in ("thread_id", "trace_id", "span_id", "test_run_id", "time", "name")]
    parts.append(scores["kind"])
    if pc.any(has_id).as_py():
        parts = [scores["score_id"], *(pc.if_else(has_id, None, part) for part in parts)]
    # A trace id is the same trace in any project, but a thread's or a test run's is not.
    parts.append(pc.if_else(scores["trace_id"].is_valid(), None, scores["project"]))
    identity = np.zeros(len(scores), np.int64)
    for part in parts:
        if part.null_count < len(part):
            codes, distinct = encode(part)
            if len(distinct) == len(scores):
                return codes
            identity, combinations = encode(pa.array(identity * (len(distinct) + 1) + codes))
            if len(combinations) == len(scores):
                break
    return identity
