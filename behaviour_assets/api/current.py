"""The newest release of each stream, for whatever must not speak for one stream alone."""

from dataclasses import replace

import pandas as pd

from behaviour_assets.analysis.alerts_traffic import last_trace_start
from behaviour_assets.analysis.comparison import WINDOW, Comparison, newest_release
from behaviour_assets.api.reader import Reader, stream_values
from behaviour_assets.model.cells import Release
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.times import END_OF_TIME


def of_other_streams(reader: Reader, judged: Comparison) -> list[Release]:
    """The newest release of each other stream that has a trace under the cut in the last week of traffic."""
    if not reader.settings.streams:
        return []
    cut, until = judged.view.cut, judged.view.until
    # A trace that has not settled is a sign of life too.
    view = replace(judged.view, now=END_OF_TIME, since=None, until=min(until, reader.now))
    lasts = {
        str(stream): last
        for stream, cells in reader.history.index.groupby("stream")
        if (last := last_trace_start(cells, reader.stretches, view)) is not None
    }
    since = max(lasts.values(), default=0) - WINDOW
    others = (stream for stream, last in lasts.items() if last >= since and stream != judged.release.stream)
    return [reader.judged_release(None, stream, cut, until) for stream in others]


def recent_releases(reader: Reader) -> list[Release]:
    """The newest of each stream that has had traffic in the week before the reader's time."""
    index = reader.history.index
    streams = sorted(set(index.loc[index["last_start"] >= reader.now - WINDOW, "stream"]))
    return [release for stream in streams if (release := newest_release(reader.history, stream, reader.now))]


def in_streams_of(cut: Cut, releases: list[Release], reader: Reader) -> list[Release]:
    """Those whose stream the cut does not leave out."""
    fields = reader.settings.streams
    if not (scope := cut.only(*fields)):
        return releases
    values = pd.DataFrame((stream_values(release.stream) for release in releases), columns=fields, dtype="str")
    return [release for release, is_meant in zip(releases, scope.mask(values), strict=True) if is_meant]
