"""A release in its line of releases, and a day of it: the unit that stages work on."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from behaviour_assets.model.times import DAY, END_OF_TIME

NO_RELEASE = ""
LATEST = END_OF_TIME // DAY
"""In place of a day: the release as it stands, with no later data hidden. The trend is made of these."""

_HASH = re.compile(r"(?<![0-9a-f])(?=\d*[a-f])[0-9a-f]{7,}", re.IGNORECASE)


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


def stream_values(stream: str) -> list[str]:
    return [value.replace("%2F", "/").replace("%25", "%") for value in stream.split("/")]


def may_be_another_release(text: str, found: str, stored: Iterable[str]) -> bool:
    """Whether a prefix of the name `found` reads as the whole name of a release that has sent no trace yet.

    So it does if it cuts a number (`1.1` of `1.10`), drops a word from a version (`1.2` of `1.2-rc1`), or has the form
    of a stored name (`1.2` of `1.2.1`, beside `1.1`). The start of a commit's hash never does.
    """
    cut = len(text)
    if text == found or any(digest.start() < cut < digest.end() for digest in _HASH.finditer(found)):
        return False
    rest = _HASH.sub("", found[cut:])
    return bool(
        (text[-1:].isdigit() and found[cut].isdigit())
        or (re.search(r"\d\.\d+$", text) and re.match(r"[-_. ]?[^\W\d_]", rest))
        or _form(text) in map(_form, stored)
    )


def _form(name: str) -> str:
    return re.sub(r"\d+", "0", name)
