"""What the sections of the settings are made of."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from behaviour_assets.model.cut import Cut
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.times import SECOND, parse_duration


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, hide_input_in_errors=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_is_the_default(cls, given: Any) -> Any:
        """But an unknown key stays to be refused: in `{cut: agent:a,b}`, YAML makes `b` a key with no value."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}


def _duration(value: Any) -> int:
    try:
        return parse_duration(str(value))
    except BehaviourError as error:
        raise ValueError(str(error)) from None


def _trace_cut(text: str) -> str:
    try:
        return str(Cut.parse(text))
    except BehaviourError as error:
        raise ValueError(str(error)) from None


OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
"""Lets `sources: ./traces` stand for a list of one."""
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

Duration = Annotated[int, BeforeValidator(_duration)]
"""Written as `15m` or in seconds; held in nanoseconds."""
PositiveDuration = Annotated[Duration, Field(ge=SECOND)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[tuple[Name, ...], OneOrMore]
TraceCut = Annotated[str, AfterValidator(_trace_cut)]
SensitivityName = Annotated[Literal["low", "normal", "high"], AnyCase]
