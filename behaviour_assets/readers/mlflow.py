"""MLflow's traces, as `Trace.to_json` and `search_traces` give them, with their assessments."""

from collections.abc import Iterator

import numpy as np

from behaviour_assets.analysis.arrays import first_rows
from behaviour_assets.readers.coded import Coded, objects_of
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_variants import attribute_map, flat_spans
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Records, Refusal
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.values import listed, mapping


def read_traces(traces: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    infos, data = traces.inner("info"), traces.inner("data")
    if traces.column("data").only(~data.column("spans").present).test(lambda given: type(given) is not dict).any():
        raise TypeError("the data is not an object")
    spans, of_trace = data.nested("spans")
    raw = flat_spans(_from_version_2(spans) if spans.has("context") else spans, conventions)
    # The trace's fields go on its roots, whose ids are sure to be spelled like the other spans'.
    metadata = _metadata(infos).take(of_trace).only(~Coded.of(raw.parent_ids).present)
    thread, user = metadata.key("mlflow.trace.session"), metadata.key("mlflow.trace.user")
    raw.attributes.put_columns({"@metadata": metadata, "@thread_id": thread, "@user_id": user})
    yield raw
    trace_ids = Coded.of(raw.trace_ids)
    yield from _assessments(infos, trace_ids.take(first_rows(of_trace, np.flatnonzero(trace_ids.present), len(traces))))


def read_search_results(results: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    """The data frame of `search_traces`, whose `trace` column holds each trace whole."""
    return read_traces(Records.of([mapping(trace) for trace in results.get("trace")], results.places), conventions)


def _from_version_2(spans: Records) -> Records:
    get, context = spans.column, spans.inner("context")
    older = {
        "trace_id": context.column("trace_id"),
        "span_id": context.column("span_id"),
        "parent_span_id": get("parent_id"),
        "status": objects_of({"code": get("status_code"), "message": get("status_message")}),
    }
    return spans.with_columns({name: column.otherwise(get(name)) for name, column in older.items()})


def _metadata(infos: Records) -> Coded:
    pairs = zip(infos.get("trace_metadata", "request_metadata"), infos.get("tags"), strict=True)
    return Coded.of([attribute_map(given) | attribute_map(tags) for given, tags in pairs])


def _assessments(infos: Records, trace_ids: Coded) -> Iterator[Rows | Refusal]:
    """Feedback that stands. An expectation is a right answer, not a score."""
    found, of_trace = infos.nested("assessments", listing=listed)
    pairs = zip(found.get("valid"), found.objects("feedback").key("value").present, strict=True)
    standing = [row for row, (valid, has_value) in enumerate(pairs) if has_value and valid is not False]
    found, of_trace = found.take(standing), of_trace[standing]
    # A judge of a whole conversation leaves its verdict on the first trace.
    threads = [mapping(metadata).get("mlflow.trace.session") for metadata in found.get("metadata")]
    traces = trace_ids.take(of_trace).otherwise(found.column("trace_id")).by_row()
    return canonical_scores(
        found.places,
        score_id=found.get("assessment_id"),
        name=found.get("assessment_name", "name"),
        value=found.objects("feedback").key("value").by_row(),
        human=[mapping(source).get("source_type") == "HUMAN" for source in found.get("source")],
        time=found.get("last_update_time", "create_time", "last_update_time_ms", "create_time_ms"),
        trace_id=[None if thread else trace for trace, thread in zip(traces, threads, strict=True)],
        span_id=found.get("span_id"),
        thread_id=threads,
    )
