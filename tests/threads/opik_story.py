"""Writes `opik_story.json`: one thread as Opik's REST API gives it over time, built with the SDK's own models.

The SDK's dependencies clash with ours, so run this in an environment of its own:

    OPIK_SENTRY_ENABLE=false uv run --no-project --with opik==2.2.122 tests/threads/opik_story.py
"""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from opik.rest_api import types

START = datetime(2026, 9, 1, 10, tzinfo=UTC)
PROJECT = "01990000-0000-7000-8000-00000000aaaa"
THREAD = "order-1042"


def minute(number):
    return START + timedelta(minutes=number)


def page(model, *content):
    return json.loads(model(page=1, size=len(content), total=len(content), content=list(content)).json())


def turn(number, at):
    trace_id = f"01990000-0000-7000-8000-00000000000{number}"
    shared = {"project_id": PROJECT, "start_time": minute(at), "end_time": minute(at + 1), "input": {"ask": "Where?"}}
    trace = types.TracePublic(id=trace_id, name="chat", thread_id=THREAD, **shared)
    span_id = f"01990000-0000-7000-8000-00000000010{number}"
    span = types.SpanPublic(id=span_id, trace_id=trace_id, project_name="shop", name="answer", type="llm", **shared)
    return [page(types.TracePagePublic, trace), page(types.SpanPagePublic, span)]


def thread(turns, ended, status, value, scored):
    score = types.FeedbackScore(
        name="coherence", value=value, source="online_scoring", created_at=minute(17), last_updated_at=minute(scored)
    )
    times = {"start_time": START, "end_time": minute(ended)}
    fields = {"status": status, "number_of_messages": 2 * turns, "feedback_scores": [score]}
    return [page(types.TraceThreadPage, types.TraceThread(id=THREAD, project_id=PROJECT, **times, **fields))]


if __name__ == "__main__":
    story = {
        "first turn": turn(1, 0),
        "scored": thread(1, 1, "inactive", 0.9, 17),
        "second turn": turn(2, 30) + thread(2, 31, "active", 0.9, 17),
        "scored again": thread(2, 31, "inactive", 0.8, 48),
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(story, indent=1) + "\n")
