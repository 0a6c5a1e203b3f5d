"""Settings that apply when stored spans become traces and counters. A change recounts every trace."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from behaviour_assets.model.settings.base import AnyCase, Duration, Name, Names, OneOrMore, Section, TraceCut
from behaviour_assets.model.times import MINUTE

Exit = Annotated[Literal["normal", "cost_limit", "context_limit", "format_limit", "early_exit"], AnyCase]
StreamField = Annotated[Literal["agent", "service", "environment", "project"], AnyCase]


class Price(Section):
    """USD per million tokens. Cached tokens with no rate of their own cost the input rate."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class CountingSettings(Section):
    streams: Annotated[
        tuple[StreamField, ...], OneOrMore, AfterValidator(lambda fields: tuple(dict.fromkeys(fields)))
    ] = ()
    include: TraceCut = ""
    settle: Duration = 2 * MINUTE
    settle_without_root: Duration = 15 * MINUTE
    control_flow_errors: Names = ("GraphInterrupt", "NodeInterrupt", "ParentCommand")
    polling_tools: Names = ()
    exit_statuses: dict[Name, Exit] = Field(default_factory=dict)
    """Added to the built-in map, and winning over it."""
    prices: dict[Name, Price] = Field(default_factory=dict)
