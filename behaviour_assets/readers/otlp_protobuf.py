"""OTLP as protobuf. Imported only when such a file is met."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from behaviour_assets.analysis.arrays import encode
from behaviour_assets.model.tables import TEXT
from behaviour_assets.readers import otlp_variants
from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.intake import Intake
from behaviour_assets.readers.otlp_attributes import as_text
from behaviour_assets.readers.raw import READ_EVENTS, RawSpans, is_error
from behaviour_assets.readers.records import Origin, Records
from behaviour_assets.readers.timestamps import nanoseconds
from behaviour_assets.readers.values import Json

_INVALID = "not a valid OTLP protobuf message"


def _traces_type() -> Any:
    """`TracesData`, but a span's attributes and status stay bytes, so that each distinct one is parsed once."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for field in (field for type_ in file.message_type if type_.name == "Span" for field in type_.field):
            if field.name in ("attributes", "status"):
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(trace_pb2.TracesData.DESCRIPTOR.full_name))


_TRACES = _traces_type()


def add_message(message: bytes, place: tuple[Origin, int | None], intake: Intake) -> None:
    """Nothing in a message names its signal, but logs and metrics do not parse as spans that have a start."""
    traces = _parsed(_TRACES, message)
    scopes = [scope for group in traces.resource_spans for scope in group.scope_spans] if traces else []
    if traces and (not scopes or any(span.start_time_unix_nano for scope in scopes for span in scope.spans)):
        for group in traces.resource_spans:
            intake.add_record(_read_groups, {"message": group}, place)
    elif logs := _parsed(LogsData, message):
        intake.add_record(otlp_variants.read_logs, MessageToDict(logs), place)
    elif _parsed(MetricsData, message):
        intake.note(place[0], "its metrics were passed over")
    else:
        intake.reject(place, _INVALID)


def _parsed(type_: Any, message: bytes) -> Any:
    try:
        return type_.FromString(message)
    except DecodeError:
        return None


def _read_groups(groups: Records, conventions: Conventions) -> Iterator[RawSpans]:
    """Each record is a resource with its spans."""
    raw, spans = RawSpans(conventions, read_times=nanoseconds), list[Any]()
    for group, place in zip(groups.get("message"), groups.places, strict=True):
        own = [span for scope in group.scope_spans for span in scope.spans[:]]
        raw.add_resource(_values(group.resource.attributes), len(own))
        raw.places += [place] * len(own)
        spans += own
    raw.trace_ids = [span.trace_id.hex() for span in spans]
    raw.span_ids = [span.span_id.hex() for span in spans]
    raw.parent_ids = [span.parent_span_id.hex() for span in spans]
    raw.names = [span.name for span in spans]
    raw.starts = [span.start_time_unix_nano for span in spans]
    raw.ends = [span.end_time_unix_nano for span in spans]
    _put_attributes(raw, [span.attributes[:] for span in spans])  # a slice is walked without raising at its end
    statuses = _parsed_once(trace_pb2.Status, [span.status for span in spans])
    raw.faults |= dict.fromkeys(np.flatnonzero(~statuses.present).tolist(), _INVALID)
    raw.add_failures(statuses.test(lambda status: is_error(status.code)), statuses.map(attrgetter("message")))
    for row, span in enumerate(spans):
        for event in span.events or ():
            if event.name in READ_EVENTS:
                raw.add_event(row, event.name, event.time_unix_nano, _values(event.attributes))
    yield raw


def _put_attributes(raw: RawSpans, lists: list[list[bytes]]) -> None:
    rows = np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.int64, len(lists)))
    attributes = _parsed_once(common_pb2.KeyValue, list(chain.from_iterable(lists)))
    raw.faults |= dict.fromkeys(rows[~attributes.present].tolist(), _INVALID)
    rows, (codes, pairs) = rows[attributes.present], attributes.take(np.flatnonzero(attributes.present)).used()
    keys = [pair.key for pair in pairs]
    wanted = set(filter(raw.conventions.wants, set(keys)))
    given = [pair.value if key in wanted else None for key, pair in zip(keys, pairs, strict=True)]
    values = [value and (value.string_value or value.int_value or _value(value)) for value in given]
    raw.attributes.put_long(len(raw), rows, codes, pa.array(keys, TEXT), as_text(values))


def _parsed_once(type_: Any, messages: list[bytes]) -> Coded:
    """One that is not valid has no value."""
    return Coded(*encode(pa.array(messages, pa.binary()))).map(partial(_parsed, type_))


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
