"""Rules that fire when traces stop coming."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from behaviour_assets.analysis.alerts_traffic import last_trace_start
from behaviour_assets.analysis.incidents import ALL_TRAFFIC, Reading
from behaviour_assets.api.alerting.observation import Evidence, Observation
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cells import NO_RELEASE, Release
from behaviour_assets.model.cut import Cut
from behaviour_assets.model.settings.alerts import SilenceRule
from behaviour_assets.model.times import END_OF_TIME, MINUTE, SECOND, duration_text, iso
from behaviour_assets.notify.messages import Line


def observe_silence(rule: SilenceRule, reader: Reader, followed: Collection[Release]) -> Iterator[Observation]:
    index = reader.index[(reader.index["traces"] > 0) & (reader.index["first_start"] < reader.now)]
    if not len(index):
        yield Observation(Reading.without_value(ALL_TRAFFIC, "no trace is stored yet"))
        return
    since = max(0, reader.now - rule.no_traces_for - rule.window)
    # A trace that has not settled is a sign of life too.
    view = replace(reader.default_view(Cut.parse(rule.cut)), now=END_OF_TIME, until=reader.now)
    lasts = {}
    for stream, cells in index.groupby("stream") if reader.settings.streams else ():
        subject = Release(str(stream), NO_RELEASE)
        # A stream that fell silent long ago is retired, and loading its old traces must not page anyone.
        last = last_trace_start(cells, reader.stretches, replace(view, since=0 if subject in followed else since))
        if last is not None:
            lasts[subject] = last
            yield _observe(rule, subject, reader.now, last, is_trace=True)
    if not lasts:
        last = last_trace_start(index, reader.stretches, replace(view, since=since if view.cut else 0))
        began = max(since, int(index["first_start"].min()))
        yield _observe(rule, ALL_TRAFFIC, reader.now, began if last is None else last, is_trace=last is not None)
    elif ALL_TRAFFIC in followed and ALL_TRAFFIC not in lasts:
        yield _observe(rule, ALL_TRAFFIC, reader.now, max(lasts.values()), is_trace=True)._replace(is_listed=False)


def _observe(rule: SilenceRule, subject: Release, now: int, since: int, *, is_trace: bool) -> Observation:
    """`since` is the last trace's start, or else the time as far back as which there is known to be none."""
    silence = now - since
    spelled = ("" if is_trace else "at least ") + _roughly(silence)
    is_firing = silence >= rule.no_traces_for
    text = f"no trace for {spelled}" if is_firing or not is_trace else f"the last trace began {spelled} ago"
    reading = Reading(subject, "firing" if is_firing else "quiet", text, silence / SECOND, rule.no_traces_for / SECOND)
    return Observation(reading, partial(_evidence, rule, since if is_trace else None, is_firing))


def _roughly(duration: int) -> str:
    hours, minutes = divmod(duration // MINUTE, 60)
    if not hours:
        return f"{minutes}m" if minutes else f"{duration // SECOND}s"
    return f"{hours}h {minutes}m" if hours < 48 else f"{hours // 24}d {hours % 24}h"


def _evidence(rule: SilenceRule, last: int | None, is_firing: bool) -> Evidence:
    last_seen = None if last is None else iso(last // SECOND * SECOND)
    scope = f" that matches {rule.cut}" if rule.cut else ""
    lines = [f"The last trace{scope} began at {last_seen}." if last_seen else f"No trace{scope} was found."]
    if is_firing:
        lines.append(
            f"The limit is {duration_text(rule.no_traces_for)}. Check the agent, its exporter and the sources."
        )
    return Evidence(list(map(Line, lines)), {"last_trace": last_seen})
