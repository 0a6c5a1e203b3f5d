"""Where data comes from, where it is kept, and for how long."""

from typing import Annotated

from pydantic import Field, SecretStr

from behaviour_assets.model.settings.base import OneOrMore, Section


class OperationSettings(Section):
    sources: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMore] = ()
    storage: str | None = None
    """A folder or an object-store URL for the tables. By default they are in the home."""
    database: SecretStr | None = None
    """A PostgreSQL URL for alert state and the write lock. By default both are files in the home."""
    retention_days: int | None = Field(None, ge=1, le=36500)
