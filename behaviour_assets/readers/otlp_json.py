"""OTLP/JSON. The standard spelling, which is most of all input, is decoded straight into structs."""

import re
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from behaviour_assets.model.tables import TEXT, TIME
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_attributes import Attribute, AttributeLists, Node, values_of
from behaviour_assets.readers.raw import READ_EVENTS, RawSpans, is_error
from behaviour_assets.readers.records import Place
from behaviour_assets.readers.timestamps import nanoseconds

STANDARD_START = re.compile(rb'\{\s*"(?:resourceSpans|batches)"')
_PACKED_BYTES = 2**20
_NO_ATTRIBUTES = msgspec.Raw(b"[]")
_List = TypeVar("_List")
_Time = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Event(Node):
    name: str = ""
    time_unix_nano: str | int | None = None
    attributes: tuple[Attribute, ...] = ()


class _Status(msgspec.Struct, gc=False, frozen=True):
    code: int | str = 0
    message: str = ""


class _Span(Node, Generic[_List]):
    trace_id: str
    span_id: str
    start_time_unix_nano: _Time
    end_time_unix_nano: _Time | None = None
    parent_span_id: str | None = None
    name: str | None = None
    attributes: _List = ()  # type: ignore[assignment]
    events: tuple[_Event, ...] = ()
    status: _Status = _Status()


class _Scope(Node, Generic[_List]):
    spans: tuple[_Span[_List], ...] = ()


class _Resource(Node):
    attributes: tuple[Attribute, ...] = ()


class _ResourceSpans(Node, Generic[_List], forbid_unknown_fields=True):
    scope_spans: tuple[_Scope[_List], ...] = ()
    instrumentation_library_spans: tuple[_Scope[_List], ...] = ()
    resource: _Resource | None = None
    schema_url: str | None = None


class Request(Node, Generic[_List], forbid_unknown_fields=True):
    resource_spans: tuple[_ResourceSpans[_List], ...] = ()
    batches: tuple[_ResourceSpans[_List], ...] = ()
    """Tempo's name for the same."""


# Not strict, since times come as digits in quotes.
_WITH_TEXTS = msgspec.json.Decoder(Request[msgspec.Raw], strict=False, float_hook=str)
_WHOLE = msgspec.json.Decoder(Request[tuple[Attribute, ...]], strict=False, float_hook=str)


class Requests:
    """Gathers spans as Arrow arrays. A thousand or so are packed at a time, while still in the CPU's cache."""

    def __init__(self, conventions: Conventions) -> None:
        self._conventions = conventions
        self._decoder: msgspec.json.Decoder[Any] = _WITH_TEXTS
        self._begin()

    def _begin(self) -> None:
        self._raw = RawSpans(self._conventions, read_times=nanoseconds)
        self._attributes = AttributeLists(self._raw)
        self._waiting: list[_Span[Any]] = []
        self._waiting_bytes = 0
        self._resource: _Resource | None = None
        self._failures: dict[int, str] = {}
        self._packed: list[list[pa.Array]] = []

    def decode(self, document: memoryview) -> Any:
        """The request must be added before the next is decoded."""
        return self._decoder.decode(document)

    def add(self, request: Request[Any], place: Place, size: int) -> None:
        for group in request.resource_spans + request.batches:
            scopes = group.scope_spans + group.instrumentation_library_spans
            count = sum(len(scope.spans) for scope in scopes)
            if self._raw.resource_spans and group.resource == self._resource:
                self._raw.resource_spans[-1] += count
            else:
                self._raw.add_resource(values_of(group.resource.attributes) if group.resource else {}, count)
                self._resource = group.resource
            self._raw.places += [place] * count
            for scope in scopes:
                self._waiting += scope.spans
        self._waiting_bytes += size
        if self._waiting_bytes >= _PACKED_BYTES:
            self._pack()

    def take(self) -> RawSpans:
        """The spans that were added since the last call."""
        raw = self._raw
        self._pack()
        if self._packed:
            columns = [pa.concat_arrays(parts) for parts in zip(*self._packed, strict=True)]
            raw.trace_ids, raw.span_ids, raw.parent_ids, raw.names, raw.starts, raw.ends = columns
            self._attributes.finish()
            failed = np.zeros(len(raw), bool)
            failed[list(self._failures)] = True
            raw.add_failures(failed, Coded.of_sparse(self._failures, len(raw)))
        self._begin()
        return raw

    def _pack(self) -> None:
        spans, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if not spans:
            return
        first_row = len(self._raw) - len(spans)
        for row, span in enumerate(spans, first_row):
            if span.status.code and is_error(span.status.code):
                self._failures[row] = span.status.message
            if span.events:
                self._add_events(row, span.events)
        if self._decoder is _WHOLE:
            self._attributes.add_decoded([span.attributes for span in spans], first_row)
        else:
            self._attributes.add_texts([span.attributes or _NO_ATTRIBUTES for span in spans])
            self._decoder = _WITH_TEXTS if self._attributes.is_worth_cutting() else _WHOLE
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
