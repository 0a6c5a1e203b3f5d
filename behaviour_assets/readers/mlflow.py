"""MLflow's traces, as `Trace.to_json` and `search_traces` give them, with their assessments."""

from collections.abc import Iterator

from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_variants import attribute_map, flat_spans
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Records, Refusal, first_of
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.values import Json, Values, listed, mapping


def read_traces(traces: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    infos = Records.of([mapping(info) for info in traces.get("info")], traces.places)
    spans, of_trace = traces.nested(map(_spans, traces.get("data")))
    raw = flat_spans(spans, conventions)
    # The trace's fields go on its roots, whose ids are sure to be spelled like the other spans'.
    fields = _trace_fields(infos)
    for row, parent in enumerate(raw.parent_ids):
        if not parent:
            raw.attributes.put(row, fields[of_trace[row]])
    yield raw
    yield from _assessments(infos, dict(zip(of_trace, raw.trace_ids, strict=True)))


def read_search_results(results: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    """The data frame of `search_traces`, whose `trace` column holds each trace whole."""
    return read_traces(Records.of([mapping(trace) for trace in results.get("trace")], results.places), conventions)


def _spans(data: Json) -> list[Json]:
    spans = data.get("spans") or []
    return [_from_version_2(span) if "context" in span else span for span in spans]


def _from_version_2(span: Json) -> Json:
    return {
        **span,
        **span["context"],
        "parent_span_id": span.get("parent_id"),
        "start_time_unix_nano": span.get("start_time"),
        "end_time_unix_nano": span.get("end_time"),
        "status": {"code": span.get("status_code"), "message": span.get("status_message")},
    }


def _trace_fields(infos: Records) -> list[Json]:
    fields = []
    for given, tags in zip(infos.get("trace_metadata", "request_metadata"), infos.get("tags"), strict=True):
        metadata = attribute_map(given) | attribute_map(tags)
        fields.append(
            {
                "@metadata": metadata,
                "@thread_id": metadata.get("mlflow.trace.session"),
                "@user_id": metadata.get("mlflow.trace.user"),
            }
        )
    return fields


def _assessments(infos: Records, trace_ids: dict[int, str]) -> Iterator[Rows | Refusal]:
    """Feedback that stands. An expectation is a right answer, not a score."""
    found, of_trace = infos.nested(
        [item for item in listed(some) if _stands(item)] for some in infos.get("assessments")
    )
    named: Values = [trace_ids.get(row) for row in of_trace]
    # A judge of a whole conversation leaves its verdict on the first trace.
    threads = [mapping(metadata).get("mlflow.trace.session") for metadata in found.get("metadata")]
    traces = first_of(named, found.get("trace_id"))
    return canonical_scores(
        found.places,
        score_id=found.get("assessment_id"),
        name=found.get("assessment_name", "name"),
        value=[feedback["value"] for feedback in found.get("feedback")],
        human=[mapping(source).get("source_type") == "HUMAN" for source in found.get("source")],
        time=found.get("last_update_time", "create_time", "last_update_time_ms", "create_time_ms"),
        trace_id=[None if thread else trace for trace, thread in zip(traces, threads, strict=True)],
        span_id=found.get("span_id"),
        thread_id=threads,
    )


def _stands(assessment: Json) -> bool:
    return assessment.get("valid") is not False and mapping(assessment.get("feedback")).get("value") is not None
