"""What the Python SDK's ConsoleSpanExporter prints."""

from collections.abc import Iterator

from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_variants import add_events
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Records


def read_spans(spans: Records, conventions: Conventions) -> Iterator[RawSpans]:
    context = spans.inner("context").column
    raw = RawSpans.of(spans, conventions, context("trace_id"), context("span_id"), spans.column("parent_id"))
    raw.attributes.put_objects(spans.column("attributes"))
    raw.add_statuses(spans.column("status"))
    add_events(raw, spans.column("events"))
    # Before version 1.12 the resource was its attributes.
    raw.add_resources(spans.objects("resource").map(lambda resource: resource.get("attributes", resource)))
    yield raw
