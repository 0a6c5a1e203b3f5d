"""OTLP/JSON as other tools than the collector spell it, and evaluation events among OTLP logs."""

import re
from collections.abc import Iterator
from typing import Any

from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.raw import EVALUATION_EVENT, READ_EVENTS, RawSpans
from behaviour_assets.readers.records import Inner, Records, Refusal, first_of
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import evaluation_event, scores_from_rows
from behaviour_assets.readers.timestamps import nanoseconds
from behaviour_assets.readers.values import Json, Values, listed, mapping

_INTEGER = re.compile(r"-?[0-9]{1,19}")


def read_requests(requests: Records, _conventions: Conventions) -> Iterator[Inner]:
    """Snake-case names, JavaScript's ids and integers, and attributes as a plain map."""
    groups, _ = requests.nested("resource_spans", "batches")
    scopes, group_of = groups.nested("scope_spans", "instrumentation_library_spans")
    spans, scope_of = scopes.nested("spans")
    yield Inner(read_spans, spans.with_columns({"resource": groups.column("resource").take(group_of[scope_of])}))


def read_spans(spans: Records, conventions: Conventions) -> Iterator[RawSpans]:
    """Also spans with no request around them, as Phoenix's API lists them."""
    raw = flat_spans(spans, conventions)
    raw.add_resources(spans.objects("resource").key("attributes").objects(attribute_map))
    yield raw


def flat_spans(spans: Records, conventions: Conventions) -> RawSpans:
    """Span objects as OTLP lays them out, however they are spelled."""
    raw = RawSpans.of(spans, conventions, *(_ids(spans.column(f"{of}_id")) for of in ("trace", "span", "parent_span")))
    raw.starts, raw.ends = _integers(raw.starts), _integers(raw.ends)
    raw.read_times = nanoseconds
    raw.attributes.put_objects(spans.column("attributes"), attribute_map)
    raw.add_statuses(spans.column("status"))
    add_events(raw, spans.column("events"))
    return raw


def add_events(raw: RawSpans, events: Coded) -> None:
    for row, some in events.map(lambda given: (given and listed(given)) or None).items():
        for event in some:
            if event.get("name") in READ_EVENTS:
                time = event.get("timeUnixNano") or event.get("time_unix_nano") or event.get("timestamp")
                raw.add_event(row, event["name"], _integer(time), attribute_map(event.get("attributes")))


def read_logs(requests: Records, _: Conventions) -> Iterator[Inner]:
    groups = requests.nested("resource_logs")[0]
    scopes = groups.nested("scope_logs")[0]
    yield Inner(read_log_records, scopes.nested("log_records")[0])


def read_log_records(logs: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    """Evaluation events, from OTLP or the console. Other logs hold nothing that is counted."""
    times = first_of(
        [_integer(time) if time != "0" else None for time in logs.get("time_unix_nano", "timestamp")],
        _integers(logs.get("observed_time_unix_nano", "observed_timestamp")),
    )
    columns = (
        logs.get("event_name"),
        logs.get("attributes"),
        times,
        *(_ids(logs.column(name)).map(_unless_zeros).by_row() for name in ("trace_id", "span_id")),
    )
    places, scores = [], []
    for place, name, attributes, *rest in zip(logs.places, *columns, strict=True):
        values = attribute_map(attributes)
        if EVALUATION_EVENT in (name, values.get("event.name")) and (score := evaluation_event(values, *rest)):
            places.append(place)
            scores.append(score)
    return scores_from_rows(places, scores)


def _unless_zeros(id_: Any) -> Any:
    """A log outside any span has ids of zeros."""
    return id_ if str(id_).strip("0x") else None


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


def _integer(value: Any) -> Any:
    if isinstance(value, dict) and isinstance(value.get("low"), int) and isinstance(value.get("high"), int):
        return value["high"] << 32 | value["low"] & 0xFFFFFFFF
    return value


def _integers(values: Values) -> Values:
    return list(map(_integer, values)) if isinstance(values, list) and dict in set(map(type, values)) else values


def _ids(column: Coded) -> Coded:
    return column if column.is_text else column.map(lambda id_: _bytes_id(id_) if isinstance(id_, list | dict) else id_)


def _bytes_id(value: Any) -> str:
    """A Node.js Buffer, a Uint8Array or a list of bytes."""
    if isinstance(value, dict):
        value = value.get("data") or list(value.values())
    return bytes(list(value)).hex()
