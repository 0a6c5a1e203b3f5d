"""The newest release of each stream, for whatever must not speak for one stream alone."""

from dataclasses import replace

from behaviour_assets.analysis.alerts_traffic import last_trace_start
from behaviour_assets.analysis.comparison import WINDOW, Comparison
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cells import Release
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
