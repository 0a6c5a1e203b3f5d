"""Reviews of detections. Each is an annotation score on the trace, and so outlives the detection's row."""

import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.api.reader import Reader
from behaviour_assets.api.scores import REVIEW_PREFIX, STORED_SCORES
from behaviour_assets.api.stored_trace import StoredTrace, find_trace
from behaviour_assets.api.work import Progress, Work, no_progress, working
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.store.snapshot import Snapshot, matching

REVIEW_WORDS = {"real-change": "Real change", "not-a-problem": "Not a problem"}

_RETRY_SECONDS = 0.1


class Review(NamedTuple):
    trace_id: str
    behaviour: Behaviour
    span_id: str | None
    judgement: str
    """A key of `REVIEW_WORDS`."""


class StoreBusyError(BehaviourError):
    """A run holds the store, and the caller would not wait for it any longer."""


class Reviews(Workspace):
    def review(
        self,
        trace_id: str,
        counter: str,
        judgement: str,
        *,
        patience: float | None = None,
        progress: Progress = no_progress,
    ) -> list[Review]:
        """Records `real-change` or `not-a-problem` for a detection, in place of any earlier review of it.

        `counter` is `ID:KEY`, or `ID` for each of the trace's detections of that counter. A run that is under way is
        waited for: for `patience` seconds, or by default until it ends.
        """
        if judgement not in REVIEW_WORDS:
            raise BehaviourError(f"a review is {' or '.join(REVIEW_WORDS)}, not {judgement!r}")
        named, reader = Behaviour.parse(counter), Reader(self)
        trace = find_trace(reader, trace_id)
        spans = _reviewable(reader.snapshot, trace)
        reviews = [Review(trace.id, found, span, judgement) for found, span in spans.items() if named.covers(found)]
        if not reviews:
            others = f"it has {', '.join(sorted(map(str, spans)))}" if spans else "it has none"
            raise BehaviourError(f"trace {trace.id} has no detection of {named}; {others}")

        deadline = time.monotonic() + (patience or 0)
        while True:
            try:
                with working(self, progress if patience is None else _give_up) as work:
                    _store(work, reviews, trace.fields["project"])
                return reviews
            except StoreBusyError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RETRY_SECONDS)


def stored_reviews(snapshot: Snapshot, trace_ids: Collection[str]) -> dict[tuple[str, Behaviour], Review]:
    """The review that holds for each trace and behaviour."""
    is_review = pc.starts_with(pc.field("name"), REVIEW_PREFIX)
    # Most files hold metric results alone, which their narrowest column tells.
    files = [
        file
        for file in (snapshot.files(STORED_SCORES) if len(trace_ids) else ())
        if len(matching(snapshot.folder.read(STORED_SCORES, [file], ["name"]), is_review))
    ]
    wanted = is_review & pc.field("trace_id").isin(pa.array(trace_ids, pa.string()))
    rows = [row for file in files for row in matching(snapshot.folder.read(STORED_SCORES, [file]), wanted).to_pylist()]
    reviews = filter(None, map(_review_in, sorted(rows, key=lambda row: (row["time"], row["batch"]))))
    return {(review.trace_id, review.behaviour): review for review in reviews}


def _reviewable(snapshot: Snapshot, trace: StoredTrace) -> dict[Behaviour, str | None]:
    """Each with its span. A review can be changed even when its row has gone."""
    reviewed = {review.behaviour: review.span_id for review in stored_reviews(snapshot, [trace.id]).values()}
    return reviewed | {Behaviour(row["counter"], row["key"]): row["span_id"] for row in trace.detections}


def _score_id(trace_id: str, behaviour: Behaviour | str) -> str:
    """The name has no room for the key, so the id carries it."""
    return f"{REVIEW_PREFIX}{trace_id}.{behaviour}"


def _review_in(score: Mapping[str, Any]) -> Review | None:
    """None for another tool's score that happens to have such a name."""
    head, _, behaviour = (score["score_id"] or "").partition(_score_id(score["trace_id"], ""))
    try:
        reviewed = Behaviour.parse("" if head else behaviour)
    except BehaviourError:
        return None
    return Review(score["trace_id"], reviewed, score["span_id"], "real-change" if score["value"] else "not-a-problem")


def _store(work: Work, reviews: list[Review], project: str | None) -> None:
    manifest = work.writer.manifest
    if manifest.assembled_batch == manifest.last_batch:
        manifest.assembled_batch += 1  # this batch brings no span
    manifest.last_batch += 1
    arrival = {"batch": manifest.last_batch, "reading": manifest.reading, "taken_at": work.now}
    rows = [
        {
            "score_id": _score_id(review.trace_id, review.behaviour),
            "name": REVIEW_PREFIX + review.behaviour.counter,
            "kind": "annotation",
            "value": float(review.judgement == "real-change"),
            "time": work.now,
            "target": "span" if review.span_id else "trace",
            "trace_id": review.trace_id,
            "span_id": review.span_id,
            "project": project,
            **arrival,
        }
        for review in reviews
    ]
    # Deleted, not just outdated: the later review must win even if its machine's clock is behind.
    work.writer.delete(STORED_SCORES, pc.field("score_id").isin([row["score_id"] for row in rows]), ["score_id"])
    work.writer.append(STORED_SCORES, STORED_SCORES.from_rows(rows))
    work.writer.publish()


def _give_up(_what: str, _done: int, _total: int) -> None:
    raise StoreBusyError("a run or a backfill is writing to the store, so the review was not saved; try again shortly")
