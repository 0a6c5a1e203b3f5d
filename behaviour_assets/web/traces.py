"""The list of traces, and the page of one."""

import json
from collections.abc import Iterator

import pandas as pd

from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.links import viewer_url
from behaviour_assets.api.overview import last_start, missed_changes, releases_newest_first
from behaviour_assets.api.reviews import stored_reviews
from behaviour_assets.api.stored_trace import find_trace
from behaviour_assets.api.timeline import Timeline
from behaviour_assets.api.trace_list import TraceList
from behaviour_assets.model.counters import Behaviour
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.web.rendering import rows_of
from behaviour_assets.web.visit import Context, Visit, narrowest_range

_TRACES_PER_PAGE = 50
_SPANS_PER_PAGE = 250
_MOST_CHIPS = 20


def traces_page(visit: Visit) -> Context:
    traces = _trace_list(visit)
    totals = traces.totals()
    pager = visit.pager(totals.traces, _TRACES_PER_PAGE)
    rows = rows_of(traces.rows(totals, pager.skip, pager.size))
    verdict = _named_verdict(visit, traces)
    missed = missed_changes(visit.reader, verdict) if verdict else ()
    return {"rows": rows, "totals": totals, "pager": pager, "verdict": verdict, "missed": missed}


def traces_csv(visit: Visit) -> Iterator[pd.DataFrame]:
    return _trace_list(visit).by_day()


def trace_page(visit: Visit) -> Context:
    if "id" not in visit.query:
        raise BehaviourError("give the id of a trace")
    reader = visit.reader
    trace = find_trace(reader, visit.query["id"])
    timeline, start = Timeline(reader, trace), trace.fields["start"]
    shown = visit.query.get("span")
    pager = visit.pager(len(timeline), _SPANS_PER_PAGE, timeline.place_of(shown) if shown else None)
    reviews = {behaviour: review for (_, behaviour), review in stored_reviews(reader.snapshot, [trace.id]).items()}
    detections = [
        row | {"review": review.judgement if review else None}
        for row in sorted(trace.detections, key=lambda row: (row["mode"] != "rule", row["counter"], row["key"] or ""))
        for review in [reviews.pop(Behaviour(row["counter"], row["key"]), None)]
    ]
    return {
        "trace": trace,
        "tags": json.loads(trace.fields["tags"] or "[]"),
        "metadata": json.loads(trace.fields["metadata"] or "{}"),
        "viewer": viewer_url(reader.settings, trace.id),
        "chips": detections[:_MOST_CHIPS],
        "chip_range": narrowest_range(start, reader.history.last_start(trace.release) or start),
        "detections": detections,
        "reviews_without_rows": list(reviews.values()),
        "timeline": timeline,
        "spans": timeline.rows(pager.skip, pager.size),
        "pager": pager,
    }


def _trace_list(visit: Visit) -> TraceList:
    reader, until = visit.reader, visit.until
    stream = reader.find_stream(visit.query.get("stream"))
    return TraceList(reader, visit.cut, stream, visit.since(last_start(reader, visit.cut, until)) or 0, until)


def _named_verdict(visit: Visit, traces: TraceList) -> Verdict | None:
    """For the Behaviour tile, where the cut names one release."""
    if not any(len(term.values) == 1 and not term.negated for term in visit.cut.only("release").terms):
        return None
    named = releases_newest_first(visit.reader, traces.stream, visit.cut)
    if len(named) != 1:
        return None
    since = traces.since if {"since", "range"} & set(visit.query) else None
    return Verdict.of(visit.reader.comparison(named[0], cut=visit.cut, since=since, until=traces.until))
