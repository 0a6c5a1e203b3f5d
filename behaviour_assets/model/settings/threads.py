"""Policies of the thread score audit."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator

from behaviour_assets.model.settings.base import AnyCase, Duration, Name, PositiveDuration, Section, TraceCut
from behaviour_assets.model.threads import STATES
from behaviour_assets.model.times import MINUTE, SECOND

DEFAULT_THRESHOLD = 0.7


def _state(name: str) -> str:
    if name not in STATES:
        raise ValueError(f"a state is one of {', '.join(STATES)}")
    return name


State = Annotated[str, AnyCase, AfterValidator(_state)]
Better = Annotated[Literal["higher", "lower"], AnyCase]


class ThreadPolicy(Section):
    score: Name | None = None
    """With no name, the policy holds for each thread metric that has no policy of its own."""
    cut: TraceCut = ""
    cooldown: Duration = 15 * MINUTE
    grace: Duration = 5 * MINUTE
    threshold: float | None = None
    """With none, scores must lie between 0 and 1."""
    better: Better = "higher"
    sampling_rate: float = Field(1, ge=0, le=1)
    receipt_function: str | None = Field(None, pattern=r"^[\w.]+[:.]\w+$")
    """`module:function`. It takes a correlation key, and returns True if the destination holds the outcome."""
    receipt_timeout: PositiveDuration = 5 * SECOND
    correlation_key: str = Field("thread_id", pattern=r"^(thread_id|trace_id|user_id|metadata\..+)$")
    """The field that the function is given, from the last turn that has it."""
    workspace: Name | None = None
    evaluator: Name | None = None
    rule_version: Name | None = None

    @property
    def limit(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold


_OneOrMorePolicies = BeforeValidator(lambda value: [value] if isinstance(value, dict | ThreadPolicy) else value)


class ThreadSettings(Section):
    threads: Annotated[tuple[ThreadPolicy, ...], _OneOrMorePolicies] = ()
    thread_hash_key: SecretStr | None = Field(None, min_length=16)
    """By default a random key is made, and kept in the store."""

    @field_validator("threads")
    @classmethod
    def _one_per_score(cls, policies: tuple[ThreadPolicy, ...]) -> tuple[ThreadPolicy, ...]:
        names = [policy.score for policy in policies]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"there is one policy per score, but two are for {repeated[0] or 'any score'}")
        return policies
