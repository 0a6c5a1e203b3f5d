"""The releases that a `per_release` control judges."""

import pandas as pd

from behaviour_assets.analysis.comparison import WINDOW, newest_release
from behaviour_assets.analysis.history import History
from behaviour_assets.model.cells import Release, stream_values
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.settings import Settings


def recent_releases(history: History, now: int) -> list[Release]:
    """The newest of each stream that has had traffic in the week before `now`."""
    index = history.index
    streams = sorted(set(index.loc[index["last_start"] >= now - WINDOW, "stream"]))
    return [release for stream in streams if (release := newest_release(history, stream, now))]


def controlled_releases(history: History, now: int) -> list[Release]:
    """The recent ones, led by the newest of all. With none, that one stands alone, however old it is."""
    newest = newest_release(history, until=now)
    recent = sorted(recent_releases(history, now), key=lambda release: release != newest)
    return recent or ([newest] if newest else [])


def in_streams_of(cut: Cut, releases: list[Release], settings: Settings) -> list[Release]:
    """Those whose stream the cut does not leave out."""
    fields = settings.streams
    if not (scope := cut.only(*fields)):
        return releases
    values = pd.DataFrame((stream_values(release.stream) for release in releases), columns=fields, dtype="str")
    return [release for release, is_meant in zip(releases, scope.mask(values), strict=True) if is_meant]
