"""LangSmith's runs and feedback, from its API, its bulk export and what its SDK sends."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from behaviour_assets.analysis.arrays import Flags
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Inner, Records, Refusal
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.usage import without_zeros
from behaviour_assets.readers.values import Json, listed, mapping

_START_IN_ORDER = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\d{1,9})Z")
_USAGE_PLACES = (
    ("usage_metadata",),
    ("generations", 0, 0, "message", "kwargs", "usage_metadata"),
    ("llm_output", "token_usage"),
    ("usage",),
)
_MODEL_PLACES = (("llm_output", "model_name"), ("model",))


def read_runs(runs: Records, conventions: Conventions) -> Iterator[Inner | RawSpans]:
    """From the API, which gives feedback as records of its own."""
    yield _spans(runs, conventions)
    yield Inner(read_runs, runs.nested("child_runs", listing=listed)[0])


def read_runs_with_averages(runs: Records, conventions: Conventions) -> Iterator[Inner | RawSpans | Rows | Refusal]:
    """From the bulk export, which has only the average of each key of feedback."""
    yield (raw := _spans(runs, conventions))
    yield from _averaged_feedback(runs, raw)
    yield Inner(read_runs_with_averages, runs.nested("child_runs", listing=listed)[0])


def _spans(runs: Records, conventions: Conventions) -> RawSpans:
    """A run may come in two records, one for its start and one for its end."""
    get = runs.column
    parents = get("parent_run_id").otherwise(get("parent_run_ids").map(lambda ids: (listed(ids) or [None])[-1]))
    traces = get("trace_id").otherwise(get("id").only(~parents.present))
    raw = RawSpans.of(runs, conventions, traces, get("id"), parents)
    starts = get("start_time")
    raw.starts = starts.otherwise(get("dotted_order").only(~starts.present).map(_start_in)).spread()
    kinds = get("run_type").map(lambda kind: kind.lower() if kind else None)
    metadata = runs.objects("extra").key("metadata").otherwise(get("metadata")).objects()
    failed = get("error").test(bool) | get("status").test(lambda status: status in ("error", "ERROR"))
    raw.add_failures(failed, get("error"))
    raw.attributes.put_columns(
        {
            "@kind": kinds,
            "@is_update": Coded.same(True, ~kinds.present),
            "@project": get("session_name", "project_name", "session_id", "project_id"),
            "@thread_id": get("thread_id"),
            "@experiment": Coded.same(True, get("reference_example_id").present),
            "@tags": get("tags"),
            "@metadata": metadata,
            # With `hide_inputs` every run has {}. A LangChain tool with no arguments has {"input": "{}"}.
            "@input": get("inputs").filled(),
            "@output": get("outputs"),
            "@cost": without_zeros(get("total_cost")),
            "@input_cost": without_zeros(get("prompt_cost")),
            "@output_cost": without_zeros(get("completion_cost")),
        }
    )
    _put_usage(raw, runs, ~kinds.test(lambda kind: kind != "llm"), metadata)
    return raw


def read_feedback(feedback: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    runs, traces, threads = feedback.get("run_id"), feedback.get("trace_id"), feedback.get("feedback_thread_id")
    runs = [None if thread else run for run, thread in zip(runs, threads, strict=True)]
    return canonical_scores(
        feedback.places,
        score_id=feedback.get("id"),
        name=feedback.get("key"),
        value=feedback.get("score", "value"),
        label=feedback.get("value"),
        human=[mapping(source).get("type") == "app" for source in feedback.get("feedback_source")],
        time=feedback.get("modified_at", "created_at"),
        trace_id=[(trace or run) if run else None for run, trace in zip(runs, traces, strict=True)],
        span_id=[run if trace and run != trace else None for run, trace in zip(runs, traces, strict=True)],
        thread_id=threads,
        # Feedback on a whole experiment names only its project.
        test_run_id=[
            None if run or thread else project
            for run, thread, project in zip(runs, threads, feedback.get("session_id"), strict=True)
        ],
    )


def _put_usage(raw: RawSpans, runs: Records, may_be_model: Flags, metadata: Coded) -> None:
    """The server lifts usage out of a model's reply. What the SDK sent still has it inside."""
    prompt, completion = runs.column("prompt_tokens"), runs.column("completion_tokens")
    is_lifted = without_zeros(prompt).present | without_zeros(completion).present
    details = runs.objects("prompt_token_details").only(is_lifted)
    replies = runs.column("outputs").only(may_be_model & ~is_lifted).objects()
    stated = metadata.only(may_be_model & ~is_lifted).key("usage_metadata").filled()
    usage = stated.otherwise(replies.map(partial(_found, _USAGE_PLACES))).objects()
    raw.attributes.put_columns(
        {
            "@input_tokens": prompt.only(is_lifted),
            "@output_tokens": completion.only(is_lifted),
            "@usage": details.map(lambda given: {"input_token_details": given.get("raw") or given}).otherwise(usage),
            "@costs": usage.map(lambda given: {key: given[key] for key in given if key.endswith("_cost")} or None),
            "@model": replies.only(usage.present).map(partial(_found, _MODEL_PLACES)),
        }
    )


def _found(places: tuple[tuple[str | int, ...], ...], reply: Json) -> Any:
    for place in places:
        value: Any = reply
        try:
            for step in place:
                value = value[step]
        except (LookupError, TypeError):
            continue
        if value:
            return value
    return None


def _start_in(dotted_order: str) -> str | None:
    match = _START_IN_ORDER.match(dotted_order.rpartition(".")[2])
    return "{}-{}-{}T{}:{}:{}.{}".format(*match.groups()) if match else None


def _averaged_feedback(runs: Records, raw: RawSpans) -> Iterator[Rows | Refusal]:
    found = [
        (row, name, mapping(figures).get("avg"))
        for row, stats in runs.objects("feedback_stats").items()
        for name, figures in stats.items()
        if mapping(figures).get("avg") is not None
    ]
    if not found:
        return
    rows, names, values = zip(*found, strict=True)
    traces, spans, parents, starts, ends = raw.identities()
    yield from canonical_scores(
        [raw.places[row] for row in rows],
        score_id=[f"langsmith/{spans[row]}/{name}" for row, name in zip(rows, names, strict=True)],
        name=list(names),
        value=list(values),
        time=[ends[row] or starts[row] for row in rows],
        trace_id=[traces[row] for row in rows],
        span_id=[spans[row] if parents[row] else None for row in rows],
    )
