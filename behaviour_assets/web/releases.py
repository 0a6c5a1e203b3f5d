"""The list of releases, and the page of one."""

from collections.abc import Iterator, Mapping
from itertools import groupby

import numpy as np
import pandas as pd

from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.detections import LISTED_ROWS, DetectionList, list_detections
from behaviour_assets.api.explain import explanation_of
from behaviour_assets.api.overview import changes_in, releases_newest_first, trend_of
from behaviour_assets.api.project import Project
from behaviour_assets.api.releases import trend
from behaviour_assets.model.cells import Release
from behaviour_assets.model.counters import FIXED_RULES, Behaviour
from behaviour_assets.web.rendering import render, rows_of
from behaviour_assets.web.visit import Context, Visit

_RELEASES_PER_PAGE = 25
_DETECTIONS_PER_PAGE = 25
_DETECTIONS_IN_REPORT = 100
_NEIGHBOURS = 50
_BY_TRAFFIC = {"stable": "The busiest when it began", "7d": "The one a week earlier"}


def releases_page(visit: Visit) -> Context:
    releases = releases_newest_first(visit.reader, visit.query.get("stream"), visit.cut)
    pager = visit.pager(len(releases), _RELEASES_PER_PAGE)
    rows = rows_of(trend_of(visit.reader, releases[pager.rows], visit.cut))[::-1]
    by_stream = groupby(sorted(rows, key=lambda row: row["stream"] or ""), lambda row: row["stream"])
    return {"rows": rows, "lines": [(stream, list(line)) for stream, line in by_stream], "pager": pager}


def releases_csv(visit: Visit) -> Iterator[pd.DataFrame]:
    yield trend(visit.reader, visit.query.get("stream"), visit.cut)


def release_page(visit: Visit) -> Context:
    release, since = _release_and_since(visit)
    against, sensitivity = visit.query.get("against"), visit.query.get("sensitivity")
    comparison = visit.reader.comparison(
        release, against=against, sensitivity=sensitivity, cut=visit.cut, since=since, until=visit.until
    )
    verdict, only, found = Verdict.of(comparison), _behaviour(visit), _detections(visit)
    explanation = explanation_of(visit.reader, comparison, verdict.rows)
    shown = np.flatnonzero(found.rows["trace_id"] == visit.query.get("trace"))
    size = _DETECTIONS_PER_PAGE if visit.live else _DETECTIONS_IN_REPORT
    pager = visit.pager(len(found.rows), size, int(shown[0]) if len(shown) else None)
    choices = [*(row.behaviour for row in verdict.rows), *map(Behaviour, FIXED_RULES)]
    # Links from here must keep to this release, even when it was only the default.
    visit.query |= {"release": release.name} | ({"stream": release.stream} if visit.project.settings.streams else {})
    return {
        "release": release,
        "verdict": verdict,
        "explanation": explanation,
        "missed": () if verdict.outside else changes_in(explanation),
        "only": only,
        "counters": [row for row in verdict.rows if only is None or only.covers(row.behaviour)],
        "references": _reference_choices(visit, release),
        "counter_choices": {str(behaviour): behaviour.title for behaviour in choices},
        "rejected": release in comparison.view.rejected,
        "ranged": since is not None or "until" in visit.query,
        "totals": rows_of(found.totals),
        "detections": rows_of(found.rows[pager.rows]),
        "looked_at": LISTED_ROWS if found.truncated else None,
        "pager": pager,
    }


def detections_csv(visit: Visit) -> Iterator[pd.DataFrame]:
    yield _detections(visit).rows


def report(project: Project, query: Mapping[str, str]) -> str:
    """The release page as one file, which needs no server."""
    visit = Visit(project, "release", query, live=False, read_only=True)
    return render("release", {"visit": visit, **release_page(visit)})


def _release_and_since(visit: Visit) -> tuple[Release, int | None]:
    reader = visit.reader
    release = reader.judged_release(visit.query.get("release"), visit.query.get("stream"), visit.cut, visit.until)
    return release, visit.since(reader.history.last_start(release, visit.until))


def _behaviour(visit: Visit) -> Behaviour | None:
    return Behaviour.parse(visit.query["counter"]) if "counter" in visit.query else None


def _detections(visit: Visit) -> DetectionList:
    release, since = _release_and_since(visit)
    return list_detections(visit.reader, release, _behaviour(visit), visit.cut, since or 0, visit.until)


def _reference_choices(visit: Visit, release: Release) -> dict[str, str]:
    """The releases around it in its line, the newest first, then the two that are found by traffic."""
    line = [other for other in reversed(visit.reader.history.releases) if other.stream == release.stream]
    place = line.index(release) if release in line else 0
    near = line[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1]
    choices = {other.name: other.name for other in near if other != release}
    return choices | {value: words for value, words in _BY_TRAFFIC.items() if value not in choices}
