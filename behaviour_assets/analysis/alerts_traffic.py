"""What the traffic says to an alert rule: which releases serve, which have stopped, and since when it is silent."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from behaviour_assets.analysis.arrays import integers
from behaviour_assets.analysis.comparison import HORIZON, View, count_settled, draw_sample, settled_in_view
from behaviour_assets.analysis.history import History, Loader
from behaviour_assets.analysis.samples import Sample
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.times import DAY, END_OF_TIME, MINUTE

_HANDOVER = 10 * MINUTE
_TRACES_FOR_A_SHARE = 50
_MISSED_TURNS = 10
"""A release that still serves misses this many of its turns in a row about once in 20,000 times."""
_STRAGGLERS = _TRACES_FOR_A_SHARE // _MISSED_TURNS
"""After this many, a trickle has lowered the release's share so far that its gaps no longer count as an end."""


def releases_in_window(history: History, stream: str, view: View) -> Iterator[Release]:
    """The stream's releases that have a settled trace in the view, the one first seen last leading."""
    horizon = max(0, min(view.since or 0, view.until - HORIZON))
    for release, _ in history.newest_first(stream, horizon, view.until):
        if is_named(release, view) and len(draw_sample(history, release, replace(view, cap=1))):
            yield release


def is_named(release: Release, view: View) -> bool:
    """False if a `release:` term of the cut leaves the release out."""
    return all((release.name in term.values) != term.negated for term in view.cut.only("release").terms)


def is_out_of_service(history: History, release: Release, view: View, idle: int, *, has_successor: bool) -> bool:
    """True if the release's traffic has stopped while that of others in its stream went on for `idle`.

    The others must also have served enough for the gap to mean something, or a small canary would keep going out of
    service between two of its traces. Only the traces' own times count, so files that arrive late change nothing.
    A release that has a successor is expected to stop, and needs less time, but only once the successor can be judged.
    """
    view = replace(view, since=None, cut=view.cut.without("release"))
    if has_successor:
        return _has_stopped(history, release, view, min(idle, _HANDOVER), view.sensitivity.minimum)
    if _has_stopped(history, release, view, idle):
        return True
    # Else each straggler after a rollback would open an incident of its own.
    starts = integers(_latest(history, release, view).rows["start"], 0)[-_STRAGGLERS - 1 :]
    returns = starts[1:][np.diff(starts) > idle].tolist()
    return any(_has_stopped(history, release, replace(view, until=start), idle) for start in returns)


def _latest(history: History, release: Release, view: View) -> Sample:
    """A trace that has not settled is a sign of life too."""
    return draw_sample(history, release, replace(view, now=END_OF_TIME, cap=_TRACES_FOR_A_SHARE))


def _has_stopped(history: History, release: Release, view: View, idle: int, fewest: int = 0) -> bool:
    own = _latest(history, release, view)
    if own.last_start is None:
        return True
    first, stopped = own.rows["start"][0].as_py(), own.last_start + 1
    others = [other for other in reversed(history.releases) if other.stream == release.stream and other != release]

    def served(since: int, wanted: int) -> bool:
        for other in others:
            wanted -= len(draw_sample(history, other, replace(view, since=since, cap=wanted)))
            if wanted <= 0:
                return True
        return False

    if not served(own.last_start + idle, 1):
        return False
    index, meanwhile = history.index, replace(view, since=first, until=stopped)
    rivals = set(index["release"][(index["last_start"] >= first) & (index["first_start"] < stopped)])
    beside = sum(count_settled(history, other, meanwhile) for other in others if other.name in rivals)
    return served(stopped, max(fewest, math.ceil(_MISSED_TURNS * (1 + beside / len(own)))))


def last_trace_start(index: pd.DataFrame, load: Loader, view: View) -> int | None:
    """Among the cells in `index`, which may hold traces with no release, the latest start that the view lets in."""
    cells = index[(index["first_start"] < view.until) & (index["last_start"] >= (view.since or 0))]
    latest, columns = -1, ["start", "settles_at", *view.cut.columns(COUNTER_TABLE.schema.names)]
    for row in cells.sort_values("last_start", ascending=False).to_dict("records"):
        if row["last_start"] <= latest:
            break
        if not view.cut and row["last_start"] < view.until:
            return int(row["last_start"])
        stretches = load(Cell(Release(row["stream"], row["release"]), row["day_start"] // DAY), columns)
        found = (rows["start"][-1].as_py() for stretch in stretches if len(rows := settled_in_view(stretch, view)))
        latest = max(latest, next(found, -1))
    return latest if latest >= 0 else None
