"""What findings look at."""

from pydantic import Field

from behaviour_assets.model.settings.base import Names, Section


class FindingOptions(Section):
    metadata: Names = ()
    """The metadata keys that describe traffic. Each of their values is a segment."""
    ignored_tags: Names = ()
    """Tags that record an outcome, which would pass for a change of traffic."""
    least_effect: float | None = Field(None, ge=0, le=1000)
    """In percent. By default the sensitivity sets it."""
    hourly_noise: float = Field(5, ge=0, le=100)
    """How much counters are taken to vary between hours, in percent, where there are too few hours to tell."""


class FindingSettings(Section):
    findings: FindingOptions = Field(default_factory=FindingOptions)
