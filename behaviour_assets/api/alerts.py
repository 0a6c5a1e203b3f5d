"""Alert rules and their delivery."""

import uuid
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import pandas as pd

from behaviour_assets.api.alerting.replay import replay, replay_moments
from behaviour_assets.api.alerting.watches import watches_of
from behaviour_assets.api.frames import with_times
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.work import Progress, no_progress
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import END_OF_TIME, SECOND, Moment, parse_duration, to_nanoseconds
from behaviour_assets.notify.channels import send
from behaviour_assets.notify.messages import Line, Message

if TYPE_CHECKING:
    from behaviour_assets.api.alerting.rounds import Round

_READING_COLUMNS = {
    **dict.fromkeys(("name", "metric", "stream", "release"), "str"),
    "value": "float",
    "threshold": "float",
    "firing": "bool",
    **dict.fromkeys(("state", "reason", "summary"), "str"),
}
_SUBJECT_COLUMNS = dict.fromkeys(("name", "stream", "release"), "str")
_DELIVERY_COLUMNS = {
    "time": "int64",
    **_SUBJECT_COLUMNS,
    "event": "str",
    "channel": "str",
    "attempt": "int64",
    **dict.fromkeys(("status", "error", "id", "incident"), "str"),
}
_INCIDENT_COLUMNS = {**_SUBJECT_COLUMNS, "opened_at": "int64", "notified_at": "int64", "id": "str"}


class Alerts(Workspace):
    """The alert state needs SQLAlchemy, which is slow to import, so it is imported where it is used."""

    def alerts(self, *, at: Moment | None = None, cut: str | Cut | None = None) -> pd.DataFrame:
        """Evaluates the rules, and the controls that have channels, and sends nothing. `cut` joins their own."""
        return evaluate_alerts(Reader(self, at), cut)

    def send_alerts(self, *, at: Moment | None = None) -> "Round":
        """Evaluates and delivers, as the sensor does. What a channel does not take is tried again at a later call."""
        from behaviour_assets.api.alerting.rounds import run_round

        return run_round(self, None if at is None else to_nanoseconds(at))

    def deliveries(self, *, limit: int = 1000) -> pd.DataFrame:
        """The newest attempts to deliver a message, newest first: `delivered`, `failed`, or still `queued`."""
        from behaviour_assets.api.alerting.rounds import alert_state

        state = alert_state(self)
        rows = state.log(limit) if state.exists() else []
        for row in rows:
            row["stream"], row["release"] = (part or None for part in row["subject"])
            row["status"] = "failed" if row["error"] else "delivered" if row["attempt"] else "queued"
        return with_times(_frame(rows, _DELIVERY_COLUMNS), "time")

    def incidents(self) -> pd.DataFrame:
        """The open incidents, oldest first."""
        from behaviour_assets.api.alerting.rounds import alert_state

        state = alert_state(self)
        rows = (
            {"name": rule.name, "stream": subject.stream or None, "release": subject.name or None, **vars(incident)}
            for rule, opened in (state.incidents() if state.exists() else {}).items()
            for subject, incident in opened.items()
        )
        frame = _frame(rows, _INCIDENT_COLUMNS).sort_values(["opened_at", "name"], ignore_index=True)
        return with_times(frame, "opened_at", "notified_at")

    def test_channel(self, name: str) -> str | None:
        """Sends a test message past the outbox. Returns None if the channel took it, and else the cause."""
        if name not in self.settings.channels:
            known = ", ".join(self.settings.channels) or "none"
            raise BehaviourError(f"there is no channel {name!r}; the settings define: {known}")
        token, line = uuid.uuid4().hex, Line("Alerts can reach this channel. Nothing is wrong.")
        message = Message.of("test", f"inc_{token}", self.clock(), f"Test of channel {name}", [line], {"channel": name})
        return send(self.settings.channels[name], message, f"msg_{token}")

    def replay_alerts(
        self,
        *,
        rule: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        every: str | None = None,
        progress: Progress = no_progress,
    ) -> pd.DataFrame:
        """The messages that today's rules, or one of them, would have sent over the stored history. Sends nothing."""
        watches = [watch for watch in watches_of(self.settings) if rule in (None, watch.id.name)]
        if rule is not None and not watches:
            known = ", ".join(watch.id.name for watch in watches_of(self.settings)) or "none"
            raise BehaviourError(f"there is no rule {rule!r}; the settings define: {known}")
        step = None if every is None else parse_duration(every)
        if step is not None and step < SECOND:
            raise BehaviourError("the step of a replay is at least 1s")
        first, last = to_nanoseconds(since or 0), to_nanoseconds(END_OF_TIME if until is None else until)
        if first >= last:
            raise BehaviourError("since must be before until")
        reader = Reader(self)
        rows = replay(reader, watches, replay_moments(reader, first, last, step), progress)
        return with_times(_frame(rows, {"time": "int64", "event": "str", **_READING_COLUMNS}), "time")


def evaluate_alerts(reader: Reader, cut: str | Cut | None = None) -> pd.DataFrame:
    watches = watches_of(reader.settings, cut)
    rows = (watch.facts(seen.reading) for watch in watches for seen in watch.observe(reader, {}))
    return _frame(rows, _READING_COLUMNS)


def _frame(rows: Iterable[dict[str, Any]], columns: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(list(rows), columns=list(columns)).astype(columns)
