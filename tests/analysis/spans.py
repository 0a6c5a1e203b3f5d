"""Counts canonical spans directly, with no file and no store."""

from behaviour_assets import Settings
from behaviour_assets.analysis.counting import count_behaviours
from behaviour_assets.analysis.spans import Spans
from behaviour_assets.analysis.traces import assemble_traces
from behaviour_assets.analysis.usage import Usage
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.times import SECOND
from behaviour_assets.store.tables import STORED_SPANS
from tests.traces import T0


def row(span_id, parent_id="root", *, at=0, seconds=1, **fields):
    start = T0 + int(at * SECOND)
    end = None if seconds is None else start + int(seconds * SECOND)
    return {"trace_id": "t", "span_id": span_id, "parent_id": parent_id, "start": start, "end": end, **fields}


def root(**fields):
    return row("root", None, **{"kind": "agent", "seconds": 100, **fields})


def tools(*calls):
    """Each call is a name, or a tuple of name, input and error class."""
    rows = []
    for number, call in enumerate(calls):
        name, digest, failure = (*call, None)[:3] if isinstance(call, tuple) else (call, number + 1000, None)
        fields = {"tool": name, "input_digest": digest, "error": bool(failure), "error_class": failure}
        rows.append(row(f"s{number}", at=number, kind="tool", **fields))
    return rows


def count_all(rows, **settings):
    spans = Spans(STORED_SPANS.from_rows(rows), Settings(**settings))
    usage = Usage(spans)
    counted = count_behaviours(assemble_traces(spans, usage), spans, usage)
    COUNTER_TABLE.validate(counted)
    return {trace["trace_id"]: trace for trace in counted.to_pylist()}


def count(*rows, **settings):
    return count_all(rows, **settings)["t"]
