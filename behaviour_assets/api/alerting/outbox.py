"""Sends what waits in the outbox. A message leaves it only once its channel has taken it."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from behaviour_assets.model.settings.alerts import Channel
from behaviour_assets.model.times import MINUTE
from behaviour_assets.notify.channels import send
from behaviour_assets.notify.messages import Message
from behaviour_assets.store.alert_state import AlertState, Queued

RETRY_DELAYS = tuple(minutes * MINUTE for minutes in (0, 0, 1, 2, 4, 8, 15))
"""After each failure in turn, and the last from then on. With no delay, the retry is in the next round."""


class Attempt(NamedTuple):
    channel: str
    id: str
    error: str | None


def deliver(
    state: AlertState, channels: Mapping[str, Channel], now: int, seconds: float, confirm_lock: Callable[[], None]
) -> list[Attempt]:
    """Channels are served side by side, so a dead one holds up no other. No attempt begins after `seconds`."""
    deadline = time.monotonic() + seconds
    queues: dict[str, dict[str, list[Queued]]] = {}
    for queued in state.pending():
        if queued.channel in channels:
            queues.setdefault(queued.channel, {}).setdefault(queued.incident, []).append(queued)

    def serve(name: str) -> list[Attempt]:
        attempts = []
        # The least tried go first, so that a message which is always refused cannot use up every round.
        for messages in sorted(queues[name].values(), key=lambda messages: messages[0].attempts):
            for queued in messages:
                if queued.due_at > now or time.monotonic() > deadline:
                    break
                error = send(channels[name], Message.loads(queued.message), queued.id)
                delay = RETRY_DELAYS[min(queued.attempts, len(RETRY_DELAYS) - 1)]
                state.record_attempt(queued, now, error, now + delay if delay else 0)
                attempts.append(Attempt(name, queued.id, error))
                if error:
                    break  # an incident's end must not overtake its start
        return attempts

    if not queues:
        return []
    confirm_lock()
    with ThreadPoolExecutor(len(queues)) as pool:
        return [attempt for attempts in pool.map(serve, queues) for attempt in attempts]
