"""Opik's traces, spans and threads, from `opik export` and from its REST API."""

from collections.abc import Iterator

import numpy as np

from behaviour_assets.readers.coded import Coded, objects_of
from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Inner, Records, Refusal, first_of
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.usage import without_zeros
from behaviour_assets.readers.values import listed

_EXPERIMENT_SOURCES = ("experiment", "playground", "optimization", "evaluator")
_OBJECTS = ("input", "output", "metadata", "usage", "error_info", "experiment")


def read_exports(exports: Records, conventions: Conventions) -> Iterator[Inner | RawSpans | Rows | Refusal]:
    """A trace's file in the export folder."""
    pairs = zip(exports.get("trace"), exports.get("project_name"), strict=True)
    traces = Records.of([{"project_name": project, **trace} for trace, project in pairs], exports.places)
    yield from read_traces(traces, conventions)
    yield Inner(read_spans, exports.nested("spans")[0])


def read_export_rows(rows: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    """The export as CSV: a row per span, with its trace's columns beside its own."""
    trace_ids = rows.get("trace_id")
    first_rows = {trace_id: row for row, trace_id in enumerate(trace_ids)}
    yield from read_traces(_unflattened(rows.take(first_rows.values()), "trace_"), conventions)
    rows = rows.take(np.flatnonzero(rows.column("span_id").present))
    spans = _unflattened(rows, "span_")
    yield from read_spans(spans.with_columns({"trace_id": rows.column("trace_id")}), conventions)


def read_traces(traces: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    """A trace's own usage and cost only total its spans, so they are left out."""
    raw = RawSpans.of_trace_records(traces, conventions)
    _put_shared_fields(raw, traces)
    raw.attributes.put_columns({"@thread_id": traces.column("thread_id")})
    yield raw
    yield from _scores(traces, trace_id=traces.column("id"))


def read_spans(spans: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    get = spans.column
    raw = RawSpans.of(spans, conventions, get("trace_id"), get("id"), get("parent_span_id"))
    _put_shared_fields(raw, spans)
    raw.attributes.put_columns(
        {
            "@kind": get("type"),
            "@model": get("model"),
            "@provider": get("provider"),
            "@usage": get("usage").filled(),
            "@cost": without_zeros(get("total_estimated_cost")),
        }
    )
    yield raw
    yield from _scores(spans, trace_id=get("trace_id"), span_id=get("id"))


def read_threads(threads: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    return _scores(threads, thread_id=threads.column("id"))


def _put_shared_fields(raw: RawSpans, records: Records) -> None:
    """The project goes by its id, since that is all that a thread names it by."""
    get, metadata, errors = records.column, records.objects("metadata"), records.objects("error_info")
    raw.attributes.put_objects(metadata)  # where attributes that came in through OpenTelemetry end up
    raw.add_failures(errors.present, errors.key("message").otherwise(errors.key("traceback")))
    is_experiment = get("experiment").test(bool) | get("source").test(lambda source: source in _EXPERIMENT_SOURCES)
    raw.attributes.put_columns(
        {
            "@exception_type": errors.key("exception_type"),
            "@metadata": metadata,
            "@project": get("project_id", "project_name"),
            "@environment": get("environment"),
            "@experiment": Coded.same(True, is_experiment),
            "@tags": get("tags"),
            "@input": get("input"),
            "@output": get("output"),
        }
    )


def _scores(owners: Records, **targets: Coded) -> Iterator[Rows | Refusal]:
    scores, of = owners.nested("feedback_scores", listing=listed)
    if not len(scores):
        return
    beside = {"project": owners.column("project_id", "project_name"), "end": owners.column("end_time", "start_time")}
    inherited = {name: column.take(of).by_row() for name, column in (targets | beside).items()}
    names, ends = scores.get("name"), inherited.pop("end")
    # Opik keeps one score of a name on each object, and scoring again replaces it.
    keys = zip(*(inherited[name] for name in targets), names, strict=True)
    yield from canonical_scores(
        scores.places,
        score_id=["opik/" + "/".join(map(str, key)) for key in keys],
        name=names,
        value=scores.get("value"),
        label=scores.get("category_name"),
        human=[source == "ui" for source in scores.get("source")],
        time=first_of(scores.get("last_updated_at", "created_at"), ends),
        **inherited,
    )


def _unflattened(rows: Records, prefix: str) -> Records:
    """The CSV spreads an object over columns, one for each of its keys."""
    columns = {name.removeprefix(prefix): rows[name] for name in rows.names if name.startswith(prefix)}
    for name in _OBJECTS:
        keys = [key for key in columns if key.startswith(f"{name}_")]
        if keys:
            objects = objects_of({key.removeprefix(f"{name}_"): columns.pop(key) for key in keys})
            columns[name] = objects.otherwise(columns.get(name, objects))
    return Records(columns, columns.__getitem__, rows.places)
