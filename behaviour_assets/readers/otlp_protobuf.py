"""OTLP as protobuf. Imported only when such a file is met."""

from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from behaviour_assets.readers import otlp_variants
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.raw import READ_EVENTS, RawSpans, is_error
from behaviour_assets.readers.records import Place
from behaviour_assets.readers.values import Json


def add_message(message: bytes, place: Place, intake: Intake) -> None:
    """Nothing in a message names its signal, but logs and metrics do not parse as spans that have a start."""
    traces = _parsed(TracesData, message)
    scopes = [scope for group in traces.resource_spans for scope in group.scope_spans] if traces else []
    if traces and (not scopes or any(span.start_time_unix_nano for scope in scopes for span in scope.spans)):
        _add_traces(traces, place, intake.messages)
    elif logs := _parsed(LogsData, message):
        intake.add_record(otlp_variants.read_logs, MessageToDict(logs), place)
    elif _parsed(MetricsData, message):
        intake.note(place[0], "its metrics were passed over")
    else:
        intake.reject(place, "not a valid OTLP protobuf message")


def _parsed(type_: Any, message: bytes) -> Any:
    try:
        return type_.FromString(message)
    except DecodeError:
        return None


def _add_traces(traces: Any, place: Place, raw: RawSpans) -> None:
    for group in traces.resource_spans:
        spans = [span for scope in group.scope_spans for span in scope.spans]
        raw.add_resource(_values(group.resource.attributes), len(spans))
        columns = raw.attributes
        for row, span in enumerate(spans, len(raw)):
            for attribute in span.attributes[:]:  # a slice is walked without raising at its end
                column = columns[attribute.key]
                if column is not None:
                    value = attribute.value
                    column[row] = value.string_value or value.int_value or _value(value)
            if is_error(span.status.code):
                raw.add_failure(row, span.status.message)
            for event in span.events[:]:
                if event.name in READ_EVENTS:
                    raw.add_event(row, event.name, event.time_unix_nano, _values(event.attributes))
        raw.places += [place] * len(spans)
        raw.trace_ids += [span.trace_id.hex() for span in spans]
        raw.span_ids += [span.span_id.hex() for span in spans]
        raw.parent_ids += [span.parent_span_id.hex() for span in spans]
        raw.names += [span.name for span in spans]
        raw.starts += [span.start_time_unix_nano for span in spans]
        raw.ends += [span.end_time_unix_nano for span in spans]


def _values(attributes: Any) -> Json:
    return {attribute.key: _value(attribute.value) for attribute in attributes}


def _value(value: Any) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _values(value.kvlist_value.values)
        case "bytes_value":
            return value.bytes_value.hex()
        case None:
            return None
        case scalar:
            return getattr(value, scalar)
