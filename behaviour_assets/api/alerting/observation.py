"""What every kind of rule gives for each subject that it looks at."""

from collections.abc import Callable
from typing import Any, NamedTuple

from behaviour_assets.analysis.incidents import Reading
from behaviour_assets.notify.messages import Line


class Evidence(NamedTuple):
    """What a message says beyond the reading: lines for a person, the most useful first, and facts for a program."""

    lines: list[Line]
    facts: dict[str, Any]


class Observation(NamedTuple):
    reading: Reading
    evidence: Callable[[], Evidence] = lambda: Evidence([], {})
    """Gathered only for a message, since most readings lead to none."""
    is_listed: bool = True
    """False for a release that the rule has moved on from, and follows only until its incident ends."""
    fault: str | None = None
    """Why the rule could not be evaluated. Unlike a lack of data, that fails the round."""
