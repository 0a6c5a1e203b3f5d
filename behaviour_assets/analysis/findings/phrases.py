"""Changes in a few words."""

from collections.abc import Sequence
from typing import NamedTuple

from behaviour_assets.model.counters import COUNTERS, Behaviour
from behaviour_assets.model.cut import Term

_MOST_CLAUSES = 4
_SAID_BETTER_BY = {
    "uses_tool": "calls_of_tool",
    "has_tool_error": "tool_errors",
    "has_error": "tool_errors",
    "max_call_repeats": "has_loop",
    "longest_tool_run": "has_loop",
    "steps": "tool_calls",
}
"""Where both moved, the first adds little."""


class Shift(NamedTuple):
    behaviour: Behaviour
    before: float
    after: float
    traces: int
    """Those behind `after`."""


def subject(term: Term | None) -> str:
    """An agent goes by its name, and any other segment by its cut."""
    return "All traffic" if term is None else term.values[0] if term.key == "agent" else str(term)


def clauses(shifts: Sequence[Shift]) -> str:
    """For shifts with the strongest first. The strongest tool leads, since it says where to look."""
    moved = {shift.behaviour for shift in shifts}
    telling = [
        shift
        for shift in shifts
        if Behaviour(_SAID_BETTER_BY.get(shift.behaviour.counter, ""), shift.behaviour.key) not in moved
    ]
    tools = [shift for shift in telling if COUNTERS[shift.behaviour.counter].by_tool]
    shown = [*tools[:1], *(shift for shift in telling if shift not in tools), *tools[1:]][:_MOST_CLAUSES]
    more = len(shifts) - len(shown)
    return "; ".join(map(_clause, shown)) + (f" (and {more} more)" if more else "")


def percent(value: float) -> str:
    return f"{value:.0%}" if 0.095 <= value <= 0.99 or value in (0, 1) else f"{value:.1%}"


def _clause(shift: Shift) -> str:
    (counter, key), title = shift.behaviour, shift.behaviour.title
    if COUNTERS[counter].kind == "share":
        runs = f"{round(shift.after * shift.traces):,} of {shift.traces:,} runs"
        verb = title.removeprefix("Runs ").removeprefix("that ").replace("with a loop", "loop", counter == "has_loop")
        verb = verb.replace("with", "have") if verb.startswith("with ") else verb
        return f"{runs} {verb} ({percent(shift.before)} to {percent(shift.after)})"
    digits = 1 if min(shift.before, shift.after) >= 1 else 2
    figures = f"{shift.before:,.{digits}f} to {shift.after:,.{digits}f}"
    if key:
        return f"{key} calls {figures} a run"
    name = title[0].lower() + title[1:]
    return f"{name.removesuffix(' per run')} {figures}" + " a run" * name.endswith(" per run")
