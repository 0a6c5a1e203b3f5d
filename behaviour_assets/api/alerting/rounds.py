"""One round of alerting, as the sensor and `alerts --send` make it: evaluate, queue, deliver, call the heartbeat."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from behaviour_assets.analysis.incidents import ALL_TRAFFIC, Change, Incident, Reading
from behaviour_assets.api.alerting.observation import Observation
from behaviour_assets.api.alerting.outbox import Attempt, deliver
from behaviour_assets.api.alerting.watches import Watch, watches_of
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import Release
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import to_datetime
from behaviour_assets.model.wording import counted
from behaviour_assets.notify.channels import call_heartbeat
from behaviour_assets.notify.messages import Line, Message
from behaviour_assets.store.alert_state import AlertState

_log = logging.getLogger(__name__)
_DELIVERY_SECONDS = 10
_HEADINGS = {"firing": "Firing", "reminder": "Still firing", "resolved": "Resolved"}


@dataclass
class Round:
    readings: list[dict[str, Any]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """One for each rule that could not be evaluated. The others were."""
    attempts: list[Attempt] = field(default_factory=list)
    waiting: int = 0
    """The messages that are still in the outbox."""
    heartbeat_error: str | None = None
    resume_at: str | None = None
    """The first rule for which the time did not suffice."""

    @property
    def warnings(self) -> list[str]:
        failures = dict.fromkeys((attempt.channel, attempt.error) for attempt in self.attempts if attempt.error)
        lines = [f"Channel {channel} did not take a message: {error}. It is kept." for channel, error in failures]
        return lines + ([f"The heartbeat failed: {self.heartbeat_error}."] if self.heartbeat_error else [])

    @property
    def summary(self) -> str:
        firing = sum(row["firing"] for row in self.readings)
        unknown = sum(row["state"] == "no_value" for row in self.readings)
        sent = counted(sum(not attempt.error for attempt in self.attempts), "message")
        return (
            f"{counted(len(self.readings), 'reading')}: {firing} firing, {unknown} with no value. "
            f"Sent {sent}; {self.waiting} waiting in the outbox."
        )


def alert_state(workspace: Workspace) -> AlertState:
    database = workspace.settings.database
    return AlertState(workspace.home, database.get_secret_value() if database else None, workspace.store.folder.url)


def run_round(
    workspace: Workspace,
    at: int | None = None,
    *,
    on_wait: Callable[[], None] = lambda: None,
    evaluation_seconds: float = math.inf,
    start_at: str | None = None,
) -> Round:
    """`on_wait` is called if another process is in a round. `start_at` is the `resume_at` of the round before."""
    settings, state, result = workspace.settings, alert_state(workspace), Round()
    watches = watches_of(settings)
    if watches or (settings.channels and state.exists()):
        deadline = time.monotonic() + evaluation_seconds
        with state.sending(on_wait) as confirm_lock:
            # Read once the lock is held, or a sender that waited would undo what the other did with newer data.
            now = workspace.clock() if at is None else at
            reader, incidents = cache(lambda: Reader(workspace, now)), state.incidents()
            watches += [Watch.removed(rule) for rule in incidents.keys() - {watch.id for watch in watches}]
            first = next((number for number, watch in enumerate(watches) if str(watch.id) == start_at), 0)
            for number, watch in enumerate(watches[first:] + watches[:first]):
                if number and time.monotonic() > deadline:
                    result.resume_at = str(watch.id)
                    break
                _evaluate(watch, reader, incidents.get(watch.id, {}), state, result)
            result.attempts = deliver(state, settings.channels, now, _DELIVERY_SECONDS, confirm_lock)
            state.expire(now, list(settings.channels))
            result.waiting = len(state.pending())
    if settings.heartbeat_url and not result.errors:
        result.heartbeat_error = call_heartbeat(settings.heartbeat_url.get_secret_value())
    return result


def _evaluate(
    watch: Watch, reader: Callable[[], Reader], incidents: Mapping[Release, Incident], state: AlertState, result: Round
) -> None:
    cause = None
    try:
        for observation, change in watch.changes(reader(), incidents):
            cause = cause or observation.fault
            if observation.is_listed:
                result.readings.append(watch.facts(observation.reading))
            if change:
                now = reader().now
                message = _message(watch, observation, change, now)
                state.record(watch.id, observation.reading.subject, change, message.dumps(), now)
    except Exception as error:  # one broken rule must silence neither the others nor the outbox
        _log.debug("The rule %s failed", watch.id.name, exc_info=True)
        cause = str(error) if isinstance(error, BehaviourError) else f"{type(error).__name__}: {error}"
        result.readings.append(watch.facts(Reading.without_value(ALL_TRAFFIC, f"error: {cause}")))
    if cause:
        result.errors.append(f"the rule {watch.id.name} could not be evaluated: {cause}")


def _message(watch: Watch, observation: Observation, change: Change, now: int) -> Message:
    reading, incident = observation.reading, change.incident
    try:
        lines, facts = observation.evidence()
    except Exception as error:  # the reading is known, and must be told even if it cannot be explained
        _log.warning("The message of the rule %s lacks its details", watch.id.name, exc_info=True)
        lines, facts = [Line(f"The details could not be gathered ({type(error).__name__}).")], {}
    subject = reading.subject
    about = ", ".join(filter(None, [watch.id.name, subject.stream, subject.name and f"release {subject.name}"]))
    title = f"{_HEADINGS.get(change.event, 'Closed')}: {about}"
    opening = [Line(f"{reading.text[:1].upper()}{reading.text[1:]}.")]
    if incident.opened_at != now:
        opening.append(Line(f"The incident began at {to_datetime(incident.opened_at):%Y-%m-%d %H:%M} UTC."))
    event = "resolved" if change.closes else change.event
    return Message.of(event, incident.id, now, title, opening + lines, watch.facts(reading) | facts)
