"""One request for a page: what its URL asks for, and links that keep the rest of that."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from behaviour_assets.api.links import page_path, release_path, viewer_url
from behaviour_assets.api.project import Project
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cells import Release
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import END_OF_TIME, parse_duration, to_nanoseconds

Context = dict[str, Any]
"""What a template is given."""

RANGES = {"24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", "90d": "Last 90 days", "all": "All time"}


@dataclass(frozen=True)
class Pager:
    total: int
    size: int
    number: int

    @property
    def last(self) -> int:
        return max(1, math.ceil(self.total / self.size))

    @property
    def skip(self) -> int:
        return (self.number - 1) * self.size

    @property
    def rows(self) -> slice:
        return slice(self.skip, min(self.skip + self.size, self.total))


class Visit:
    def __init__(
        self, project: Project, page: str, query: Mapping[str, str], *, live: bool = True, read_only: bool = False
    ) -> None:
        """A page that is not `live` is a file, with no server behind its links."""
        self.project, self.page, self.live, self.read_only = project, page, live, read_only
        # Forms send their empty fields too. Only a stream can really be called "".
        self.query = {name: value for name, value in query.items() if value or name == "stream"}
        if not project.settings.streams and not self.query.get("stream"):
            self.query.pop("stream", None)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.project, self.query.get("at"))

    @cached_property
    def cut(self) -> Cut:
        return Cut.parse(self.query.get("cut"))

    @property
    def until(self) -> int:
        return to_nanoseconds(self.query.get("until", END_OF_TIME))

    def since(self, last_start: int | None) -> int | None:
        """Where the range begins. It counts back from the last trace, so that old exports can be browsed too."""
        if "since" in self.query:
            return to_nanoseconds(self.query["since"])
        if "range" not in self.query:
            return None
        if self.query["range"] == "all" or last_start is None:
            return 0
        return max(0, last_start - parse_duration(self.query["range"]))

    def pager(self, total: int, size: int, showing: int | None = None) -> Pager:
        """At the page asked for; else at the one that holds the row `showing`."""
        try:
            number = int(self.query.get("page", (showing or 0) // size + 1))
        except ValueError:
            raise BehaviourError(f"a page is a number, not {self.query['page']!r}") from None
        return Pager(total, size, max(1, min(number, Pager(total, size, 1).last)))

    def here(self, to: str | None = None, **changes: object) -> str:
        """This query with some changes, on this page or another. A changed list starts at its top again."""
        return page_path(self.page if to is None else to, **{**self.query, "page": None, **changes})

    def release_link(self, release: Release, **query: object) -> str:
        return release_path(self.project.settings, release, **query)

    def trace_link(self, trace_id: str, span_id: str | None = None) -> str | None:
        """From a file, only the user's own viewer can be reached."""
        if not self.live:
            return viewer_url(self.project.settings, trace_id)
        return page_path("trace", id=trace_id, span=span_id) + ("#shown" if span_id else "")


def narrowest_range(start: int, last_start: int) -> str:
    """The first of `RANGES` that holds a time."""
    return next(name for name in RANGES if name == "all" or last_start - parse_duration(name) <= start)
