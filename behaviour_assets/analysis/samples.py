"""A sample of traces, and the values that each counter takes on it."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from behaviour_assets.analysis.arrays import NONE, Integers, Numbers, encode, flags, integers, numbers, pick
from behaviour_assets.model.counters import COUNTERS, EXITS, Behaviour
from behaviour_assets.model.results import COUNTER_TABLE

Result = TypeVar("Result")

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

    @cached_property
    def frame(self) -> pd.DataFrame:
        return COUNTER_TABLE.frame(self.rows)

    @property
    def last_start(self) -> int | None:
        return self.rows["start"][-1].as_py() if len(self) else None

    def once(self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """`function(self, *arguments)`, kept for as long as the sample is. For small results."""
        if (key := (function, *arguments)) not in self._results:
            self._results[key] = function(self, *arguments)
        result: Result = self._results[key]
        return result

    def values(self, behaviour: Behaviour) -> Numbers:
        """One value per trace, NaN where it has none. A fixed rule gives 1 for a match."""
        counter, key = behaviour
        if counter in ("calls_of_tool", "uses_tool"):
            entries, values = self._entries_of(key), np.zeros(len(self))
            values[self._tool_owners[entries]] = self._tool_counts[entries] if counter == "calls_of_tool" else 1
            return values
        if counter == "has_tool_error_class":
            return numbers(self.rows[f"{key}_span"].is_valid())
        if counter in ("exit", "limit_exit"):
            return numbers(pc.equal(self.rows["exit"], key))
        return numbers(self.rows["has_loop" if counter == "loop" else counter])

    def spans(self, behaviour: Behaviour, rows: Integers) -> pa.Array:
        """For some traces, the id of the span that shows the behaviour, where there is one."""
        counter = COUNTERS.get("has_loop" if behaviour.counter == "loop" else behaviour.counter)
        if counter and counter.by_tool:
            entries, entry = self._entries_of(behaviour.key), np.full(len(self), NONE)
            entry[self._tool_owners[entries]] = entries
            return pick(pc.list_flatten(self.rows["tool_spans"]), entry[rows])
        if counter and counter.span:
            return pick(self.rows[counter.span.format(behaviour.key)], rows)
        return pa.nulls(len(rows), pa.string())

    def rule_counts(self) -> dict[str, int]:
        """How many traces match each fixed rule."""
        stopped = flags(pc.is_in(self.rows["exit"], pa.array(list(EXITS))))
        return {"loop": int(flags(self.rows["has_loop"]).sum()), "limit_exit": int(stopped.sum())}

    @cached_property
    def tool_calls(self) -> Counter[str]:
        """The calls of each tool in the whole sample."""
        codes, names = self._tools
        return Counter(dict(zip(names, np.bincount(codes, self._tool_counts).astype(int).tolist(), strict=True)))

    @cached_property
    def tool_traces(self) -> Counter[str]:
        """How many traces use each tool."""
        codes, names = self._tools
        return Counter(dict(zip(names, np.bincount(codes).tolist(), strict=True)))

    @cached_property
    def _tools(self) -> tuple[Integers, dict[str, int]]:
        codes, names = encode(pc.list_flatten(self.rows["tools"]))
        return codes, {name: code for code, name in enumerate(names.to_pylist())}

    @cached_property
    def _tool_counts(self) -> Integers:
        return integers(pc.list_flatten(self.rows["tool_counts"]), 0)

    @cached_property
    def _tool_owners(self) -> Integers:
        return np.repeat(np.arange(len(self)), integers(pc.list_value_length(self.rows["tools"]), 0))

    def _entries_of(self, tool: str | None) -> Integers:
        """Where the tool stands in the flattened lists."""
        codes, names = self._tools
        return np.flatnonzero(codes == names.get(tool or "", NONE))


EMPTY_SAMPLE = Sample(COUNTER_TABLE.schema.empty_table())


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
