"""Phoenix's spans and annotations, from its data frames and from its REST API."""

from collections.abc import Iterator
from functools import partial

from behaviour_assets.readers.coded import Coded
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.otlp_variants import add_events
from behaviour_assets.readers.raw import RawSpans, is_error
from behaviour_assets.readers.records import Records, Refusal
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.values import Json

_PREFIX = "attributes."
_DEEPEST_KEY = 5


def read_spans(spans: Records, conventions: Conventions) -> Iterator[RawSpans]:
    get = spans.column
    trace_ids, span_ids = _parts(spans, "context", "trace_id", "span_id")
    raw = RawSpans.of(spans, conventions, trace_ids, span_ids, get("parent_id"))
    for name in spans.names:
        if not name.lower().startswith(_PREFIX):
            continue
        key = conventions.as_spelled(name[len(_PREFIX) :])
        if conventions.wants(key):
            raw.attributes.put_columns({key: spans[name]})
        elif conventions.wants_inside(key):
            raw.attributes.put_objects(spans[name].objects().map(partial(_flat, f"{key}.", conventions)))
    raw.attributes.put_objects(get("attributes").objects().map(partial(_flat, "", conventions)))
    raw.attributes.put_columns({"@kind": get("span_kind"), "@project": get("project_name")})
    raw.add_failures(get("status_code").test(is_error), get("status_message"))
    add_events(raw, get("events"))
    yield raw


def read_annotations(annotations: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    score, label = _parts(annotations, "result", "score", "label")
    return canonical_scores(
        annotations.places,
        score_id=annotations.get("id"),
        name=annotations.get("annotation_name", "name"),
        value=score.otherwise(annotations.column("score")).by_row(),
        label=label.otherwise(annotations.column("label")).by_row(),
        human=[kind == "HUMAN" for kind in annotations.get("annotator_kind")],
        time=annotations.get("updated_at", "created_at"),
        span_id=annotations.get("span_id", "context.span_id"),
        trace_id=annotations.get("trace_id", "context.trace_id"),
        thread_id=annotations.get("session_id"),
    )


def _parts(records: Records, name: str, *keys: str) -> list[Coded]:
    """A data frame has a column `name.key` where the API has an object."""
    inner = records.inner(name)
    return [records.column(f"{name}.{key}").otherwise(inner.column(key)) for key in keys]


def _flat(prefix: str, conventions: Conventions, nested: Json) -> Json:
    """Phoenix nests attributes at their dots."""
    flat: Json = {}
    for name, value in nested.items():
        key = prefix + name
        if isinstance(value, dict) and not conventions.wants(key) and key.count(".") < _DEEPEST_KEY:
            flat |= _flat(f"{key}.", conventions, value)
        else:
            flat[key] = value
    return flat
