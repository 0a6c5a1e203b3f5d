"""Langfuse's traces, observations and scores, from its API, its UI and its blob export."""

from collections.abc import Iterator
from typing import Any

from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Records, Refusal, first_of
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.usage import without_zeros
from behaviour_assets.readers.values import Json, Values, listed, mapping, number

_TRACE_KEYS = {
    "langfuse.release": "release",
    "langfuse.environment": "environment",
    "langfuse.session.id": "session_id",
    "langfuse.user.id": "user_id",
    "langfuse.experiment.id": "experiment_id",
    "@tags": "tags",
    "@input": "input",
    "@output": "output",
}
_DOTTED = ("resourceAttributes.", "attributes.")


def read_downloads(downloads: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    """The UI's download of one trace: the trace, with its observations beside it."""
    traces = [
        {**trace, "observations": observations, "scores": scores or trace.get("scores")}
        for trace, observations, scores in zip(*map(downloads.get, ("trace", "observations", "scores")), strict=True)
    ]
    return read_traces(Records.of(traces, downloads.places), conventions)


def read_traces(traces: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    raw = RawSpans.of_trace_records(traces, conventions)
    _put_trace_fields(raw, traces)
    raw.attributes.put_columns({"@version": traces.column("version")})
    yield raw
    # A list of traces names its observations and scores by id only.
    observations, of_trace = traces.nested("observations", listing=_objects)
    if len(observations):
        spans = _observations(observations, conventions, has_trace_fields=True)
        spans.inherit(raw, of_trace, "langfuse.release", "@project")
        yield spans
    yield from read_scores(traces.nested("scores", listing=_objects)[0], conventions)


def read_observations(observations: Records, conventions: Conventions) -> Iterator[RawSpans]:
    yield _observations(observations, conventions, has_trace_fields=True)


def read_bare_observations(observations: Records, conventions: Conventions) -> Iterator[RawSpans]:
    """The release is in another file, and an observation's own version must not take its place."""
    yield _observations(observations, conventions, has_trace_fields=False)


def read_scores(scores: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    subjects = [mapping(subject) for subject in scores.get("subject")]

    def subject(kind: str) -> Values:
        return [given.get("id") if str(given.get("kind")).lower() == kind else None for given in subjects]

    types = [str(name).upper() for name in scores.get("data_type")]
    values = list(zip(types, scores.get("value"), scores.get("config_id"), strict=True))
    in_subject = [given.get("traceId") or given.get("trace_id") for given in subjects]
    return canonical_scores(
        scores.places,
        score_id=scores.get("id"),
        project=scores.get("project_id"),
        name=scores.get("name"),
        value=[value if _is_a_figure(type_, value, config) else None for type_, value, config in values],
        passed=[value if type_ == "BOOLEAN" else None for type_, value, _ in values],
        label=scores.get("string_value", "value"),
        human=[source == "ANNOTATION" for source in scores.get("source")],
        time=scores.get("updated_at", "timestamp"),
        span_id=first_of(scores.get("observation_id"), subject("observation")),
        trace_id=first_of(scores.get("trace_id"), subject("trace"), in_subject),
        thread_id=first_of(scores.get("session_id"), subject("session")),
        test_run_id=first_of(scores.get("dataset_run_id"), subject("experiment")),
    )


def _is_a_figure(type_: str, value: Any, config: Any) -> bool:
    """A category with no configuration, and free text, carry a 0 that means nothing."""
    return bool(config or number(value)) if type_ == "CATEGORICAL" else type_ not in ("TEXT", "CORRECTION")


def _objects(items: Any) -> list[Json]:
    return [item for item in listed(items) if isinstance(item, dict)]


def _observations(observations: Records, conventions: Conventions, *, has_trace_fields: bool) -> RawSpans:
    get = observations.column
    raw = RawSpans.of(observations, conventions, get("trace_id"), get("id"), get("parent_observation_id"))
    metadata = _put_trace_fields(raw, observations)
    columns = {
        "@kind": _kinds(get("type"), metadata),
        "@model": get("model", "provided_model_name"),
        "langfuse.observation.level": get("level"),
        "@error_text": get("status_message"),
        "@usage": get("usage_details").filled().otherwise(get("usage").filled()),
        "@input_tokens": without_zeros(get("input_usage", "prompt_tokens")),
        "@output_tokens": without_zeros(get("output_usage", "completion_tokens")),
        "@costs": get("cost_details").filled(),
        "@cost": without_zeros(get("total_cost", "calculated_total_cost")),
        "@input_cost": without_zeros(get("input_cost", "calculated_input_cost")),
        "@output_cost": without_zeros(get("output_cost", "calculated_output_cost")),
    }
    raw.attributes.put_columns(columns | ({"@version": get("version")} if has_trace_fields else {}))
    return raw


def _kinds(types: Coded, metadata: Coded) -> Coded:
    """Older exports type LangChain's tool runs as plain spans. Only they carry a colour and their inputs."""
    is_tool = metadata.test(lambda given: "color" in given and ("inputs" in given or "tool_call_id" in given))
    return Coded.same("TOOL", types.only(is_tool).test(lambda type_: type_ == "SPAN")).otherwise(types)


def _put_trace_fields(raw: RawSpans, records: Records) -> Coded:
    """What came in through OpenTelemetry keeps its attributes in the metadata, nested or with dotted keys."""
    metadata = records.objects("metadata").used()
    if any(key.startswith(_DOTTED) for key in set().union(*metadata.values)):
        raw.attributes.put_objects(metadata.map(_undotted))
    raw.attributes.put_objects(metadata.key("attributes"))
    raw.add_resources(metadata.key("resourceAttributes").merged().objects())
    raw.attributes.put_columns({key: records.column(name) for key, name in _TRACE_KEYS.items()})
    raw.attributes.put_columns({"@metadata": metadata, "@project": records.column("project_id")})
    return metadata


def _undotted(metadata: Json) -> Json:
    return {key.partition(".")[2]: metadata[key] for key in sorted(metadata) if key.startswith(_DOTTED)}
