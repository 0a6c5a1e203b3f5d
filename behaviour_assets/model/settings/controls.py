"""Runtime controls."""

import difflib
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from behaviour_assets.model.controls import AGGREGATIONS, Aggregation
from behaviour_assets.model.cut import SCORE_KEYS, SPAN_KEYS, TRACE_KEYS, Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.settings.base import AnyCase, Duration, Name, Names, PositiveDuration, Section
from behaviour_assets.model.settings.threads import Better, State
from behaviour_assets.model.threads import QUIET_STATES
from behaviour_assets.model.times import DAY, HOUR, duration_text

_CUT_KEYS = {"span": SPAN_KEYS, "metric": SCORE_KEYS, "annotation": SCORE_KEYS}


class Control(Section):
    name: Name
    model: Annotated[Literal["trace", "span", "thread", "metric", "annotation"], AnyCase]
    aggregation: Annotated[str, AnyCase]
    source: Annotated[Literal["trace", "span", "thread", "test_run"], AnyCase] | None = None
    """What was scored. Annotations with none are those of anything."""
    key: Name | None = None
    """For `unique_metadata_values`."""
    state: State | None = None
    policy: Name | None = None
    """With `state`: the score whose audit is watched. By default any one decides, but `verified` takes them all."""
    above: float | None = None
    below: float | None = None
    cut: str = ""
    window: PositiveDuration = DAY
    per_release: bool = False
    channels: Names = ()
    cooldown: Duration = 6 * HOUR
    """Between reminders to its channels."""

    @property
    def measure(self) -> Aggregation:
        return AGGREGATIONS[self.model][self.aggregation]

    @property
    def column(self) -> str:
        """The column that is aggregated."""
        return f"metadata.{self.key}" if self.key else self.measure.column

    @property
    def terms(self) -> Cut:
        return Cut.parse(self.cut, SPAN_KEYS)

    @property
    def direction(self) -> str:
        return "below" if self.above is None else "above"

    @property
    def threshold(self) -> float:
        return float(getattr(self, self.direction))

    @field_validator("aggregation")
    @classmethod
    def _is_of_the_model(cls, name: str, info: ValidationInfo) -> str:
        known = AGGREGATIONS.get(info.data.get("model", ""))
        if known and name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise ValueError(f"{info.data['model']} has no {name!r}; the nearest is {nearest}, of {', '.join(known)}")
        return name

    @field_validator("key")
    @classmethod
    def _may_be_spelled_as_in_a_cut(cls, key: str | None) -> str | None:
        return key and (key.removeprefix("metadata.") or key)

    @field_validator("cut")
    @classmethod
    def _suits_the_model(cls, text: str, info: ValidationInfo) -> str:
        try:
            return str(Cut.parse(text, _CUT_KEYS.get(info.data.get("model", "span"), TRACE_KEYS)))
        except BehaviourError as error:
            raise ValueError(str(error)) from None

    @field_validator("window")
    @classmethod
    def _is_a_day_at_most(cls, window: int) -> int:
        if window > DAY:
            raise ValueError(f"can shorten the trailing 24 hours, but {duration_text(window)} is longer")
        return window

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("give either `above` or `below`: the side of the threshold on which the control fails")
        column = self.measure.column
        faults = {
            "a metric needs its `source`: trace, span, thread or test_run": self.model == "metric" and not self.source,
            "`source` is for metrics and annotations": self.source and self.model not in ("metric", "annotation"),
            "`key` and unique_metadata_values go together": bool(self.key) != (column == "metadata"),
            "`state` and state_count or state_share go together": bool(self.state) != (column == "in_state"),
            "`policy` goes with `state`": self.policy and not self.state,
            f"{self.state} never pages, so leave out `channels`": self.state in QUIET_STATES and self.channels,
            "a rate is in percent, from 0 to 100": self.measure.unit == "%" and not 0 <= self.threshold <= 100,
            f"{self.aggregation} is never negative": self.measure.unit != "score" and self.threshold < 0,
        }
        if fault := next((words for words, found in faults.items() if found), None):
            raise ValueError(fault)
        return self


class ScoreThreshold(Section):
    threshold: float
    better: Better = "higher"


_JustANumber = BeforeValidator(lambda value: {"threshold": value} if isinstance(value, str | int | float) else value)


class ControlSettings(Section):
    controls: tuple[Control, ...] = ()
    score_thresholds: dict[Name, Annotated[ScoreThreshold, _JustANumber]] = Field(default_factory=dict)
    """By name: gives a pass flag to the scores that have none."""

    @field_validator("controls")
    @classmethod
    def _have_their_own_names(cls, controls: tuple[Control, ...]) -> tuple[Control, ...]:
        names = [control.name for control in controls]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two controls are named {repeated[0]!r}")
        return controls
