"""Turns scores of any format into the canonical table, and finds those that travel with spans."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.model.inputs import SCORES
from behaviour_assets.model.tables import TEXT
from behaviour_assets.readers.conventions import EVALUATION_PREFIXES
from behaviour_assets.readers.fields import Fields
from behaviour_assets.readers.raw import RawSpans
from behaviour_assets.readers.records import Place, Refusal
from behaviour_assets.readers.rows import Rows, checked
from behaviour_assets.readers.timestamps import times
from behaviour_assets.readers.values import NO_TEXT, Json, Values, flags, ids, numbers, texts

_PASSING = ("true", "pass", "passed", "yes", "correct")
_FAILING = ("false", "fail", "failed", "no", "incorrect")
_VERDICTS = dict.fromkeys(_PASSING, True) | dict.fromkeys(_FAILING, False)
_TARGETS = {"span": "span_id", "trace": "trace_id", "thread": "thread_id", "test_run": "test_run_id"}
_NUMBERED = re.compile(r"(?:(trace|session)\.)?(\w+\.\d+)\.(?:evaluation|annotation)\.(\w+)")


def canonical_scores(places: Sequence[Place], **given: Values) -> Iterator[Rows | Refusal]:
    """Takes the table's columns, with `human` in place of the kind, and `label` for a verdict in words.

    A score is of the narrowest thing that it names.
    """
    if not places:
        return
    nothing = [None] * len(places)
    values, words = given.get("value", nothing), given.get("label", nothing)
    columns = {name: texts(given.get(name, nothing)) for name in ("score_id", "project", "name")}
    columns |= {name: ids(given.get(name, nothing)) for name in ("trace_id", "span_id")}
    columns |= {name: texts(given.get(name, nothing)) for name in ("thread_id", "test_run_id")}
    spoken = flags([verdict(value) for value in values])
    columns["passed"] = pc.coalesce(flags(given.get("passed", nothing)), spoken, flags(list(map(verdict, words))))
    columns["value"] = pc.coalesce(numbers(values), spoken.cast(pa.float64()))
    columns["kind"] = pa.array(["annotation" if human else "metric" for human in given.get("human", nothing)], TEXT)
    columns["time"] = times(given["time"])
    named = [pc.if_else(columns[name].is_valid(), target, NO_TEXT) for target, name in _TARGETS.items()]
    columns["target"] = pc.coalesce(*named)
    yield from checked(SCORES, columns, places)


def scores_from_rows(places: Sequence[Place], rows: Sequence[Json]) -> Iterator[Rows | Refusal]:
    names = {"time"}.union(*rows)
    return canonical_scores(places, **{name: [row.get(name) for row in rows] for name in names})


def evaluation_event(values: Json, time: Any, trace_id: Any, span_id: Any) -> Json | None:
    """The score in a `gen_ai.evaluation.result` event. An evaluator that failed gives none."""
    value, label = values.get("gen_ai.evaluation.score.value"), values.get("gen_ai.evaluation.score.label")
    if value is None and label is None:
        return None
    name = values.get("gen_ai.evaluation.name")
    return {"name": name, "value": value, "label": label, "time": time, "trace_id": trace_id, "span_id": span_id}


def scores_on_spans(raw: RawSpans) -> Iterator[Rows | Refusal]:
    """GenAI evaluation events and OpenInference's numbered attributes. An event on a root scores the trace."""
    numbered = _numbered(raw)
    if not numbered and not raw.evaluations:
        return iter(())
    traces, spans, parents, starts, ends = raw.identities()
    found: list[tuple[int, Json]] = []
    for row, time, values in raw.evaluations:
        span_id = spans[row] if parents[row] else None
        if score := evaluation_event(values, time or ends[row] or starts[row], traces[row], span_id):
            found.append((row, score))
    threads = Fields(raw).column("thread_id", texts).to_pylist() if numbered else []
    for (row, target, _), parts in numbered.items():
        score = {"name": parts.get("name"), "value": parts.get("score"), "label": parts.get("label")}
        score |= {"time": ends[row] or starts[row], "human": parts.get("annotator_kind") == "HUMAN"}
        if target == "session":
            score["thread_id"] = threads[row]
        else:
            score |= {"trace_id": traces[row], "span_id": None if target else spans[row]}
        found.append((row, score))
    return scores_from_rows([raw.places[row] for row, _ in found], [score for _, score in found])


def _numbered(raw: RawSpans) -> dict[tuple[int, str | None, str], Json]:
    found: dict[tuple[int, str | None, str], Json] = {}
    for key in {**raw.attributes, **raw.attributes.coded}:
        if key.startswith(EVALUATION_PREFIXES) and (match := _NUMBERED.fullmatch(key)):
            for row, value in (raw.attributes.column(key, len(raw)) or {}).items():
                found.setdefault((row, match[1], match[2]), {})[match[3]] = value
    return found


def verdict(value: Any) -> bool | None:
    if isinstance(value, str):
        return _VERDICTS.get(value.strip().lower())
    return value if isinstance(value, bool) else None
