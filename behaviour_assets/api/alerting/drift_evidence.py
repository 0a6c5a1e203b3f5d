"""What the message of a drift rule says: enough to act on from a phone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from behaviour_assets.analysis.alerts import breach_text, moved, watched_steps, watched_stories
from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.detections import beyond_band
from behaviour_assets.analysis.findings.explanation import Explanation
from behaviour_assets.analysis.verdicts import Verdict
from behaviour_assets.api.alerting.observation import Evidence
from behaviour_assets.api.links import release_url, viewer_url
from behaviour_assets.model.settings import Settings
from behaviour_assets.model.settings.alerts import DriftRule
from behaviour_assets.model.times import SECOND, iso
from behaviour_assets.notify.messages import Line

_SHOWN = 3


def drift_evidence(
    rule: DriftRule, settings: Settings, verdict: Verdict, explain: Callable[[], Explanation]
) -> Evidence:
    comparison, explanation = verdict.comparison, explain()
    rows = [row for row in moved(rule, verdict) if rule.is_crossed_by(row.ratio or 0)]
    behaviours = [_behaviour_facts(verdict, row, row.behaviour in explanation.mix_only) for row in rows]
    is_only_mix = bool(rows) and all(facts["mix_only"] for facts in behaviours)
    stories, steps = watched_stories(rule, explanation), watched_steps(rule, explanation)
    notes = [*steps, *(note for note in explanation.notes if note.kind != "step")]
    examples = [
        *(trace for story in stories for trace in story.examples),
        *(trace for facts in behaviours for trace in facts["examples"]),
        *(trace for step in steps for trace in step.examples),
    ]
    examples = list(dict.fromkeys(examples))[:_SHOWN]
    since = iso((comparison.view.since or 0) // SECOND * SECOND)
    terms = {"against": verdict.reference, "cut": rule.cut or None, "sensitivity": rule.sensitivity, "since": since}
    url = release_url(settings, comparison.release, **terms)
    lines = [
        *map(Line, verdict.warnings),
        *[Line("The breach is only mix: the traffic differs, and like runs behave alike.")] * is_only_mix,
        *_first([story.text for story in stories]),
        *_first([breach_text(row, explanation) for row in rows], _SHOWN + 2),
        *_first([note.text for note in notes]),
        Line(verdict.samples_line),
        *(Line(f"Example: {trace}", viewer_url(settings, trace)) for trace in examples),
        Line("Details:", url),
    ]
    facts = {name: getattr(verdict, name) for name in ("reference", "traces", "reference_traces")}
    facts |= {"behaviours": behaviours, "mix_only": is_only_mix, "stories": [story.to_dict() for story in stories]}
    return Evidence(lines, facts | {"notes": [note.to_dict() for note in notes], "examples": examples, "url": url})


def _first(texts: Sequence[str], shown: int = _SHOWN) -> list[Line]:
    return [*map(Line, texts[:shown]), *[Line(f"And {len(texts) - shown} more.")] * (len(texts) > shown)]


def _behaviour_facts(verdict: Verdict, row: CounterVerdict, is_only_mix: bool) -> dict[str, Any]:
    sample = verdict.comparison.sample
    newest = np.flatnonzero(beyond_band(sample, row))[::-1][:_SHOWN]
    figures = {name: getattr(row, name) for name in ("counter", "key", "mean", "reference_mean", "h", "ratio")}
    return figures | {"mix_only": is_only_mix, "examples": sample.rows["trace_id"].take(newest).to_pylist()}
