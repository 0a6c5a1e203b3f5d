"""The catalogue of aggregations, the result of a control, and the tables that keep results."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from behaviour_assets.model.cells import Release
from behaviour_assets.model.results import DAY_START, RELEASE, STREAM, count
from behaviour_assets.model.tables import NUMBER, TEXT, TIME, Column, Table
from behaviour_assets.model.wording import UNKNOWN

CONTROL_STATUSES = ("pass", "fail", "no_data", "error")


class Aggregation(NamedTuple):
    how: Literal["count", "distinct", "total", "mean", "rate", "percentile"]
    column: str = ""
    """`metadata` stands for the control's key."""
    unit: Literal["", "%", "s", "USD", "score"] = ""
    percentile: float = 0


_COUNT = Aggregation("count")
_ERROR_RATE = Aggregation("rate", "has_error", "%")
_PASS_RATE = Aggregation("rate", "passed", "%")
_USERS = Aggregation("distinct", "user_id")
_METADATA = Aggregation("distinct", "metadata")
_LATENCY_AND_COST = {
    "avg_latency": Aggregation("mean", "duration", "s"),
    **{f"p{n}_latency": Aggregation("percentile", "duration", "s", n) for n in (50, 90, 99)},
    "avg_cost": Aggregation("mean", "cost", "USD"),
}

AGGREGATIONS = {
    "trace": {
        "trace_count": _COUNT,
        "error_rate": _ERROR_RATE,
        "pass_rate": _PASS_RATE,
        "unique_end_users": _USERS,
        "unique_threads": Aggregation("distinct", "thread"),
        **_LATENCY_AND_COST,
        "total_cost": Aggregation("total", "priced_cost", "USD"),
        "unique_metadata_values": _METADATA,
    },
    "span": {
        "span_count": _COUNT,
        "error_rate": _ERROR_RATE,
        "error_count": Aggregation("total", "has_error"),
        **_LATENCY_AND_COST,
        "total_cost": Aggregation("total", "cost", "USD"),
        "input_cost": Aggregation("total", "input_cost", "USD"),
        "output_cost": Aggregation("total", "output_cost", "USD"),
        "unique_metadata_values": _METADATA,
        "input_tokens": Aggregation("total", "input_tokens"),
        "output_tokens": Aggregation("total", "output_tokens"),
        "total_tokens": Aggregation("total", "total_tokens"),
    },
    "thread": {
        "thread_count": _COUNT,
        "unique_end_users": _USERS,
        "unique_metadata_values": _METADATA,
        "state_count": Aggregation("total", "in_state"),
        "state_share": Aggregation("rate", "in_state", "%"),
    },
    "metric": {
        "metric_count": _COUNT,
        "avg_score": Aggregation("mean", "value", "score"),
        "median_score": Aggregation("percentile", "value", "score", 50),
        "pass_rate": _PASS_RATE,
        "failure_rate": Aggregation("rate", "failed", "%"),
    },
    "annotation": {
        "annotation_count": _COUNT,
        "avg_rating": Aggregation("mean", "value", "score"),
    },
}


@dataclass(frozen=True)
class ControlResult:
    name: str
    status: str
    """One of `CONTROL_STATUSES`."""
    value: float | None
    """None where it is unknown. A control that requires traffic fails with none."""
    threshold: float
    direction: str
    """The side of the threshold that fails: `above` or `below`."""
    unit: str
    rows: int | None
    """The traces, spans, threads or scores that matched; None after an error."""
    release: Release | None
    """None for all traffic."""
    window_start: int
    window_end: int
    reason: str | None
    """Why there is no value, or what the value lacks."""
    definition: str
    """The control's settings, as JSON."""

    @property
    def text(self) -> str:
        scope = f" (release {self.release})" if self.release else ""
        value = "no value" if self.value is None else value_in_unit(self.value, self.unit, self.threshold)
        limit = limit_text(self.direction, self.threshold, self.unit)
        outcome = {"pass": "passes", "fail": "fails", "no_data": "has no data", "error": "could not be evaluated"}
        reason = f"; {self.reason}" if self.reason else ""
        return f"Control {self.name}{scope} {outcome[self.status]}: {value}, and must be {limit}{reason}"


def value_in_unit(value: float | None, unit: str, threshold: float) -> str:
    """With enough digits that it never reads as the threshold when it is not."""
    if value is None:
        return UNKNOWN
    usual = 2 if unit in ("%", "s") else 4
    digits = next((n for n in range(usual, 9) if abs(value - threshold) > 10**-n), 9)
    number = f"{value:,.{digits}f}".rstrip("0").rstrip(".")
    return {"%": f"{number}%", "s": f"{number} s", "USD": f"${number}"}.get(unit, number)


def limit_text(direction: str, threshold: float, unit: str) -> str:
    return f"{'at most' if direction == 'above' else 'at least'} {value_in_unit(threshold, unit, threshold)}"


_EVALUATION = (
    Column("name", TEXT, "The control", required=True),
    Column("status", TEXT, "Its result", required=True, choices=CONTROL_STATUSES),
    Column("value", NUMBER, "Empty where it is unknown"),
    Column("direction", TEXT, "The side of the threshold that fails", required=True, choices=("above", "below")),
    Column("threshold", NUMBER, "A value equal to it passes", required=True),
    Column("unit", TEXT, "Of the value and the threshold", required=True),
    count("rows", "The traces, spans, threads or scores that matched", required=False),
    Column("window_start", TIME, "Included", required=True),
    Column("window_end", TIME, "Excluded", required=True),
    Column("evaluated_at", TIME, "When it was computed", required=True, minimum=0),
    Column("reason", TEXT, "Why there is no value, or what the value lacks"),
    Column("definition", TEXT, "The control's settings, as JSON", required=True),
)
_RULES = (("a pass has a value", "(value == value) | (status != 'pass')"),)

RUNTIME_CONTROL_RESULTS = Table(
    "runtime_control_results",
    "One row per release, day and control: its latest evaluation, at the end of that day or now.",
    (STREAM, RELEASE, DAY_START, *_EVALUATION),
    day_of="day_start",
    unique=("stream", "release", "day_start", "name"),
    rules=_RULES,
)

PROJECT_CONTROL_RESULTS = Table(
    "project_control_results",
    "One row per day and control, over all traffic: its latest evaluation, at the end of that day or now.",
    (DAY_START, *_EVALUATION),
    day_of="day_start",
    unique=("day_start", "name"),
    rules=_RULES,
)

CONTROL_HISTORY = Table(
    "control_history",
    "One row per evaluation of a control. No row is ever rewritten.",
    (
        *_EVALUATION,
        Column("stream", TEXT, "The release's line; empty for all traffic"),
        Column("release", TEXT, "Empty for all traffic, and empty text for traces with no release"),
    ),
    day_of="evaluated_at",
    rules=_RULES,
)
