"""The pages of controls, alerts and threads. They evaluate, and neither keep nor send anything."""

import sys
from collections.abc import Iterator

import pandas as pd

from behaviour_assets.api.alerts import evaluate_alerts
from behaviour_assets.api.controls import evaluate_controls, results_frame
from behaviour_assets.api.overview import control_days
from behaviour_assets.api.threads import ThreadSummary, check_state, summarise_threads
from behaviour_assets.model.threads import STATES
from behaviour_assets.web.rendering import rows_of
from behaviour_assets.web.visit import Context, Visit

_ROWS_PER_PAGE = 25
_LOG_ROWS = 1000
_EXPORTED_LOG_ROWS = 100_000
_STRIP_DAYS = 14


def controls_page(visit: Visit) -> Context:
    context = {"results": evaluate_controls(visit.reader), "days": control_days(visit.reader, _STRIP_DAYS)}
    if "name" not in visit.query:
        return context
    return context | _log(visit, visit.project.control_history(visit.query["name"], limit=_LOG_ROWS)[::-1])


def controls_csv(visit: Visit) -> Iterator[pd.DataFrame]:
    if "name" in visit.query:
        yield visit.project.control_history(visit.query["name"])[::-1]
    else:
        yield results_frame(evaluate_controls(visit.reader), visit.project.clock())


def alerts_page(visit: Visit) -> Context:
    project = visit.project
    context = {"readings": readings(visit), "incidents": rows_of(project.incidents())}
    return context | _log(visit, project.deliveries(limit=_LOG_ROWS))


def readings(visit: Visit) -> list[Context]:
    """Those that fire come first."""
    return sorted(rows_of(evaluate_alerts(visit.reader)), key=lambda row: not row["firing"])


def alerts_csv(visit: Visit) -> Iterator[pd.DataFrame]:
    yield evaluate_alerts(visit.reader)


def deliveries_csv(visit: Visit) -> Iterator[pd.DataFrame]:
    yield visit.project.deliveries(limit=_EXPORTED_LOG_ROWS)


def threads_page(visit: Visit) -> Context:
    check_state(state := visit.query.get("state"))
    threads = summarise_threads(visit.reader, visit.pager(sys.maxsize, _ROWS_PER_PAGE).rows.stop, cut=visit.cut)
    counts, latest = state_counts(threads), threads.latest
    listed = latest[latest["state"] == state] if state else latest
    pager = visit.pager(counts[state] if state else sum(counts.values()), _ROWS_PER_PAGE)
    return {
        "counts": counts,
        "policies": threads.counts["policy"].nunique(),
        "rows": rows_of(listed[pager.rows]),
        "pager": pager,
    }


def state_counts(threads: ThreadSummary) -> dict[str, int]:
    counts = threads.counts.groupby("state")["threads"].sum()
    return {state: int(counts.get(state, 0)) for state in STATES}


def threads_csv(visit: Visit) -> Iterator[pd.DataFrame]:
    return visit.project.threads_in_parts(visit.reader.now, state=visit.query.get("state"), cut=visit.cut)


def _log(visit: Visit, newest_first: pd.DataFrame) -> Context:
    pager = visit.pager(len(newest_first), _ROWS_PER_PAGE)
    return {"log": rows_of(newest_first[pager.rows]), "pager": pager, "is_part": len(newest_first) == _LOG_ROWS}
