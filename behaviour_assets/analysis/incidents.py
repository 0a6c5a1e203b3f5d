"""When a rule's readings become messages: one as an incident starts, one per cooldown, and one as it ends."""

import uuid
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from behaviour_assets.model.cells import NO_RELEASE, Release
from behaviour_assets.model.times import HOUR

ALL_TRAFFIC = Release("", NO_RELEASE)
NEAR_SHARE = 0.1
NEAR_HOLD = HOUR

State = Literal["firing", "quiet", "no_value", "out_of_service", "withdrawn"]
Event = Literal["firing", "reminder", "resolved", "out_of_service", "withdrawn"]


class RuleId(NamedTuple):
    metric: str
    name: str


@dataclass(frozen=True)
class Reading:
    """What one rule sees of one subject: a release, a whole stream, or all traffic."""

    subject: Release
    state: State
    text: str
    """For a person, such as `3.0 x band against 2.3.0`."""
    value: float | None = None
    threshold: float | None = None
    reason: str | None = None
    """Why there is no value, or why a value past the threshold does not fire."""

    @classmethod
    def without_value(cls, subject: Release, reason: str) -> "Reading":
        return cls(subject, "no_value", f"no value ({reason})", reason=reason)

    def out_of_service(self) -> "Reading":
        reason = "out of service: its traffic has stopped while that of other releases goes on"
        return replace(self, state="out_of_service", text=reason, reason=reason)

    @property
    def is_near_threshold(self) -> bool:
        if self.value is None or self.threshold is None:
            return False
        return abs(self.value - self.threshold) < NEAR_SHARE * abs(self.threshold)


@dataclass(frozen=True)
class Incident:
    id: str
    opened_at: int
    notified_at: int
    channels: tuple[str, ...]
    """Those that were told of it, and so must be told of its end."""


class Change(NamedTuple):
    event: Event
    incident: Incident
    channels: tuple[str, ...]

    @property
    def closes(self) -> bool:
        return self.event not in ("firing", "reminder")


def next_change(
    incident: Incident | None, reading: Reading, now: int, cooldown: int, channels: tuple[str, ...]
) -> Change | None:
    """`incident` is the one that is open for the reading's rule and subject."""
    channels = tuple(dict.fromkeys(channels))
    if incident is None:
        opens = reading.state == "firing"
        return Change("firing", Incident(f"inc_{uuid.uuid4().hex}", now, now, channels), channels) if opens else None
    if reading.state == "no_value" or now < incident.opened_at:  # a look at the past ends no incident of today
        return None
    since_message = now - incident.notified_at
    if reading.state == "firing":
        untold = tuple(channel for channel in channels if channel not in incident.channels)
        if untold:
            return Change("firing", replace(incident, channels=incident.channels + untold), untold)
        is_due = since_message > 0 and since_message >= cooldown
        return Change("reminder", replace(incident, notified_at=now), channels) if is_due else None
    if reading.state != "quiet":
        return Change(reading.state, incident, incident.channels)
    # A value that hovers at its threshold would else open and close an incident at every tick.
    if reading.is_near_threshold and since_message < min(cooldown, NEAR_HOLD):
        return None
    return Change("resolved", incident, incident.channels)
