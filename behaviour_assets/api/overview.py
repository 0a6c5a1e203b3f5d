"""Summaries for the pages: the Behaviour card of each line, the trend a part at a time, and controls by day."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from behaviour_assets.analysis.comparison import HORIZON, draw_sample
from behaviour_assets.analysis.findings.explanation import Explanation
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.control_records import result_in
from behaviour_assets.api.explain import explanation_of
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.releases import trend
from behaviour_assets.model.cells import Release
from behaviour_assets.model.controls import PROJECT_CONTROL_RESULTS, ControlResult
from behaviour_assets.model.cut import Cut, Term
from behaviour_assets.model.times import DAY, END_OF_TIME


@dataclass(frozen=True)
class BehaviourCard:
    """For a line of releases, the newest release that has enough settled traces to be judged."""

    stream: str
    verdict: Verdict | None
    """None where no release of the range has the minimum of settled traces."""
    passed_over: list[Release]
    """The newer releases, which have too few; the newest first."""
    missed: Sequence[str] = ()
    """Where no behaviour is outside its band: the changes that findings show all the same."""


def streams_by_recency(reader: Reader) -> list[str]:
    """The line with the latest trace comes first."""
    last_starts = reader.history.index.groupby("stream")["last_start"].max()
    return list(last_starts.sort_values(ascending=False, kind="stable").index)


def behaviour_card(reader: Reader, stream: str, since: int | None = None) -> BehaviourCard:
    history, view = reader.history, replace(reader.default_view(), since=since)
    minimum = view.sensitivity.minimum
    horizon = max(0, int(history.index.loc[history.index["stream"] == stream, "last_start"].max()) - HORIZON)
    passed_over: list[Release] = []
    for release, _ in history.newest_first(stream, min(horizon, since or horizon), END_OF_TIME):
        if at_most := history.traces_at_most(release, since or 0):
            if at_most >= minimum and len(draw_sample(history, release, replace(view, cap=minimum))) >= minimum:
                verdict = Verdict.of(reader.comparison(release, since=since))
                return BehaviourCard(stream, verdict, passed_over, missed_changes(reader, verdict))
            passed_over.append(release)
    return BehaviourCard(stream, None, passed_over)


def missed_changes(reader: Reader, verdict: Verdict) -> list[str]:
    """What findings show where no behaviour is outside its band."""
    return [] if verdict.outside else changes_in(explanation_of(reader, verdict.comparison, verdict.rows))


def changes_in(explanation: Explanation) -> list[str]:
    """Its stories and its steps, in words."""
    return [story.text for story in explanation.stories] + [step.text for step in explanation.steps]


def last_start(reader: Reader, cut: Cut | None = None, until: int = END_OF_TIME) -> int | None:
    """The latest trace start of the releases that the cut names, or `until` if that is earlier."""
    starts = Cut.parse(cut).only("release").apply(reader.index)["last_start"].dropna()
    return min(int(starts.max()), until) if len(starts) else None


def releases_newest_first(reader: Reader, stream: str | None, cut: Cut) -> list[Release]:
    """Those of a line, or of all lines, that the cut's `release:` terms let through."""
    line, releases = reader.find_stream(stream), reader.history.releases[::-1]
    named = cut.only("release").mask(pd.DataFrame(releases, columns=["stream", "release"], dtype="str"))
    return [release for release, kept in zip(releases, named, strict=True) if kept and line in (None, release.stream)]


def trend_of(reader: Reader, releases: list[Release], cut: Cut) -> pd.DataFrame:
    """The trend's rows for some releases alone, which spares judging the others under a cut."""
    streams = {release.stream for release in releases}
    stream = streams.pop() if len(streams) == 1 and reader.settings.streams else None
    rows = trend(reader, stream, cut & Cut((Term("release", tuple({release.name for release in releases})),)))
    return rows[pd.MultiIndex.from_arrays([rows["stream"].fillna(""), rows["release"]]).isin(releases)]


def control_days(reader: Reader, most: int) -> dict[str, list[tuple[int, ControlResult]]]:
    """By control: its stored result for all traffic on each of the latest days that have one, the oldest first."""
    stored = {file.day for file in reader.snapshot.files(PROJECT_CONTROL_RESULTS, range(reader.now // DAY + 1))}
    days = sorted(day or 0 for day in stored)[-most:]
    found = defaultdict(list)
    for row in reader.snapshot.read(PROJECT_CONTROL_RESULTS, days=days).sort_by("day_start").to_pylist():
        found[row["name"]].append((row["day_start"] // DAY, result_in(row)))
    return dict(found)
