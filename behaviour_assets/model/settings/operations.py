"""Where data comes from, where it is kept, and for how long."""

import re
from typing import Annotated

from pydantic import Field, SecretStr, field_validator

from behaviour_assets.model.settings.base import OneOrMore, Section


class OperationSettings(Section):
    sources: Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMore] = ()
    storage: str | None = None
    """A folder or an object-store URL for the tables. By default they are in the home."""
    database: SecretStr | None = None
    """A PostgreSQL URL for alert state and the write lock. By default both are files in the home."""
    retention_days: int | None = Field(None, ge=1, le=36500)

    @field_validator("database")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.fullmatch(r"postgres(ql)?(\+psycopg2)?://\S*", url.get_secret_value()):
            raise ValueError("must be a URL such as postgresql://user:password@host/name")
        # Hosting services hand out `postgres://`, which SQLAlchemy refuses.
        return url and SecretStr("postgresql+psycopg2://" + url.get_secret_value().partition("://")[2])
