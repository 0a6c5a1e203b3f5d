"""The messages that the rules would have sent over the stored history. No state is read or written."""

from collections.abc import Iterator, Sequence
from typing import Any

from behaviour_assets.analysis.incidents import Incident
from behaviour_assets.api.alerting.watches import Watch
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.work import Progress
from behaviour_assets.model.cells import Release
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import DAY, HOUR, MINUTE

_STEPS = (5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY)
_USUAL_MOMENTS = 400
_MOST_MOMENTS = 100_000


def replay_moments(reader: Reader, since: int, until: int, every: int | None) -> list[int]:
    """Even steps over the stored traffic, and the time at which each release's last trace settled.

    Without the latter, a release that came and went between two steps would not be looked at.
    """
    index = reader.index[reader.index["traces"] > 0]
    if not len(index):
        return []
    first = max(since, int(index["first_start"].min()))
    last = min(until, reader.now, int(index["settles_at"].max()))
    step = every or next((step for step in _STEPS if last - first <= step * _USUAL_MOMENTS), _STEPS[-1])
    steps = range(first // step * step + step, last, step)
    if len(steps) > _MOST_MOMENTS:
        raise BehaviourError(f"that is {len(steps):,} evaluations; take longer steps, or a shorter range")
    ends = index.groupby(["stream", "release"])["settles_at"].max().tolist()
    return sorted({*steps, *(end for end in [*ends, last] if first <= end <= last)})


def replay(
    reader: Reader, watches: Sequence[Watch], moments: Sequence[int], progress: Progress
) -> Iterator[dict[str, Any]]:
    incidents: list[dict[Release, Incident]] = [{} for _ in watches]
    for number, moment in enumerate(moments):
        progress("Replaying", number, len(moments))
        reader.now = moment  # one reader throughout, for the traces that it keeps loaded
        for watch, opened in zip(watches, incidents, strict=True):
            for observation, change in watch.changes(reader, dict(opened)):
                if change:
                    opened[observation.reading.subject] = change.incident
                    if change.closes:
                        del opened[observation.reading.subject]
                    yield {"time": moment, "event": change.event, **watch.facts(observation.reading)}
