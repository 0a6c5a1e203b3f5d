"""The release gate."""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Unpack

from behaviour_assets.analysis.arrays import integers
from behaviour_assets.analysis.comparison import Comparison, settled_in_view
from behaviour_assets.analysis.gate import GateResult, Judgement, bands_check, control_check, findings_check
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.controls import evaluate_controls, keep_evaluations
from behaviour_assets.api.current import current_releases
from behaviour_assets.api.explain import explanation_of
from behaviour_assets.api.pipeline import refresh
from behaviour_assets.api.reader import NothingToJudgeError, Reader, Terms
from behaviour_assets.api.sources import file_records
from behaviour_assets.api.watching import look_at_sources
from behaviour_assets.api.workspace import Workspace
from behaviour_assets.model.cells import Cell, Release, may_be_another_release
from behaviour_assets.model.controls import ControlResult
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.results import COUNTER_TABLE
from behaviour_assets.model.settings.controls import Control
from behaviour_assets.model.times import DAY, END_OF_TIME, SECOND, Moment, iso, parse_duration, to_nanoseconds
from behaviour_assets.model.wording import counted

_LOOK_EVERY = 5 * SECOND


class Gate(Workspace):
    def gate(
        self,
        release: str | None = None,
        *,
        at: Moment | None = None,
        controls: Collection[str] | None = None,
        wait: str | None = None,
        on_wait: Callable[[GateResult], None] = lambda result: None,
        **terms: Unpack[Terms],
    ) -> GateResult:
        """Judges a release by its bands, its findings and the controls, or those of them that are named.

        With no release and no stream, it judges the newest release of every stream that has recent traffic.
        With `wait`, a duration, it takes in new files from `sources` and looks again for as long as it cannot judge.
        """
        chosen, began = self._controls_named(controls), self.clock()
        patience = 0 if wait is None else parse_duration(wait)
        start, waited = began if at is None else to_nanoseconds(at), 0
        warnings: dict[str, None] = {}
        while True:
            warnings |= dict.fromkeys(self._take_in_sources(sweep=not waited) if wait is not None else ())
            reader = Reader(self, self.clock() if at is None else start + waited)
            result, evaluations = _judge(reader, release, chosen, terms, hide_later=at is not None)
            left = began + patience - self.clock()
            if left <= 0 or not result.is_worth_waiting_for:
                keep_evaluations(reader, evaluations)
                return replace(result, warnings=[*result.warnings, *warnings])
            on_wait(result)
            time.sleep(min(left, _LOOK_EVERY) / SECOND)
            waited = self.clock() - began

    def _controls_named(self, names: Collection[str] | None) -> list[Control]:
        known = {control.name: control for control in self.settings.controls}
        if unknown := [name for name in names or () if name not in known]:
            raise BehaviourError(f"there is no control {unknown[0]!r}; there are: {', '.join(known) or 'none'}")
        return [control for name, control in known.items() if names is None or name in names]

    def _take_in_sources(self, *, sweep: bool) -> list[str]:
        """Gives what went wrong. A source that is not there yet may appear with the first trace."""
        look = look_at_sources(self, self.store.snapshot(), sweep=sweep)
        for _ in refresh(self, look.unread) if look.unread else ():
            pass
        records = file_records(self.store.snapshot(), look.unread).values()
        return [*look.failures, *(f"Rejected: {reject}" for record in records for reject in record.rejects)]


def _judge(
    reader: Reader, name: str | None, controls: list[Control], terms: Terms, *, hide_later: bool
) -> tuple[GateResult, list[ControlResult]]:
    until = terms.get("until")
    if hide_later:
        terms = terms | {"until": min(reader.now, END_OF_TIME if until is None else to_nanoseconds(until))}
    try:
        first = reader.comparison(name, **terms)
        _refuse_a_namesake(reader, name, first.release)
    except NothingToJudgeError as error:
        # The release is not there, and the newest one's result would not be its own.
        evaluations = evaluate_controls(reader, None, [control for control in controls if not control.per_release])
        return GateResult([Judgement.of_nothing(None, str(error))], list(map(control_check, evaluations))), evaluations
    releases = current_releases(reader, first) if name is None and terms.get("stream") is None else [first.release]
    comparisons = [first if each == first.release else reader.comparison(each, **terms) for each in releases]
    alone = releases == [first.release]
    judgements = [_judgement(reader, each, terms.get("against"), alone=alone) for each in comparisons]
    evaluations = evaluate_controls(reader, releases, controls, to_keep=True)
    warnings = [warning for each in judgements if each.verdict for warning in each.verdict.warnings]
    if name not in (None, first.release.name):
        warnings.append(f"No release is named {name!r}, so the gate judges {first.release}, whose name begins so.")
    return GateResult(judgements, list(map(control_check, evaluations)), warnings), evaluations


def _judgement(reader: Reader, comparison: Comparison, against: str | None, *, alone: bool) -> Judgement:
    release, named = comparison.release, comparison.view.against
    if isinstance(named, Release):
        if not alone and named.stream != release.stream:
            return Judgement.of_nothing(release, f"the stream of {release} has no release {against!r}")
        try:
            _refuse_a_namesake(reader, against, named)
        except NothingToJudgeError as error:
            return Judgement.of_nothing(release, str(error))
    verdict = Verdict.of(comparison)
    explanation = explanation_of(reader, comparison, verdict.rows)
    checks = [bands_check(verdict, explanation, None if verdict.judged else _settling(reader, comparison))]
    checks += [findings_check(explanation)] if explanation.compared else []
    return Judgement(release, checks, verdict, explanation)


def _refuse_a_namesake(reader: Reader, text: str | None, found: Release) -> None:
    if text is not None and may_be_another_release(text, found.name, (each.name for each in reader.stored_releases)):
        raise NothingToJudgeError(f"no release {text!r} is stored; if you mean {found}, give its whole name")


def _settling(reader: Reader, comparison: Comparison) -> str | None:
    history, release, view = reader.history, comparison.release, comparison.view
    days = history.index[(history.index["stream"] == release.stream) & (history.index["release"] == release.name)]
    days = days[(days["settles_at"] > view.now) & (days["first_start"] < view.until)]
    columns = ["start", "settles_at", *view.cut.columns(COUNTER_TABLE.schema.names)]
    fresh, last = 0, 0
    for day in (days["day_start"] // DAY).tolist():
        for rows in history.load(Cell(release, day), columns):
            times = integers(settled_in_view(rows, replace(view, now=END_OF_TIME))["settles_at"], 0)
            fresh, last = fresh + int((times > view.now).sum()), int(times.max(initial=last))
    by = iso(-(-last // SECOND) * SECOND)
    return f"{counted(fresh, 'more trace')} will have settled by {by}." if fresh else None
