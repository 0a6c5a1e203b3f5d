"""Opik's traces, spans and threads, from `opik export` and from its REST API."""

from collections.abc import Iterator

from behaviour_assets.readers.conventions import Conventions
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Inner, Records, Refusal, first_of
from behaviour_assets.readers.rows import Rows
from behaviour_assets.readers.scores import canonical_scores
from behaviour_assets.readers.usage import without_zeros
from behaviour_assets.readers.values import Values, listed, mapping

_EXPERIMENT_SOURCES = ("experiment", "playground", "optimization", "evaluator")
_OBJECTS = ("input", "output", "metadata", "usage", "error_info", "experiment")


def read_exports(exports: Records, conventions: Conventions) -> Iterator[Inner | RawSpans | Rows | Refusal]:
    """A trace's file in the export folder."""
    pairs = zip(exports.get("trace"), exports.get("project_name"), strict=True)
    traces = Records.of([{"project_name": project, **trace} for trace, project in pairs], exports.places)
    yield from read_traces(traces, conventions)
    yield Inner(read_spans, exports.nested(exports.get("spans"))[0])


def read_export_rows(rows: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    """The export as CSV: a row per span, with its trace's columns beside its own."""
    trace_ids = rows.get("trace_id")
    first_rows = {trace_id: row for row, trace_id in enumerate(trace_ids)}
    yield from read_traces(_unflattened(rows.take(list(first_rows.values())), "trace_"), conventions)
    rows = rows.take([row for row, span_id in enumerate(rows.get("span_id")) if span_id])
    spans = _unflattened(rows, "span_")
    yield from read_spans(spans.with_column("trace_id", rows.get("trace_id")), conventions)


def read_traces(traces: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    """A trace's own usage and cost only total its spans, so they are left out."""
    raw = RawSpans.of_trace_records(traces, conventions)
    _put_shared_fields(raw, traces)
    raw.attributes.put_columns({"@thread_id": traces.get("thread_id")})
    yield raw
    yield from _scores(traces, trace_id=traces.get("id"))


def read_spans(spans: Records, conventions: Conventions) -> Iterator[RawSpans | Rows | Refusal]:
    get = spans.get
    raw = RawSpans.of(spans, conventions, get("trace_id"), get("id"), get("parent_span_id"))
    _put_shared_fields(raw, spans)
    raw.attributes.put_columns(
        {
            "@kind": get("type"),
            "@model": get("model"),
            "@provider": get("provider"),
            "@usage": [usage or None for usage in get("usage")],
            "@cost": without_zeros(get("total_estimated_cost")),
        }
    )
    yield raw
    yield from _scores(spans, trace_id=get("trace_id"), span_id=get("id"))


def read_threads(threads: Records, _: Conventions) -> Iterator[Rows | Refusal]:
    return _scores(threads, thread_id=threads.get("id"))


def _put_shared_fields(raw: RawSpans, records: Records) -> None:
    """The project goes by its id, since that is all that a thread names it by."""
    metadata = [mapping(given) for given in records.get("metadata")]
    raw.attributes.put_each(metadata)  # where attributes that came in through OpenTelemetry end up
    for row, error in enumerate(records.get("error_info")):
        if error := mapping(error):
            raw.add_failure(row, error.get("message") or error.get("traceback"))
            raw.attributes.put(row, {"@exception_type": error.get("exception_type")})
    pairs = zip(records.get("experiment"), records.get("source"), strict=True)
    raw.attributes.put_columns(
        {
            "@metadata": [given or None for given in metadata],
            "@project": records.get("project_id", "project_name"),
            "@environment": records.get("environment"),
            "@experiment": [bool(experiment) or source in _EXPERIMENT_SOURCES or None for experiment, source in pairs],
            "@tags": records.get("tags"),
            "@input": records.get("input"),
            "@output": records.get("output"),
        }
    )


def _scores(owners: Records, **targets: Values) -> Iterator[Rows | Refusal]:
    scores, of = owners.nested(listed(some) if some else [] for some in owners.get("feedback_scores"))
    if not of:
        return
    inherited = targets | {
        "project": owners.get("project_id", "project_name"),
        "end": owners.get("end_time", "start_time"),
    }
    inherited = {name: [values[row] for row in of] for name, values in inherited.items()}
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
    columns = {name.removeprefix(prefix): rows.columns[name] for name in rows.columns if name.startswith(prefix)}
    for name in _OBJECTS:
        keys = [key for key in columns if key.startswith(f"{name}_")]
        inner = [key.removeprefix(f"{name}_") for key in keys]
        if keys:
            cells = zip(*(columns.pop(key) for key in keys), strict=True)
            objects = [{key: cell for key, cell in zip(inner, row, strict=True) if cell} or None for row in cells]
            columns[name] = first_of(objects, columns.get(name) or objects)
    return Records(columns, rows.places)
