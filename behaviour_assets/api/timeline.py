"""The spans of one trace in reading order: each after its parent, and siblings by time."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, flags
from behaviour_assets.analysis.counting import repeat_numbers
from behaviour_assets.analysis.spans import Spans
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.stored_trace import StoredTrace
from behaviour_assets.model.counters import LOOP_REPEATS
from behaviour_assets.store.snapshot import matching

_SHOWN_COLUMNS = ("span_id", "name", "kind", "tool", "model", "error_type", "input_tokens", "output_tokens")


class Timeline:
    """A place is a position in the reading order."""

    def __init__(self, reader: Reader, trace: StoredTrace) -> None:
        deliveries = pa.concat_tables(
            group.load(reader.snapshot.folder) for group in trace.places.groups(reader.snapshot)
        )
        self._spans = spans = Spans(matching(deliveries, pc.field("trace_id") == trace.id), reader.settings)
        self.start, self.end = int(spans.start.min()), int(spans.end.max())
        self._order, self._depth = _depth_first(spans.parent)
        self._repeat, self._repeats = np.zeros((2, len(spans)), np.int64)
        nth, in_all = repeat_numbers(spans)
        looping = in_all >= LOOP_REPEATS
        self._repeat[spans.tool_calls.rows[looping]] = nth[looping]
        self._repeats[spans.tool_calls.rows[looping]] = in_all[looping]

    def __len__(self) -> int:
        return len(self._spans)

    def place_of(self, span_id: str) -> int | None:
        places = np.flatnonzero(flags(pc.equal(self._spans.column("span_id", self._order), span_id)))
        return int(places[0]) if len(places) else None

    def rows(self, skip: int, most: int) -> list[dict[str, Any]]:
        """`repeat` of `repeats` numbers the calls of a loop, and both are 0 for any other span."""
        spans, rows = self._spans, self._order[skip : skip + most]
        columns = {name: spans.column(name, rows) for name in _SHOWN_COLUMNS}
        computed = {
            "depth": self._depth,
            "start": spans.start,
            "end": spans.end,
            "ended": spans.has("end"),
            "error": spans.error,
            "repeat": self._repeat,
            "repeats": self._repeats,
        }
        return list(pa.table(columns | {name: values[rows] for name, values in computed.items()}).to_pylist())


def _depth_first(parent: Integers) -> tuple[Integers, Integers]:
    """The rows in reading order, and the depth of each row. With no recursion, since a chain may be any depth."""
    parents, order, depth = parent.tolist(), [], [0] * len(parent)
    children = defaultdict(list)
    for row in reversed(range(len(parents))):
        children[parents[row]].append(row)
    waiting = children[NONE]
    while waiting:
        order.append(row := waiting.pop())
        depth[row] = 0 if parents[row] == NONE else depth[parents[row]] + 1
        waiting += children.get(row, ())
    return np.array(order), np.array(depth)
