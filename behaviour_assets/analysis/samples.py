"""A sample of traces, and the values that each counter takes on it."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, Numbers, encode, flags, integers, numbers, pick, whole
from behaviour_assets.analysis.caching import kept
from behaviour_assets.model.counters import COUNTERS, EXITS, Behaviour
from behaviour_assets.model.results import COUNTER_TABLE

Result = TypeVar("Result")
Compact = npt.NDArray[Any]
"""Values in the narrowest type that holds them. Only floats can lack one, and arithmetic on the others may overflow."""

TOP_TOOLS = 20
COMMON_TOOL_PERCENT = 5


@dataclass(frozen=True, eq=False)
class Sample:
    rows: pa.Table
    """Rows of the counter table, ordered by start and trace id."""
    capped: bool = False
    _results: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    @kept
    def frame(self) -> pd.DataFrame:
        return COUNTER_TABLE.frame(self.rows)

    @property
    def last_start(self) -> int | None:
        return self.rows["start"][-1].as_py() if len(self) else None

    @kept
    def trace_ids(self) -> pa.Array:
        """In one piece, since every `take` would join the pieces again."""
        return whole(self.rows["trace_id"])

    def once(self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """`function(self, *arguments)`, kept for as long as the sample is."""
        if (key := (function, *arguments)) not in self._results:
            self._results[key] = function(self, *arguments)
        result: Result = self._results[key]
        return result

    def values(self, behaviour: Behaviour) -> Numbers:
        """One value per trace, NaN where it has none. A fixed rule gives 1 for a match."""
        return self.compact(behaviour).astype(float)

    def compact(self, behaviour: Behaviour) -> Compact:
        """As `values`, and worked out only once. Most counters take a byte a trace."""
        return self.once(Sample._compact, behaviour)

    def _compact(self, behaviour: Behaviour) -> Compact:
        counter, key = behaviour
        if counter == "uses_tool":
            return self.compact(Behaviour("calls_of_tool", key)) > 0
        if counter == "calls_of_tool":
            entries, calls = self._entries_of(key), np.zeros(len(self), self._tool_counts.dtype)
            calls[self._tool_owners[entries]] = self._tool_counts[entries]
            return calls
        if counter == "has_tool_error_class":
            return _narrowed(self.rows[f"{key}_span"].is_valid())
        if counter in ("exit", "limit_exit"):
            return _narrowed(pc.equal(self.rows["exit"], pa.scalar(key, pa.string())))
        return _narrowed(self.rows["has_loop" if counter == "loop" else counter])

    def spans(self, behaviour: Behaviour, rows: Integers) -> pa.Array:
        """For some traces, the id of the span that shows the behaviour. It takes the columns of `span_columns`."""
        *_, column = span_columns(behaviour)
        if column != "tool_spans":
            return pick(self.rows[column], rows)
        entries, entry = self._entries_of(behaviour.key), np.full(len(self), NONE)
        entry[self._tool_owners[entries]] = entries
        return pick(pc.list_flatten(self.rows[column]), entry[rows])

    def rule_counts(self) -> dict[str, int]:
        """How many traces match each fixed rule."""
        stopped = flags(pc.is_in(self.rows["exit"], pa.array(list(EXITS))))
        return {"loop": int(flags(self.rows["has_loop"]).sum()), "limit_exit": int(stopped.sum())}

    @kept
    def tool_calls(self) -> Counter[str]:
        """The calls of each tool in the whole sample."""
        codes, names = self._tools
        return Counter(dict(zip(names, np.bincount(codes, self._tool_counts).astype(int).tolist(), strict=True)))

    @kept
    def tool_traces(self) -> Counter[str]:
        """How many traces use each tool."""
        codes, names = self._tools
        return Counter(dict(zip(names, np.bincount(codes).tolist(), strict=True)))

    @kept
    def _tools(self) -> tuple[Compact, dict[str, int]]:
        codes, names = encode(pc.list_flatten(self.rows["tools"]))
        return codes.astype(np.min_scalar_type(len(names))), {name: code for code, name in enumerate(names.to_pylist())}

    @kept
    def _tool_counts(self) -> Compact:
        return _narrowed(pc.list_flatten(self.rows["tool_counts"]))

    @kept
    def _tool_owners(self) -> Compact:
        return np.repeat(np.arange(len(self), dtype=np.int32), integers(pc.list_value_length(self.rows["tools"]), 0))

    def _entries_of(self, tool: str | None) -> Integers:
        """Where the tool stands in the flattened lists."""
        codes, names = self._tools
        return np.flatnonzero(codes == names.get(tool or "", NONE))


EMPTY_SAMPLE = Sample(COUNTER_TABLE.schema.empty_table())


def _narrowed(column: pa.ChunkedArray) -> Compact:
    if column.null_count or pa.types.is_floating(column.type):
        return numbers(column)
    values: Compact = column.to_numpy()
    return values.astype(np.min_scalar_type(values.max(initial=0)), copy=False)


def missing_in(values: Compact) -> Integers:
    return np.flatnonzero(np.isnan(values)) if values.dtype.kind == "f" else np.zeros(0, np.int64)


def span_columns(behaviour: Behaviour) -> list[str]:
    """The columns of the counter table that point at a span showing the behaviour. Some behaviours have none."""
    counter = COUNTERS.get("has_loop" if behaviour.counter == "loop" else behaviour.counter)
    if counter and counter.by_tool:
        return ["tools", "tool_spans"]
    return [counter.span.format(behaviour.key)] if counter and counter.span else []


def behaviours_of(*samples: Sample) -> list[Behaviour]:
    """The counters on which these samples are compared, guards included, in the catalogue's order."""
    calls = sum((sample.tool_calls for sample in samples), Counter[str]())
    common = {
        tool
        for sample in samples
        for tool, traces in sample.tool_traces.items()
        if 100 * traces >= COMMON_TOOL_PERCENT * len(sample)
    }
    tools = sorted(common, key=lambda tool: (-calls[tool], tool))[:TOP_TOOLS]
    has_exits = any(sample.rows["exit"].null_count < len(sample) for sample in samples)
    return [
        Behaviour(counter.id, key)
        for counter in COUNTERS.values()
        if has_exits or counter.id != "exit"
        for key in (tools if counter.by_tool else counter.keys or [None])
    ]
