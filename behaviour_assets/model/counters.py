"""The catalogue of counters, and the three sensitivities."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from behaviour_assets.model.errors import BehaviourError

LOOP_REPEATS = 3
FIXED_RULES = {"loop": "Loop", "limit_exit": "Limit exit"}
EXITS = {
    "cost_limit": "stop at the cost limit",
    "context_limit": "stop at the context limit",
    "format_limit": "stop at the format limit",
    "early_exit": "exit early",
}
_ERROR_CLASS_WORDS = {
    "timeout": "a timeout",
    "invalid_arguments": "invalid arguments",
    "environment": "a fault of the environment",
    "unknown": "an unknown cause",
}


@dataclass(frozen=True)
class Counter:
    id: str
    title: str
    """`{}` stands for the key."""
    kind: Literal["mean", "share"]
    keys: Mapping[str, str] | None = None
    """The fixed keys and their words."""
    by_tool: bool = False
    guard: bool = False
    needs_content: bool = False
    own_floor: float | None = None
    span: str | None = None
    """The column of the counter table that points at a span showing this behaviour."""

    @property
    def keyed(self) -> bool:
        return self.by_tool or self.keys is not None

    @property
    def floor(self) -> float:
        """The narrowest that a band can be."""
        return self.own_floor or (0.2 if self.kind == "mean" else 0.05)


COUNTERS = {
    counter.id: counter
    for counter in (
        Counter("steps", "Steps per run", "mean"),
        Counter("model_calls", "Model calls per run", "mean"),
        Counter("tool_calls", "Tool calls per run", "mean"),
        Counter("tool_errors", "Tool errors per run", "mean", span="tool_error_span"),
        Counter("has_tool_error", "Runs with a tool error", "share", span="tool_error_span"),
        Counter("has_error", "Runs with an error", "share", span="error_span"),
        Counter("tool_retries", "Tool retries per run", "mean", span="retry_span"),
        Counter("longest_tool_run", "Longest run of one tool in a row", "mean", span="longest_run_span"),
        Counter("max_call_repeats", "Most repeats of one call in a run", "mean", needs_content=True, span="loop_span"),
        Counter("has_loop", "Runs with a loop", "share", needs_content=True, span="loop_span"),
        Counter("has_tool_error_class", "Runs with a tool error: {}", "share", _ERROR_CLASS_WORDS, span="{}_span"),
        Counter("exit", "Runs that {}", "share", EXITS),
        Counter("calls_of_tool", "Calls of {} per run", "mean", by_tool=True),
        Counter("uses_tool", "Runs that use {}", "share", by_tool=True),
        # A floor of 20 cents would hide most real changes of cost.
        Counter("cost", "Cost per run", "mean", guard=True, own_floor=0.002),
        Counter("duration", "Time per run", "mean", guard=True),
    )
}


class Behaviour(NamedTuple):
    """A counter or a fixed rule, with its key where it has one."""

    counter: str
    key: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Behaviour":
        """Reads `ID` or `ID:KEY`."""
        counter, _, key = text.partition(":")
        known = [*COUNTERS, *FIXED_RULES]
        if counter not in known:
            nearest = difflib.get_close_matches(counter, known, n=1, cutoff=0)[0]
            raise BehaviourError(f"there is no counter {counter!r}; the nearest is {nearest!r}")
        entry = COUNTERS.get({"loop": "has_loop", "limit_exit": "exit"}.get(counter, counter))
        if key and entry and not entry.by_tool and key not in (entry.keys or ()):
            raise BehaviourError(f"{counter} has no key {key!r}; its keys are: {', '.join(entry.keys or ['none'])}")
        return cls(counter, key or None)

    def covers(self, other: "Behaviour") -> bool:
        """With no key, a name stands for every key of its counter."""
        return self.counter == other.counter and self.key in (None, other.key)

    @property
    def title(self) -> str:
        if self.counter in FIXED_RULES:
            return FIXED_RULES[self.counter] + (f": runs that {EXITS[self.key]}" if self.key else "")
        counter = COUNTERS[self.counter]
        key = self.key or "…"
        return counter.title.format((counter.keys or {}).get(key, key))

    def __str__(self) -> str:
        return self.counter if self.key is None else f"{self.counter}:{self.key}"


@dataclass(frozen=True)
class Sensitivity:
    name: str
    share: float
    """A band is at least this share of the reference mean."""
    z: float
    minimum: int
    """The least number of values on each side."""


SENSITIVITIES = {
    sensitivity.name: sensitivity
    for sensitivity in (
        Sensitivity("low", 0.4, 3.29, 50),
        Sensitivity("normal", 0.2, 2.58, 30),
        Sensitivity("high", 0.1, 1.96, 20),
    )
}
