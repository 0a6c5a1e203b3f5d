"""Phoenix's spans and annotations, from its data frames and from its REST API."""

from collections.abc import Iterator
from typing import Any

from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_variants import add_events
from behaviour_assets.readers.raw import RawSpans, is_error
from behaviour_assets.readers.records import Records, Refusal, first_of
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.values import Json, Values, mapping

_PREFIX = "attributes."
_DEEPEST_KEY = 5


def read_spans(spans: Records, conventions: Conventions) -> Iterator[RawSpans]:
    raw = RawSpans.of(
        spans,
        conventions,
        _part(spans, "context", "trace_id"),
        _part(spans, "context", "span_id"),
        spans.get("parent_id"),
    )
    for name in spans.columns:
        if not name.lower().startswith(_PREFIX):
            continue
        key = conventions.as_spelled(name[len(_PREFIX) :])
        if conventions.wants(key):
            raw.attributes.put_columns({key: spans.columns[name]})
        elif conventions.wants_inside(key):
            raw.attributes.put_each(_flat(mapping(value), f"{key}.", conventions) for value in spans.columns[name])
    raw.attributes.put_each(
        _flat(mapping(given), "", conventions) for given in spans.get("attributes") if spans.has("attributes")
    )
    raw.attributes.put_columns({"@kind": spans.get("span_kind"), "@project": spans.get("project_name")})
    for row, (code, message) in enumerate(zip(spans.get("status_code"), spans.get("status_message"), strict=True)):
        if is_error(code):
            raw.add_failure(row, message)
    add_events(raw, spans.get("events"))
    yield raw


def read_annotations(annotations: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    return canonical_scores(
        annotations.places,
        score_id=annotations.get("id"),
        name=annotations.get("annotation_name", "name"),
        value=first_of(_part(annotations, "result", "score"), annotations.get("score")),
        label=first_of(_part(annotations, "result", "label"), annotations.get("label")),
        human=[kind == "HUMAN" for kind in annotations.get("annotator_kind")],
        time=annotations.get("updated_at", "created_at"),
        span_id=annotations.get("span_id", "context.span_id"),
        trace_id=annotations.get("trace_id", "context.trace_id"),
        thread_id=annotations.get("session_id"),
    )


def _part(records: Records, name: str, key: str) -> Values:
    """A data frame has a column `name.key` where the API has an object."""
    if not records.has(name):
        return records.get(f"{name}.{key}")
    return first_of(records.get(f"{name}.{key}"), [mapping(given).get(key) for given in records.get(name)])


def _flat(nested: Any, prefix: str, conventions: Conventions) -> Json:
    """Phoenix nests attributes at their dots."""
    flat: Json = {}
    for name, value in nested.items() if isinstance(nested, dict) else ():
        key = prefix + name
        if isinstance(value, dict) and not conventions.wants(key) and key.count(".") < _DEEPEST_KEY:
            flat |= _flat(value, f"{key}.", conventions)
        else:
            flat[key] = value
    return flat
