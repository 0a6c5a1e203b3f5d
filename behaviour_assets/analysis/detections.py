"""Which traces show a behaviour outside its band or match a fixed rule, and which of those rows are kept."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import Flags, Integers, among, distinct, flags, integers, whole
from behaviour_assets.analysis.bands import CounterVerdict
from behaviour_assets.analysis.samples import Sample
from behaviour_assets.model.cells import Release
from behaviour_assets.model.counters import EXITS, Behaviour
from behaviour_assets.model.results import DETECTION_MATCHES, DETECTIONS
from behaviour_assets.model.times import DAY

STORED_ROWS = 1000
"""For each release, counter and key."""

_NO_ROWS = DETECTIONS.schema.empty_table()
_RULES = (Behaviour("loop"), *(Behaviour("limit_exit", key) for key in EXITS))


class Detections:
    """The stored detections of one release, to which verdicts and fixed rules add."""

    def __init__(self, release: Release, rows: pa.Table, matches: pa.Table, now: int) -> None:
        self._release, self._now = release, now
        self._rows: dict[Behaviour, pa.Table] = {}
        places = defaultdict(list)
        for place, behaviour in enumerate(map(Behaviour, rows["counter"].to_pylist(), rows["key"].to_pylist())):
            places[behaviour].append(place)
        self._rows |= {behaviour: rows.take(theirs) for behaviour, theirs in places.items()}
        self._matches: dict[tuple[Behaviour, int], Integers] = {
            (Behaviour(row["counter"], row["key"]), row["day_start"] // DAY): np.asarray(keys.values)
            for row, keys in zip(matches.drop_columns("trace_keys").to_pylist(), matches["trace_keys"], strict=True)
        }

    def add_rules(self, settled: Sample) -> None:
        for rule in _RULES:
            self._add(settled, rule, settled.values(rule) == 1, {"mode": "rule", "class": _class_of(rule)})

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
        for (behaviour, matched_day), keys in self._matches.items():
            if matched_day == day:
                self._matches[behaviour, day] = keys[among(keys, trace_keys)]

    def rows(self) -> pa.Table:
        return pa.concat_tables([_NO_ROWS, *self._rows.values()]).combine_chunks()

    def matches(self) -> pa.Table:
        stream, release = self._release
        return DETECTION_MATCHES.from_rows(
            {"stream": stream, "release": release, "day_start": day * DAY, "matched": len(keys), "trace_keys": keys}
            | behaviour._asdict()
            for (behaviour, day), keys in self._matches.items()
            if len(keys)
        )

    def _add(self, sample: Sample, behaviour: Behaviour, matched: Flags, claim: dict[str, Any]) -> None:
        rows = np.flatnonzero(matched)
        if not len(rows):
            return
        keys, days = integers(sample.rows["trace_key"], 0)[rows], integers(sample.rows["start"], 0)[rows] // DAY
        for day in distinct(days).tolist():
            known = self._matches.get((behaviour, day), keys[:0])
            self._matches[behaviour, day] = distinct(np.concatenate([known, keys[days == day]]))

        stored = self._rows.get(behaviour, _NO_ROWS)
        rows = rows[-STORED_ROWS:]
        rows = rows[~flags(pc.is_in(sample.rows["trace_id"].take(rows), whole(stored["trace_id"])))]
        if len(rows):
            stream, release = self._release
            same = {"stream": stream, "release": release, "written_at": self._now, **behaviour._asdict(), **claim}
            new = DETECTIONS.arrow(
                {name: sample.rows[name].take(rows) for name in ("trace_id", "trace_key", "start")}
                | {"span_id": sample.spans(behaviour, rows), "value": _row_values(sample, behaviour)[rows]}
                | {
                    name: pa.repeat(pa.scalar(value, DETECTIONS.schema.field(name).type), len(rows))
                    for name, value in same.items()
                }
            )
            newest = pa.concat_tables([stored, new]).sort_by([("start", "descending"), ("trace_id", "descending")])
            self._rows[behaviour] = newest.slice(0, STORED_ROWS)


def beyond_band(sample: Sample, row: CounterVerdict) -> Flags:
    """The traces whose value lies beyond the band, on the side to which the counter moved."""
    if row.mean is None or row.reference_mean is None or row.h is None:
        return np.zeros(len(sample), bool)
    distance = (sample.values(row.behaviour) - row.reference_mean) * np.sign(row.mean - row.reference_mean)
    return np.asarray(np.round(distance / row.h, 12) > 1)


def _row_values(sample: Sample, behaviour: Behaviour) -> Any:
    return sample.values(Behaviour("max_call_repeats") if behaviour.counter == "loop" else behaviour)


def _class_of(behaviour: Behaviour) -> str | None:
    if behaviour.counter in ("loop", "has_loop"):
        return "loop"
    return behaviour.key if behaviour.counter in ("has_tool_error_class", "exit", "limit_exit") else None
