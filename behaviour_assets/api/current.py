"""The newest release of each stream, for whatever must not speak for one stream alone."""

from dataclasses import replace

from behaviour_assets.analysis.alerts_traffic import last_trace_start
from behaviour_assets.analysis.comparison import WINDOW, Comparison
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cells import Release
from behaviour_assets.model.times import END_OF_TIME


def current_releases(reader: Reader, judged: Comparison) -> list[Release]:
    """The newest release of each stream that has a trace under the cut in the last week of traffic.

    `judged` is of the newest of all, which comes first if it is among them, and stands alone if there is none.
    """
    if not reader.settings.streams:
        return [judged.release]
    cut, until = judged.view.cut, judged.view.until
    # A trace that has not settled is a sign of life too.
    view = replace(judged.view, now=END_OF_TIME, since=None, until=min(until, reader.now))
    lasts = {
        str(stream): last
        for stream, cells in reader.history.index.groupby("stream")
        if (last := last_trace_start(cells, reader.stretches, view)) is not None
    }
    since = max(lasts.values(), default=0) - WINDOW
    streams = [stream for stream, last in lasts.items() if last >= since]
    streams.sort(key=lambda stream: stream != judged.release.stream)
    return [reader.judged_release(None, stream, cut, until) for stream in streams] or [judged.release]
