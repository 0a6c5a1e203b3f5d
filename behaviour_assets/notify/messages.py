"""A message, as the outbox keeps it and as each kind of channel shows it."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from behaviour_assets.model.times import iso
from behaviour_assets.model.wording import printable

_LONGEST_LINE = 400
_LOOKALIKES = str.maketrans("*`~|[]\\", "\u2217\u02cb\u223c\u00a6\uff3b\uff3d\u29f5")
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")  # inside a word, an underscore is never markup
_MARKUP = (
    (re.compile(r"<(?![\d=.\s])"), "\u2039"),  # a tag, a link or a mention, but not `duration:<5`
    (re.compile(r"(?<![A-Za-z\d])@|@(?!\d)"), "\uff20"),  # but not the release `app@1.2.0`
    (_EMPHASIS, "\uff3f"),
    (re.compile(r"(?<!\w)#|&(?=#?\w+;)|:(?=//|[\w+-]*[a-z][\w+-]*:)|(?<=www)\.", re.IGNORECASE), "\\g<0>\u200b"),
)


class Line(NamedTuple):
    text: str
    """May hold names from traces."""
    url: str | None = None
    """One that we built from the settings, which alone may become a link."""

    def __str__(self) -> str:
        return inert(self.text) + (f" {_EMPHASIS.sub('%5F', self.url)}" if self.url else "")


def inert(text: str) -> str:
    """Text that no chat service takes for markup, a link or a mention.

    Each service has its own escapes, and some have none, so the characters are swapped for ones that look alike.
    """
    text = printable(text).translate(_LOOKALIKES)
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    return text if len(text) <= _LONGEST_LINE else text[: _LONGEST_LINE - 1] + "…"


@dataclass(frozen=True)
class Message:
    event: str
    """`firing`, `reminder`, `resolved` or `test`."""
    incident: str
    time: int
    title: str
    text: str
    facts: dict[str, Any] = field(default_factory=dict)
    """For programs, with names exactly as they are in the traces."""

    @classmethod
    def of(
        cls, event: str, incident: str, time: int, title: str, lines: Iterable[Line], facts: dict[str, Any]
    ) -> "Message":
        return cls(event, incident, time, inert(title), "\n".join(map(str, lines)), facts)

    @classmethod
    def loads(cls, stored: str) -> "Message":
        return cls(**json.loads(stored))

    def dumps(self) -> str:
        return json.dumps(asdict(self), allow_nan=False)

    def webhook_body(self) -> bytes:
        """In the shape that Standard Webhooks recommends."""
        data = {"incident": self.incident, **self.facts, "title": self.title, "text": self.text}
        return json.dumps({"type": f"alert.{self.event}", "timestamp": iso(self.time), "data": data}).encode()
