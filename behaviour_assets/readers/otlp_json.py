"""OTLP/JSON. The standard spelling, which is most of all input, is decoded straight into structs."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from behaviour_assets.model.tables import TEXT
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_variants import any_value
from behaviour_assets.readers.raw import READ_EVENTS, RawSpans, is_error
from behaviour_assets.readers.records import Place
from behaviour_assets.readers.timestamps import nanoseconds
from behaviour_assets.readers.values import Json

STANDARD_START = re.compile(rb'\{\s*"(?:resourceSpans|batches)"')
_PACKED_AT_ONCE = 300
_encode = msgspec.json.encode


class _Node(msgspec.Struct, gc=False, rename="camel"):
    """Untracked by the garbage collector, which would otherwise take longer than the parser."""


class _Value(_Node):
    string_value: str | None = None
    int_value: str | int | None = None
    double_value: Any = None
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


class _Status(msgspec.Struct, gc=False, frozen=True):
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


class _ResourceSpans(_Node, forbid_unknown_fields=True):
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []
    resource: _Resource | None = None
    schema_url: str | None = None


class Request(_Node, forbid_unknown_fields=True):
    resource_spans: list[_ResourceSpans] = []
    batches: list[_ResourceSpans] = []
    """Tempo's name for the same."""


# Decimals stay text, like the 64-bit integers, so that every value fits one column.
decode_request = msgspec.json.Decoder(Request, float_hook=str).decode


class Requests:
    """Gathers spans as Arrow arrays. A few hundred are packed at a time, while still in the CPU's cache."""

    def __init__(self, conventions: Conventions) -> None:
        self._raw = RawSpans(conventions, read_times=nanoseconds)
        self._waiting: list[_Span] = []
        self._packed: list[list[pa.Array]] = []
        self._attribute_counts: list[int] = []

    def add(self, request: Request, place: Place) -> None:
        for group in request.resource_spans + request.batches:
            scopes = group.scope_spans + group.instrumentation_library_spans
            count = sum(len(scope.spans) for scope in scopes)
            self._raw.add_resource(_values(group.resource.attributes) if group.resource else {}, count)
            self._raw.places += [place] * count
            for scope in scopes:
                self._waiting += scope.spans
            if len(self._waiting) >= _PACKED_AT_ONCE:
                self._pack()

    def finish(self) -> RawSpans:
        raw = self._raw
        if len(raw):
            self._pack()
            columns = [pa.concat_arrays(parts) for parts in zip(*self._packed, strict=True)]
            raw.trace_ids, raw.span_ids, raw.parent_ids, raw.names, raw.starts, raw.ends, keys, values = columns
            raw.attributes.put_long(np.repeat(np.arange(len(raw)), self._attribute_counts), keys, values)
        return raw

    def _pack(self) -> None:
        spans, self._waiting = self._waiting, []
        for row, span in enumerate(spans, len(self._attribute_counts)):
            if span.status.code and is_error(span.status.code):
                self._raw.add_failure(row, span.status.message)
            if span.events:
                self._add_events(row, span.events)
        self._attribute_counts += [len(span.attributes) for span in spans]
        attributes = [attribute for span in spans for attribute in span.attributes]
        values = [attribute.value for attribute in attributes]
        columns = (
            [span.trace_id for span in spans],
            [span.span_id for span in spans],
            [span.parent_span_id for span in spans],
            [span.name for span in spans],
            [span.start_time_unix_nano for span in spans],
            [span.end_time_unix_nano for span in spans],
            [attribute.key for attribute in attributes],
            [value.string_value or value.int_value or value.double_value or _value(value) for value in values],
        )
        self._packed.append([_as_text(column) for column in columns])

    def _add_events(self, row: int, events: tuple[_Event, ...]) -> None:
        for event in events:
            if event.name in READ_EVENTS:
                self._raw.add_event(row, event.name, event.time_unix_nano, _values(event.attributes))


def _as_text(values: Sequence[Any]) -> pa.Array:
    try:
        return pa.array(values, TEXT)
    except pa.ArrowTypeError:
        return pa.array([value if value is None or type(value) is str else _encode(value) for value in values], TEXT)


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
