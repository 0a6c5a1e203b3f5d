"""Settings that apply while a file is read. A change reaches stored spans through `run --reread`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from behaviour_assets.model.settings.base import AnyCase, Name, Names, Section

SpanField = Literal[
    "kind",
    "project",
    "release",
    "service",
    "environment",
    "agent",
    "thread_id",
    "user_id",
    "exit_status",
    "experiment",
    "tool",
    "input",
    "output",
    "error",
    "error_code",
    "exception_type",
    "http_status",
    "error_text",
    "model",
    "provider",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cost",
    "input_cost",
    "output_cost",
    "tags",
]


class AttributeNames(Section):
    """Attributes or metadata keys that hold a field, best first. They win over the conventions."""

    names: Names = Field(min_length=1)
    only: bool = False
    """Leave the conventions out for this field."""


_JustNames = BeforeValidator(lambda value: {"names": value} if isinstance(value, str | list | tuple) else value)


class ReadingSettings(Section):
    attributes: dict[SpanField, Annotated[AttributeNames, _JustNames]] = Field(default_factory=dict)
    release_key: Name | None = None
    """The metadata key, or the KEY of a tag `KEY:VALUE`, that holds the release."""
    date_order: Annotated[Literal["day_first", "month_first"], AnyCase] | None = None
    """How to read 03/04/2026 in a table whose other dates do not tell."""
    decimal_mark: Annotated[Literal["point", "comma"], AnyCase] | None = None
    """How to read 1,234 in a table whose other numbers do not tell."""
    redacted: Names = ("__REDACTED__", "<risicare:content-omitted>")
    """Placeholders that stand for no content."""
