"""A release in its line of releases, and a day of it: the unit that stages work on."""

from typing import NamedTuple

from behaviour_assets.model.times import DAY, END_OF_TIME

NO_RELEASE = ""
LATEST = END_OF_TIME // DAY
"""In place of a day: the release as it stands, with no later data hidden. The trend is made of these."""


class Release(NamedTuple):
    stream: str
    name: str

    def __str__(self) -> str:
        name = self.name or "(no release)"
        return f"{name} [{self.stream}]" if self.stream else name


class Cell(NamedTuple):
    release: Release
    day: int

    @property
    def until(self) -> int:
        """The end of the day, which hides later data from the cell's verdict."""
        return (self.day + 1) * DAY
