"""Each aggregation against loops over the very rows that were written, which share no code with the product."""

import random
import statistics
from collections import defaultdict

import pytest

from behaviour_assets.api.controls import evaluate_controls
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.controls import AGGREGATIONS
from behaviour_assets.model.times import DAY, HOUR, SECOND
from tests.controls.plain import AT, project_with, with_settings

RATES = {"small": (1, 3), "large": (5, 20)}
PRICES = {name: {"input": rates[0], "output": rates[1]} for name, rates in RATES.items()}
EDGES = [AT - back + step for back in (DAY, 6 * HOUR, 0) for step in (-1, 0, 1)]
SOURCES = ("trace", "span", "thread", "test_run")


def make_world():
    """Traces, spans and scores of every source lie on each edge, and a nanosecond to either side of it."""
    rng, spans, scores = random.Random(5), [], []
    starts = [*EDGES * 4, *(edge - SECOND for edge in EDGES), *(AT - rng.randrange(30 * HOUR) for _ in range(300))]
    for number, start in enumerate(starts):
        thread = rng.randrange(150)
        own = {
            "trace_id": f"trace-{number}",
            "release": "2" if number >= 200 or number % 2 else "1",
            "environment": "staging" if thread % 3 == 0 else "prod",
            "project": rng.choice(["shop", "bank"]),
        }
        user = f"user-{thread % 110}" if thread % 7 else None
        labels = {"thread_id": f"thread-{thread}" if thread > 10 else None, "user_id": user}
        head = own | labels | {"span_id": "root", "kind": "agent", "metadata.plan": f"plan-{thread % 90}"}
        spans.append(head | {"start": start, "end": start + rng.randrange(4 * SECOND, 60 * SECOND)})
        for step in range(1, rng.randint(2, 4)):
            began = start + step * SECOND
            span = own | {"span_id": f"step-{step}", "parent_id": "root", "start": began}
            span |= {"end": began + rng.randrange(SECOND), "error": "boom" if rng.random() < 0.15 else None}
            if rng.random() < 0.6:
                tokens = {"input_tokens": rng.randint(1, 5000), "output_tokens": rng.randint(1, 500)}
                spans.append(span | tokens | {"kind": "llm", "model": rng.choice(list(RATES))})
            else:
                spans.append(span | {"kind": "tool", "tool": "search"})
    roots = [span for span in spans if span["span_id"] == "root"]
    for source in SOURCES:
        for kind in ("metric", "annotation"):
            for time in [*EDGES * 2, *(AT - rng.randrange(30 * HOUR) for _ in range(150))]:
                of = rng.choice([root for root in roots if root["start"] < time and root["thread_id"]] or roots)
                target = {
                    "trace": {"trace_id": of["trace_id"]},
                    "span": {"trace_id": of["trace_id"], "span_id": "step-1"},
                    "thread": {"thread_id": of["thread_id"] or "unheard-of"},
                    "test_run": {"test_run_id": f"run-{len(scores)}"},
                }[source]
                score = {"name": f"score-{len(scores)}", "kind": kind, "value": round(rng.random(), 3), "time": time}
                scores.append(score | target | {"project": of["project"], "passed": rng.choice([True, False, None])})
    return spans, scores


SPANS, SCORES = make_world()
BY_TRACE = defaultdict(list)
for each in SPANS:
    BY_TRACE[each["trace_id"]].append(each)


def costs(span):
    rates = RATES.get(span.get("model"))
    return rates and (span["input_tokens"] * rates[0] / 1e6, span["output_tokens"] * rates[1] / 1e6)


def as_span(span):
    head, cost = BY_TRACE[span["trace_id"]][0], costs(span)
    seconds = (span["end"] - span["start"]) / SECOND
    return (
        head | span | {"seconds": seconds, "failed": bool(span.get("error")), "costs": cost, "cost": cost and sum(cost)}
    )


def as_trace(spans):
    head, priced = spans[0], [sum(costs(span)) for span in spans if costs(span)]
    verdicts = [
        score["passed"]
        for score in SCORES
        if source_of(score) == "trace" and score["trace_id"] == head["trace_id"]
        if score["kind"] == "metric" and score["time"] < AT and score["passed"] is not None
    ]
    return head | {
        "seconds": (head["end"] - head["start"]) / SECOND,
        "failed": any(span.get("error") for span in spans),
        "cost": sum(priced) if priced else None,
        "passed": all(verdicts) if verdicts else None,
        "thread": head["thread_id"] and (head["project"], head["thread_id"]),
    }


def source_of(score):
    return next(name for name in ("span", "trace", "thread", "test_run") if f"{name}_id" in score)


TRACES = [as_trace(spans) for spans in BY_TRACE.values()]


