"""OTLP/JSON. The standard spelling, which is most of all input, is decoded straight into structs."""

import re
from typing import Any

import msgspec

from behaviour_assets.readers.otlp_variants import any_value
from behaviour_assets.readers.raw import READ_EVENTS, RawSpans, is_error
from behaviour_assets.readers.records import Place
from behaviour_assets.readers.values import Json

STANDARD_START = re.compile(rb'\{\s*"resourceSpans"')


class _Node(msgspec.Struct, gc=False, rename="camel"):
    """Untracked by the garbage collector, which would otherwise take longer than the parser."""


class _Value(_Node):
    string_value: str | None = None
    int_value: str | int | None = None
    double_value: float | str | None = None
    bool_value: bool | None = None
    array_value: Json | None = None
    kvlist_value: Json | None = None
    bytes_value: str | None = None


class _Attribute(_Node):
    key: str
    value: _Value


class _Event(_Node):
    name: str = ""
    time_unix_nano: str | int | None = None
    attributes: tuple[_Attribute, ...] = ()


class _Status(_Node, frozen=True):
    code: int | str = 0
    message: str = ""


class _Span(_Node):
    trace_id: str
    span_id: str
    start_time_unix_nano: str | int
    end_time_unix_nano: str | int | None = None
    parent_span_id: str | None = None
    name: str | None = None
    attributes: tuple[_Attribute, ...] = ()
    events: tuple[_Event, ...] = ()
    status: _Status = _Status()


class _Scope(_Node):
    spans: list[_Span] = []


class _Resource(_Node):
    attributes: tuple[_Attribute, ...] = ()


class _ResourceSpans(_Node):
    scope_spans: list[_Scope]
    resource: _Resource | None = None


class Request(_Node, forbid_unknown_fields=True):
    resource_spans: list[_ResourceSpans]


decode_request = msgspec.json.Decoder(Request).decode


def add_request(request: Request, place: Place, raw: RawSpans) -> None:
    for group in request.resource_spans:
        spans = [span for scope in group.scope_spans for span in scope.spans]
        raw.add_resource(_values(group.resource.attributes) if group.resource else {}, len(spans))
        columns = raw.attributes
        for row, span in enumerate(spans, len(raw)):
            for attribute in span.attributes:
                column = columns[attribute.key]
                if column is not None:
                    value = attribute.value
                    column[row] = value.string_value or value.int_value or value.double_value or _value(value)
            if span.status.code and is_error(span.status.code):
                raw.add_failure(row, span.status.message)
            for event in span.events:
                if event.name in READ_EVENTS:
                    raw.add_event(row, event.name, event.time_unix_nano, _values(event.attributes))
        raw.places += [place] * len(spans)
        raw.trace_ids += [span.trace_id for span in spans]
        raw.span_ids += [span.span_id for span in spans]
        raw.parent_ids += [span.parent_span_id for span in spans]
        raw.names += [span.name for span in spans]
        raw.starts += [span.start_time_unix_nano for span in spans]
        raw.ends += [span.end_time_unix_nano for span in spans]


def _values(attributes: tuple[_Attribute, ...]) -> Json:
    return {attribute.key: _value(attribute.value) for attribute in attributes}


def _value(value: _Value) -> Any:
    if value.array_value is not None:
        return any_value({"arrayValue": value.array_value})
    if value.kvlist_value is not None:
        return any_value({"kvlistValue": value.kvlist_value})
    for scalar in (value.string_value, value.int_value, value.double_value, value.bool_value):
        if scalar is not None:
            return scalar
    return value.bytes_value
