"""What is compared: the release sample, the choice of reference, and the reference sample."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from behaviour_assets.analysis.arrays import integers
from behaviour_assets.analysis.history import History
from behaviour_assets.analysis.samples import EMPTY_SAMPLE, Sample
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.counters import Sensitivity
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.times import DAY, END_OF_TIME

WINDOW = 7 * DAY
HORIZON = 90 * DAY

Against = Release | Literal["previous", "stable"] | int
"""A release; the one before; the one with most traffic when this one began; or the one serving that long ago."""


@dataclass(frozen=True)
class View:
    """The terms of a comparison."""

    now: int
    """Traces that settle later are in no sample."""
    sensitivity: Sensitivity
    cap: int
    cut: Cut = field(default_factory=Cut)
    since: int | None = None
    """Where the release sample begins, in place of 7 days before its last trace."""
    until: int = END_OF_TIME
    """Traces that start from here on are hidden from both sides."""
    against: Against = "previous"
    rejected: frozenset[Release] = frozenset()
    """Never a reference unless named."""


@dataclass(frozen=True)
class Comparison:
    release: Release
    view: View
    sample: Sample
    window_end: int | None
    """The last start in the sample; with an empty sample, the release's last start."""
    first_seen: int | None
    reference: Release | None = None
    reference_sample: Sample = EMPTY_SAMPLE
    reference_first_seen: int | None = None


def compare(history: History, release: Release, view: View) -> Comparison:
    sample = draw_sample(history, release, view)
    window_end = sample.last_start or history.last_start(release, view.until)
    horizon = max(0, (window_end or 0) - HORIZON)
    first_seen = history.first_start(release, horizon, view.until)
    alone = Comparison(release, view, sample, window_end, first_seen)

    reference_view = replace(view, since=None, cut=view.cut.without("release"))
    if isinstance(view.against, Release):
        return replace(
            alone,
            reference=view.against,
            reference_sample=draw_sample(history, view.against, reference_view),
            reference_first_seen=history.first_start(view.against, 0, view.until),
        )
    minimum = view.sensitivity.minimum
    for candidate, seen, until in _candidates(history, alone, reference_view, horizon):
        if candidate not in view.rejected and history.traces_at_most(candidate, horizon, until) >= minimum:
            reference_sample = draw_sample(history, candidate, replace(reference_view, until=until), horizon)
            if len(reference_sample) >= minimum:
                return replace(alone, reference=candidate, reference_sample=reference_sample, reference_first_seen=seen)
            # Else every later release would try this one again, which with thousands of them never ends.
            whole = count_settled(history, candidate, replace(reference_view, until=END_OF_TIME))
            history.learn_size((reference_view.cut, view.now), candidate, whole)
    return alone


def _candidates(history: History, judged: Comparison, view: View, horizon: int) -> Iterator[tuple[Release, int, int]]:
    """Possible references, the best first, each with its first seen time and the time at which its data ends."""
    stream, began = judged.release.stream, judged.first_seen or 0
    if view.against == "previous":
        large_enough = history.sizes((view.cut, view.now)) >= view.sensitivity.minimum
        earlier = history.newest_first(stream, horizon, began, large_enough)
        yield from ((release, seen, view.until) for release, seen in earlier)
        return
    moment = (judged.window_end or 0) - view.against if isinstance(view.against, int) else began
    seen_at = dict(history.newest_first(stream, horizon, moment))
    last_starts = {release: history.last_start(release, moment) or 0 for release in seen_at}
    # Traffic is that of the last day with any, so that a quiet weekend hides no release.
    busy_until = max((last for release, last in last_starts.items() if release not in view.rejected), default=0)
    last_day = replace(view, since=busy_until - DAY, until=moment)
    traffic = {release: count_settled(history, release, last_day) for release in seen_at}
    for release in sorted(seen_at, key=lambda release: (-traffic[release], -last_starts[release])):
        # A release that was itself serving back then is compared with its own past.
        yield release, seen_at[release], moment if release == judged.release else view.until


def count_settled(history: History, release: Release, view: View) -> int:
    """The release's settled traces under the cut, from `since` to `until`, with no window and no cap."""
    days = history.days(release, view.since or 0, view.until)
    columns = ["start", "settles_at", *view.cut.columns(COUNTER_TABLE.schema.names)]
    return sum(len(settled_in_view(rows, view)) for day in days for rows in history.load(Cell(release, day), columns))


def draw_sample(history: History, release: Release, view: View, horizon: int = 0) -> Sample:
    """The release's newest settled traces under the cut, in its window."""
    sample = _newest_traces(history, release, view, max(horizon, view.since or 0))
    now = history.settled_by(release, view.now)
    return history.shared((release, view.cut, now, sample.last_start, len(sample), sample.capped), sample)


def _newest_traces(history: History, release: Release, view: View, since: int) -> Sample:
    stretches: list[pa.Table] = []
    size = 0
    for day in reversed(history.days(release, since, view.until)):
        if (day + 1) * DAY <= since:
            break
        for stretch in history.load(Cell(release, day)):
            rows = settled_in_view(stretch, replace(view, since=since))
            if len(rows):
                if not stretches and view.since is None:
                    since = max(since, rows["start"][-1].as_py() - WINDOW)
                stretches.insert(0, rows)
                size += len(rows)
            if size > view.cap:
                return Sample(pa.concat_tables(stretches).slice(size - view.cap), capped=True)
    return Sample(pa.concat_tables(stretches)) if stretches else EMPTY_SAMPLE


def settled_in_view(rows: pa.Table, view: View) -> pa.Table:
    """Those of some counter rows, in time order, that the view lets into a sample."""
    first, stop = integers(rows["start"], 0).searchsorted([view.since or 0, view.until])
    rows = rows if stop - first == len(rows) else rows.slice(first, max(0, stop - first))
    keep = integers(rows["settles_at"], 0) <= view.now
    if view.cut:
        keep &= view.cut.mask(COUNTER_TABLE.frame(rows.select(view.cut.columns(rows.column_names))))
    return rows if keep.all() else rows.filter(keep)


def newest_release(
    history: History, stream: str | None = None, until: int = END_OF_TIME, now: int = END_OF_TIME
) -> Release | None:
    """The release first seen last. Unsettled traces count, so that a fresh deploy is never taken for the one before."""
    rows = history.index if stream is None else history.index[history.index["stream"] == stream]
    # The 90 days count back from real traffic: one trace from a wrong clock must not hide all the rest.
    seen_by = min(until, now)
    latest = min(
        seen_by,
        rows["last_start"].to_numpy(np.int64).max(initial=0, where=(rows["first_start"] < seen_by).to_numpy(bool)),
    )
    return next((release for release, _ in history.newest_first(stream, max(0, latest - HORIZON), until)), None)