def traces_behind(score):
    if source_of(score) == "thread":
        return [t for t in TRACES if t["thread"] == (score["project"], score["thread_id"]) and t["start"] < AT]
    return [trace for trace in TRACES if trace["trace_id"] == score.get("trace_id") and trace["start"] < AT]


def rows_of(model, source, window, wanted):
    def matches(row):
        return all(row[name] == value for name, value in wanted.items())

    if model in ("metric", "annotation"):
        rows = [s for s in SCORES if s["kind"] == model and AT - window <= s["time"] < AT]
        rows = [score for score in rows if source in (None, source_of(score))]
        if (model, source) == ("metric", "thread"):
            rows = [s for s in rows if all(min(trace["end"], AT) <= s["time"] for trace in traces_behind(s))]
        return [score for score in rows if not wanted or any(map(matches, traces_behind(score)))]
    rows = [row for row in (map(as_span, SPANS) if model == "span" else TRACES) if AT - window <= row["start"] < AT]
    if model == "thread":
        threads = {trace["thread"] for trace in rows if trace["thread"] and matches(trace)}
        return [trace for trace in rows if trace["thread"] in threads]
    return list(filter(matches, rows))


def known(rows, name):
    return [row[name] for row in rows if row.get(name) is not None]


def percentile(rank):
    return lambda rows: statistics.quantiles(known(rows, "seconds"), n=100, method="inclusive")[rank - 1]


PLAIN = {
    **dict.fromkeys(["trace_count", "span_count", "metric_count", "annotation_count"], len),
    **dict.fromkeys(["thread_count", "unique_threads"], lambda rows: len(set(known(rows, "thread")))),
    **dict.fromkeys(["avg_score", "avg_rating"], lambda rows: statistics.fmean(known(rows, "value"))),
    **{f"p{rank}_latency": percentile(rank) for rank in (50, 90, 99)},
    "error_rate": lambda rows: 100 * statistics.fmean(known(rows, "failed")),
    "error_count": lambda rows: sum(known(rows, "failed")),
    "pass_rate": lambda rows: 100 * statistics.fmean(known(rows, "passed")),
    "failure_rate": lambda rows: 100 * statistics.fmean(not passed for passed in known(rows, "passed")),
    "unique_end_users": lambda rows: len(set(known(rows, "user_id"))),
    "unique_metadata_values": lambda rows: len(set(known(rows, "metadata.plan"))),
    "avg_latency": lambda rows: statistics.fmean(known(rows, "seconds")),
    "total_cost": lambda rows: sum(known(rows, "cost")),
    "avg_cost": lambda rows: statistics.fmean(known(rows, "cost")),
    "input_cost": lambda rows: sum(pair[0] for pair in known(rows, "costs")),
    "output_cost": lambda rows: sum(pair[1] for pair in known(rows, "costs")),
    "input_tokens": lambda rows: sum(known(rows, "input_tokens")),
    "output_tokens": lambda rows: sum(known(rows, "output_tokens")),
    "total_tokens": lambda rows: sum(known(rows, "input_tokens")) + sum(known(rows, "output_tokens")),
    "median_score": lambda rows: statistics.median(known(rows, "value")),
}
THE_37 = [(model, name) for model, names in AGGREGATIONS.items() for name in names if not name.startswith("state_")]
SCOPES = {
    "day": (DAY, {}, {}),
    "six hours": (6 * HOUR, {}, {"window": "6h"}),
    "cut": (DAY, {"environment": "prod"}, {"cut": "environment:prod"}),
    "release": (DAY, {"release": "2"}, {"per_release": True}),
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return project_with(tmp_path_factory.mktemp("world"), SPANS, SCORES, now=AT + DAY, prices=PRICES)


def test_there_are_37():
    assert len(THE_37) == 37


@pytest.mark.parametrize(("model", "aggregation"), THE_37)
def test_an_aggregation_equals_its_plain_computation(project, model, aggregation):
    controls, expected = [], {}
    for source in {"metric": SOURCES, "annotation": (None, "span")}.get(model, [None]):
        for scope, (window, wanted, fields) in SCOPES.items():
            if source == "test_run" and wanted:
                continue  # a test run has no trace
            key = "plan" if aggregation == "unique_metadata_values" else None
            name, rows = f"{source} {scope}", rows_of(model, source, window, wanted)
            controls.append(
                {"name": name, "model": model, "aggregation": aggregation, "source": source, "key": key, "above": 1}
                | fields
            )
            expected[name] = (
                PLAIN[aggregation](rows),
                PLAIN["thread_count" if model == "thread" else "span_count"](rows),
            )
    reader = Reader(with_settings(project, controls=controls, prices=PRICES), AT)
    for result in evaluate_controls(reader, [reader.find_release("2")]):
        value, rows = expected[result.name]
        assert (result.value, result.rows) == (pytest.approx(value, rel=1e-9), rows), result
        assert result.status == ("fail" if value > 1 else "pass")
