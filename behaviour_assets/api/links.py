"""Addresses of the pages, and of a trace in the user's own viewer.

Names travel in the query, since a release or a trace may be called anything, `..` and `a/b` included.
"""

from urllib.parse import quote, urlencode

from behaviour_assets.model.cells import Release
from behaviour_assets.model.settings import Settings


def page_path(page: str, /, **query: object) -> str:
    """Relative to any other page, so that the pages also work under a proxy's prefix."""
    given = {name: value for name, value in query.items() if value is not None}
    return f"./{page}" + (f"?{urlencode(given, quote_via=quote, safe=':')}" if given else "")


def release_path(settings: Settings, release: Release, /, **query: object) -> str:
    return page_path("release", release=release.name, stream=release.stream if settings.streams else None, **query)


def absolute(settings: Settings, path: str) -> str:
    return settings.pages_url.rstrip("/") + path.removeprefix(".")


def release_url(settings: Settings, release: Release, /, **query: object) -> str:
    return absolute(settings, release_path(settings, release, **query))


def viewer_url(settings: Settings, trace_id: str) -> str | None:
    return settings.trace_url and settings.trace_url.replace("{trace_id}", quote(trace_id, safe=""))
