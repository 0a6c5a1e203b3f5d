"""Which traces show a behaviour outside its band or match a fixed rule, and which of those rows are kept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import Flags, Integers, among, distinct, flags, integers, whole
from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.samples import Sample, span_columns
from behaviour_assets.model.cells import Release
from behaviour_assets.model.counters import EXITS, Behaviour
from behaviour_assets.model.results import DETECTIONS
from behaviour_assets.model.times import DAY

STORED_ROWS = 1000
"""For each release, counter and key."""
SPAN_TO_FIND = ""
"""The `span_id` of a new row. Span ids are slow to read, and newer traces push most rows out again."""

_RULES = (Behaviour("loop"), *(Behaviour("limit_exit", key) for key in EXITS))


class Detections:
    """The stored detections of one release, to which verdicts and fixed rules add."""

    def __init__(self, release: Release, rows: pa.Table, matches: pa.Table, now: int) -> None:
        self._same = {"stream": release.stream, "release": release.name, "written_at": now}
        places = defaultdict(list)
        for place, behaviour in enumerate(map(Behaviour, rows["counter"].to_pylist(), rows["key"].to_pylist())):
            places[behaviour].append(place)
        self.rows: dict[Behaviour, pa.Table] = {behaviour: rows.take(theirs) for behaviour, theirs in places.items()}
        self._matches: dict[tuple[Behaviour, int], Integers] = {
            (Behaviour(row["counter"], row["key"]), row["day_start"] // DAY): np.asarray(keys.values)
            for row, keys in zip(matches.drop_columns("trace_keys").to_pylist(), matches["trace_keys"], strict=True)
        }
        self._matched_before = list(self._matches)

    def add_rules(self, settled: Sample) -> None:
        for rule in _RULES:
            self._add(settled, rule, settled.compact(rule) == 1, {"mode": "rule", "class": _class_of(rule)})

    def add_verdict(self, sample: Sample, reference: str, counters: Iterable[CounterVerdict]) -> None:
        for row in counters:
            if row.status == "outside" and not row.guard:
                rose = (row.mean or 0) > (row.reference_mean or 0)
                # A run without a timeout is no timeout, even when fewer timeouts is the change.
                claim = {"reference": reference, "reference_mean": row.reference_mean, "h": row.h, "mode": "band"}
                claim["class"] = _class_of(row.behaviour) if rose else None
                self._add(sample, row.behaviour, beyond_band(sample, row), claim)

    def keep_matches(self, day: int, trace_keys: Integers) -> None:
        """Forgets the matches of traces that late spans took out of this day of the release."""
        for place in (place for place in self._matched_before if place[1] == day):
            self._matches[place] = distinct(trace_keys[among(trace_keys, self._matches[place])])

    def matches(self) -> Iterator[dict[str, Any]]:
        for (behaviour, day), keys in self._matches.items():
            if len(keys):
                found = {"day_start": day * DAY, "matched": len(keys), "trace_keys": keys}
                yield self._same | behaviour._asdict() | found

    def _add(self, sample: Sample, behaviour: Behaviour, matched: Flags, claim: dict[str, Any]) -> None:
        rows = np.flatnonzero(matched)
        if not len(rows):
            return
        keys, starts = (integers(sample.rows[name], 0) for name in ("trace_key", "start"))
        days = starts[rows] // DAY
        for day in distinct(days).tolist():
            known = self._matches.get((behaviour, day), keys[:0])
            self._matches[behaviour, day] = distinct(np.concatenate([known, keys[rows[days == day]]]))

        rows, stored = rows[-STORED_ROWS:], self.rows.get(behaviour)
        if stored is not None:
            rows = rows[~flags(pc.is_in(sample.trace_ids.take(rows), whole(stored["trace_id"])))]
        if not len(rows):
            return
        same = self._same | behaviour._asdict() | claim | {"span_id": SPAN_TO_FIND if span_columns(behaviour) else None}
        values = sample.compact(Behaviour("max_call_repeats") if behaviour.counter == "loop" else behaviour)
        own = {"trace_id": sample.trace_ids.take(rows), "trace_key": keys[rows], "start": starts[rows]}
        new = DETECTIONS.from_rows([same]).take(np.zeros(len(rows), np.int64))
        for name, column in (own | {"value": values[rows].astype(float)}).items():
            new = new.set_column(new.schema.get_field_index(name), name, [column])
        if stored is not None:
            both = pa.concat_tables([stored, new])
            new = both.sort_by([("start", "descending"), ("trace_id", "descending")]).slice(0, STORED_ROWS)
        self.rows[behaviour] = new


def beyond_band(sample: Sample, row: CounterVerdict) -> Flags:
    """The traces whose value lies beyond the band, on the side to which the counter moved."""
    if row.mean is None or row.reference_mean is None or row.h is None:
        return np.zeros(len(sample), bool)
    distance = (sample.values(row.behaviour) - row.reference_mean) * np.sign(row.mean - row.reference_mean)
    return np.asarray(np.round(distance / row.h, 12) > 1)


def _class_of(behaviour: Behaviour) -> str | None:
    if behaviour.counter in ("loop", "has_loop"):
        return "loop"
    return behaviour.key if behaviour.counter in ("has_tool_error_class", "exit", "limit_exit") else None
