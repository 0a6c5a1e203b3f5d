"""Controls that notify, and the rules on thread states, which controls measure."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from behaviour_assets.analysis.alerts_traffic import is_out_of_service
from behaviour_assets.analysis.controls.releases import in_streams_of, recent_releases
from behaviour_assets.analysis.incidents import ALL_TRAFFIC, Reading
from behaviour_assets.api.alerting.observation import Evidence, Observation
from behaviour_assets.api.control_rows import ControlRows
from behaviour_assets.api.controls import keep_evaluations
from behaviour_assets.api.links import absolute, page_path
from behaviour_assets.api.reader import Reader
from behaviour_assets.model.cells import Release
from behaviour_assets.model.controls import ControlResult, limit_text, value_in_unit
from behaviour_assets.model.settings.alerts import OUT_OF_SERVICE_AFTER, ThreadRule
from behaviour_assets.model.settings.controls import Control
from behaviour_assets.model.threads import NEXT_STEPS
from behaviour_assets.model.times import duration_text
from behaviour_assets.model.wording import counted
from behaviour_assets.notify.messages import Line

_RECEIPT_SECONDS = 10
"""Dagster ends a tick after 60 s, and the other rules, the delivery and the heartbeat may need most of that."""


class Measures:
    """Some controls, which share the rows that they load for as long as the reader's time stands."""

    def __init__(self, controls: Sequence[Control]) -> None:
        self._controls = controls
        self._loaded: dict[tuple[Reader, int], ControlRows] = {}

    def observe_control(self, control: Control, reader: Reader, followed: Collection[Release]) -> Iterator[Observation]:
        if not control.per_release:
            yield self._observe(control, reader, None)
            return
        newest = in_streams_of(control.terms, recent_releases(reader.history, reader.now), reader.settings)
        if not newest:
            yield Observation(Reading.without_value(ALL_TRAFFIC, "no release has recent traffic"))
        view = replace(reader.default_view(), until=reader.now)
        for release in dict.fromkeys([*newest, *(release for release in followed if release in reader.history)]):
            observation = self._observe(control, reader, release)
            if is_out_of_service(
                reader.history, release, view, OUT_OF_SERVICE_AFTER, has_successor=release not in newest
            ):
                observation = Observation(observation.reading.out_of_service())
            yield observation._replace(is_listed=release in newest)

    def observe_threads(self, rule: ThreadRule, reader: Reader, followed: Collection[Release]) -> Iterator[Observation]:
        result = self._measure(rule.control, reader, None)
        if result.value is None:
            yield _without_value(ALL_TRAFFIC, result)
            return
        amount = value_in_unit(result.value, result.unit, rule.threshold)
        text = f"{amount} of {counted(result.rows or 0, 'thread')} in the state {rule.state}"
        is_firing = rule.may_page and rule.is_crossed_by(result.value)
        reason = None if rule.may_page else f"{rule.state} never pages"
        reading = Reading(ALL_TRAFFIC, "firing" if is_firing else "quiet", text, result.value, rule.threshold, reason)
        yield Observation(reading, partial(_evidence, rule.control, reader, result))

    def _observe(self, control: Control, reader: Reader, release: Release | None) -> Observation:
        result, subject = self._measure(control, reader, release), release or ALL_TRAFFIC
        if result.status not in ("pass", "fail"):
            return _without_value(subject, result)
        amount = (
            f"unknown ({result.reason})"
            if result.value is None
            else value_in_unit(result.value, result.unit, result.threshold)
        )
        limit = limit_text(result.direction, result.threshold, result.unit)
        text = f"the {control.aggregation.replace('_', ' ')} must be {limit}, and is {amount}"
        reading = Reading(
            subject,
            "firing" if result.status == "fail" else "quiet",
            text,
            result.value,
            result.threshold,
            result.reason,
        )

        def evidence() -> Evidence:
            keep_evaluations(reader, [result])  # an evaluation that someone is told of belongs in the audit trail
            return _evidence(control, reader, result)

        return Observation(reading, evidence)

    def _measure(self, control: Control, reader: Reader, release: Release | None) -> ControlResult:
        if (look := (reader, reader.now)) not in self._loaded:
            self._loaded = {look: ControlRows(reader.workspace, reader, self._controls, reader.now, _RECEIPT_SECONDS)}
        return self._loaded[look].evaluate(control, release)


def _without_value(subject: Release, result: ControlResult) -> Observation:
    if result.status == "error":
        return Observation(Reading.without_value(subject, f"error: {result.reason}"), fault=result.reason)
    return Observation(Reading.without_value(subject, result.reason or "no data"))


def _evidence(control: Control, reader: Reader, result: ControlResult) -> Evidence:
    noun = "score" if control.model == "metric" else control.model
    scope = f", cut {control.cut}" if control.cut else ""
    # A thread none of whose traces arrived is counted under any cut, but the page would list it under none.
    cut = None if control.state == "telemetry_missing" else control.cut or None
    page = page_path("threads", state=control.state, cut=cut) if control.state else page_path("controls")
    url = absolute(reader.settings, page)
    lines = [
        Line(f"{counted(result.rows or 0, noun)} in the last {duration_text(control.window)}{scope}."),
        *([Line(NEXT_STEPS[control.state])] if control.state and result.status == "fail" else []),
        Line("Details:", url),
    ]
    return Evidence(lines, {"rows": result.rows, "unit": result.unit, "direction": result.direction, "url": url})
