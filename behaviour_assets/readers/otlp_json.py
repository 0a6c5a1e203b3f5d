"""OTLP/JSON. The standard spelling, which is most of all input, is decoded straight into structs."""

import re
from typing import Annotated

import msgspec
import pyarrow as pa

from behaviour_assets.model.tables import TEXT, TIME
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_attributes import Attribute, AttributeLists, Node, values_of
from behaviour_assets.readers.raw import READ_EVENTS, RawSpans, is_error
from behaviour_assets.readers.records import Place
from behaviour_assets.readers.timestamps import nanoseconds

STANDARD_START = re.compile(rb'\{\s*"(?:resourceSpans|batches)"')
_PACKED_AT_ONCE = 800
_Time = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Event(Node):
    name: str = ""
    time_unix_nano: str | int | None = None
    attributes: tuple[Attribute, ...] = ()


class _Status(msgspec.Struct, gc=False, frozen=True):
    code: int | str = 0
    message: str = ""


class _Span(Node):
    trace_id: str
    span_id: str
    start_time_unix_nano: _Time
    end_time_unix_nano: _Time = 0
    parent_span_id: str | None = None
    name: str | None = None
    attributes: msgspec.Raw = msgspec.Raw(b"[]")
    events: tuple[_Event, ...] = ()
    status: _Status = _Status()


class _Scope(Node):
    spans: tuple[_Span, ...] = ()


class _Resource(Node):
    attributes: tuple[Attribute, ...] = ()


class _ResourceSpans(Node, forbid_unknown_fields=True):
    scope_spans: tuple[_Scope, ...] = ()
    instrumentation_library_spans: tuple[_Scope, ...] = ()
    resource: _Resource | None = None
    schema_url: str | None = None


class Request(Node, forbid_unknown_fields=True):
    resource_spans: tuple[_ResourceSpans, ...] = ()
    batches: tuple[_ResourceSpans, ...] = ()
    """Tempo's name for the same."""


# Not strict, since times come as digits in quotes.
decode_request = msgspec.json.Decoder(Request, strict=False, float_hook=str).decode


class Requests:
    """Gathers spans as Arrow arrays. A few hundred are packed at a time, while still in the CPU's cache."""

    def __init__(self, conventions: Conventions) -> None:
        self._raw = RawSpans(conventions, read_times=nanoseconds)
        self._waiting: list[_Span] = []
        self._packed: list[list[pa.Array]] = []
        self._attributes = AttributeLists()

    def add(self, request: Request, place: Place) -> None:
        for group in request.resource_spans + request.batches:
            scopes = group.scope_spans + group.instrumentation_library_spans
            count = sum(len(scope.spans) for scope in scopes)
            self._raw.add_resource(values_of(group.resource.attributes) if group.resource else {}, count)
            self._raw.places += [place] * count
            for scope in scopes:
                self._waiting += scope.spans
            if len(self._waiting) >= _PACKED_AT_ONCE:
                self._pack()

    def finish(self) -> RawSpans:
        raw = self._raw
        if self._waiting:
            self._pack()
        if self._packed:
            columns = [pa.concat_arrays(parts) for parts in zip(*self._packed, strict=True)]
            raw.trace_ids, raw.span_ids, raw.parent_ids, raw.names, raw.starts, raw.ends = columns
            self._attributes.put_in(raw)
        return raw

    def _pack(self) -> None:
        spans, self._waiting = self._waiting, []
        for row, span in enumerate(spans, len(self._raw) - len(spans)):
            if span.status.code and is_error(span.status.code):
                self._raw.add_failure(row, span.status.message)
            if span.events:
                self._add_events(row, span.events)
        self._attributes.add([span.attributes for span in spans])
        columns = [
            pa.array([span.trace_id for span in spans], TEXT),
            pa.array([span.span_id for span in spans], TEXT),
            pa.array([span.parent_span_id for span in spans], TEXT),
            pa.array([span.name for span in spans], TEXT),
            pa.array([span.start_time_unix_nano for span in spans], TIME),
            pa.array([span.end_time_unix_nano for span in spans], TIME),
        ]
        self._packed.append(columns)

    def _add_events(self, row: int, events: tuple[_Event, ...]) -> None:
        for event in events:
            if event.name in READ_EVENTS:
                self._raw.add_event(row, event.name, event.time_unix_nano, values_of(event.attributes))
