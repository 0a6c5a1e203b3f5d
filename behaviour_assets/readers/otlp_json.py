"""OTLP/JSON. The standard spelling is decoded straight into structs; its variants are first brought to that shape."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.raw import EVALUATION_EVENT, READ_EVENTS, RawSpans, is_error
from behaviour_assets.readers.records import Place, Records, Refusal, first_of
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import evaluation_event, scores_from_rows
from behaviour_assets.readers.timestamps import nanoseconds
from behaviour_assets.readers.values import Json, Values, listed, mapping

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


def read_variants(requests: Records, conventions: Conventions) -> Iterator[RawSpans]:
    """Tempo's `batches`, old and snake-case names, JavaScript's ids and integers, and attributes as a plain map."""
    groups, _ = requests.nested(some or [] for some in requests.get("resource_spans", "batches"))
    scopes, group_of = groups.nested(some or [] for some in groups.get("scope_spans", "instrumentation_library_spans"))
    spans, scope_of = scopes.nested(some or [] for some in scopes.get("spans"))
    raw = flat_spans(spans, conventions)
    raw.resources.put_each(attribute_map((resource or {}).get("attributes")) for resource in groups.get("resource"))
    raw.resource_count, raw.resource_rows = len(groups), [group_of[scope] for scope in scope_of]
    yield raw


def flat_spans(spans: Records, conventions: Conventions) -> RawSpans:
    """Span objects as OTLP lays them out, however they are spelled."""
    raw = RawSpans.of(
        conventions,
        spans.places,
        trace_ids=_ids(spans.get("trace_id")),
        span_ids=_ids(spans.get("span_id")),
        parent_ids=_ids(spans.get("parent_span_id")),
        names=spans.get("name"),
        starts=_integers(spans.get("start_time_unix_nano")),
        ends=_integers(spans.get("end_time_unix_nano")),
    )
    raw.read_times = nanoseconds
    raw.attributes.put_each(map(attribute_map, spans.get("attributes")))
    raw.add_statuses(spans.get("status"))
    add_events(raw, spans.get("events"))
    return raw


def add_events(raw: RawSpans, events: Any) -> None:
    for row, some in enumerate(events):
        for event in listed(some) if some else ():
            if event.get("name") in READ_EVENTS:
                time = event.get("timeUnixNano") or event.get("time_unix_nano") or event.get("timestamp")
                raw.add_event(row, event["name"], _integer(time), attribute_map(event.get("attributes")))


def read_logs(requests: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    """Evaluation events that were sent as log records. Other logs hold nothing that is counted."""
    groups = requests.nested(some or [] for some in requests.get("resource_logs"))[0]
    scopes = groups.nested(some or [] for some in groups.get("scope_logs"))[0]
    logs = scopes.nested(some or [] for some in scopes.get("log_records"))[0]
    times = first_of(
        [_integer(time) if time != "0" else None for time in logs.get("time_unix_nano")],
        _integers(logs.get("observed_time_unix_nano")),
    )
    columns = (
        logs.get("event_name"),
        logs.get("attributes"),
        times,
        _ids(logs.get("trace_id")),
        _ids(logs.get("span_id")),
    )
    places, scores = [], []
    for place, name, attributes, *rest in zip(logs.places, *columns, strict=True):
        values = attribute_map(attributes)
        if EVALUATION_EVENT in (name, values.get("event.name")) and (score := evaluation_event(values, *rest)):
            places.append(place)
            scores.append(score)
    return scores_from_rows(places, scores)


def attribute_map(attributes: Any) -> Json:
    if isinstance(attributes, list):
        return {item["key"]: any_value(item.get("value")) for item in attributes if "key" in item}
    return mapping(attributes)


def any_value(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if inner is None:
            continue
        if not isinstance(inner, dict):
            return (
                int(inner) if kind.startswith("int") and isinstance(inner, str) and _INTEGER.fullmatch(inner) else inner
            )
        items = inner.get("values")
        items = items if isinstance(items, list) else []
        if kind.startswith("array"):
            return [any_value(item) for item in items]
        if kind.startswith("kvlist"):
            return {str(item.get("key")): any_value(item.get("value")) for item in items if isinstance(item, dict)}
        return _integer(inner)
    return None


_INTEGER = re.compile(r"-?[0-9]{1,19}")


def _integer(value: Any) -> Any:
    if isinstance(value, dict) and isinstance(value.get("low"), int) and isinstance(value.get("high"), int):
        return value["high"] << 32 | value["low"] & 0xFFFFFFFF
    return value


def _integers(values: Values) -> Values:
    return [_integer(value) if type(value) is dict else value for value in values]


def _ids(values: Values) -> Values:
    return [_bytes_id(value) if isinstance(value, list | dict) else value for value in values]


def _bytes_id(value: Any) -> str:
    """A Node.js Buffer, a Uint8Array or a list of bytes."""
    if isinstance(value, dict):
        value = value.get("data") or list(value.values())
    return bytes(list(value)).hex()
