"""What the Python SDK's ConsoleSpanExporter prints."""

from collections.abc import Iterator

from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_variants import add_events
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Records
from behaviour_assets.readers.values import mapping


def read_spans(spans: Records, conventions: Conventions) -> Iterator[RawSpans]:
    contexts = [mapping(context) for context in spans.get("context")]
    raw = RawSpans.of(
        spans,
        conventions,
        [context.get("trace_id") for context in contexts],
        [context.get("span_id") for context in contexts],
        spans.get("parent_id"),
    )
    raw.attributes.put_each(map(mapping, spans.get("attributes")))
    raw.add_statuses(spans.get("status"))
    add_events(raw, spans.get("events"))
    # Before version 1.12 the resource was its attributes.
    raw.add_resources([resource.get("attributes", resource) for resource in map(mapping, spans.get("resource"))])
    yield raw
