"""LangSmith's runs and feedback, from its API, its bulk export and what its SDK sends."""

import re
from collections.abc import Iterator
from typing import Any

from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Inner, Records, Refusal, first_of
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.usage import without_zeros
from behaviour_assets.readers.values import Json, Values, listed, mapping

_START_IN_ORDER = re.compile(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)(\d{1,9})Z")
_USAGE_PLACES = (
    ("usage_metadata",),
    ("generations", 0, 0, "message", "kwargs", "usage_metadata"),
    ("llm_output", "token_usage"),
    ("usage",),
)
_MODEL_PLACES = (("llm_output", "model_name"), ("model",))


def read_runs(runs: Records, conventions: Conventions) -> Iterator[Inner | RawSpans | Rows | Refusal]:
    """A run may come in two records, one for its start and one for its end."""
    get = runs.get
    parents = first_of(
        get("parent_run_id"), [(listed(ids) or [None])[-1] if ids else None for ids in get("parent_run_ids")]
    )
    own_if_root = [None if parent else run for run, parent in zip(get("id"), parents, strict=True)]
    orders = zip(get("start_time"), get("dotted_order"), strict=True)
    raw = RawSpans.of(runs, conventions, first_of(get("trace_id"), own_if_root), get("id"), parents)
    raw.starts = [start or _start_in(order) for start, order in orders]
    kinds = [kind.lower() if kind else None for kind in get("run_type")]
    metadata = first_of([mapping(extra).get("metadata") if extra else None for extra in get("extra")], get("metadata"))
    for row, (error, status) in enumerate(zip(get("error"), get("status"), strict=True)):
        if error or status in ("error", "ERROR"):
            raw.add_failure(row, error)
    raw.attributes.put_columns(
        {
            "@kind": kinds,
            "@is_update": [True if kind is None else None for kind in kinds],
            "@project": get("session_name", "project_name", "session_id", "project_id"),
            "@thread_id": get("thread_id"),
            "@experiment": [True if example else None for example in get("reference_example_id")],
            "@tags": get("tags"),
            "@metadata": metadata,
            # With `hide_inputs` every run has {}. A LangChain tool with no arguments has {"input": "{}"}.
            "@input": [None if given == "{}" else given or None for given in get("inputs")],
            "@output": get("outputs"),
            "@cost": without_zeros(get("total_cost")),
            "@input_cost": without_zeros(get("prompt_cost")),
            "@output_cost": without_zeros(get("completion_cost")),
        }
    )
    _put_usage(raw, runs, kinds, metadata)
    yield raw
    yield from _averaged_feedback(runs, raw)
    yield Inner(read_runs, runs.nested(listed(some) if some else None for some in get("child_runs"))[0])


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


def _put_usage(raw: RawSpans, runs: Records, kinds: Values, metadata: Values) -> None:
    """The server lifts usage out of a model's reply. What the SDK sent still has it inside."""
    lifted = zip(*map(runs.get, ("prompt_tokens", "completion_tokens", "prompt_token_details")), strict=True)
    for row, ((prompt, completion, details), kind, outputs) in enumerate(
        zip(lifted, kinds, runs.get("outputs"), strict=True)
    ):
        if prompt not in (None, 0, "0", "") or completion not in (None, 0, "0", ""):
            usage = {"prompt_tokens": prompt, "completion_tokens": completion, "input_token_details": mapping(details)}
            raw.attributes.put(row, {"@usage": usage})
        elif kind in ("llm", None):
            reply = mapping(outputs)
            if usage := mapping(metadata[row]).get("usage_metadata") or _found(reply, _USAGE_PLACES):
                costs = {key: value for key, value in mapping(usage).items() if key.endswith("_cost")}
                raw.attributes.put(
                    row, {"@usage": usage, "@costs": costs or None, "@model": _found(reply, _MODEL_PLACES)}
                )


def _found(reply: Json, places: tuple[tuple[str | int, ...], ...]) -> Any:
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


def _start_in(dotted_order: str | None) -> str | None:
    match = _START_IN_ORDER.match((dotted_order or "").rpartition(".")[2])
    return "{}-{}-{}T{}:{}:{}.{}".format(*match.groups()) if match else None


def _averaged_feedback(runs: Records, raw: RawSpans) -> Iterator[Rows | Refusal]:
    """The bulk export has only each key's average. The API's runs, which have a path, come with feedback rows."""
    if runs.has("app_path"):
        return
    found = [
        (row, name, mapping(figures).get("avg"))
        for row, stats in enumerate(runs.get("feedback_stats"))
        if stats
        for name, figures in mapping(stats).items()
        if mapping(figures).get("avg") is not None
    ]
    rows = [row for row, _, _ in found]
    yield from canonical_scores(
        [raw.places[row] for row in rows],
        score_id=[f"langsmith/{raw.span_ids[row]}/{name}" for row, name, _ in found],
        name=[name for _, name, _ in found],
        value=[value for _, _, value in found],
        time=[raw.ends[row] or raw.starts[row] for row in rows],
        trace_id=[raw.trace_ids[row] for row in rows],
        span_id=[raw.span_ids[row] if raw.parent_ids[row] else None for row in rows],
    )
