"""`behaviour.yaml`. Each module declares the top-level keys of one subject."""

from pydantic import Field

from behaviour_assets.model.settings.alerts import AlertSettings
from behaviour_assets.model.settings.base import SensitivityName
from behaviour_assets.model.settings.controls import ControlSettings
from behaviour_assets.model.settings.counting import CountingSettings
from behaviour_assets.model.settings.findings import FindingSettings
from behaviour_assets.model.settings.operations import OperationSettings
from behaviour_assets.model.settings.reading import ReadingSettings
from behaviour_assets.model.settings.threads import ThreadSettings


class Settings(
    ReadingSettings,
    CountingSettings,
    FindingSettings,
    ControlSettings,
    AlertSettings,
    ThreadSettings,
    OperationSettings,
):
    sensitivity: SensitivityName = "normal"
    sample_cap: int = Field(100_000, ge=50, le=10_000_000)
    trace_url: str | None = Field(None, pattern=r"^https?://\S*\{trace_id\}")
    """A link to a trace in the user's own viewer."""
    pages_url: str = Field("http://127.0.0.1:8400", pattern=r"^https?://\S+$")
    """Where `behaviour serve` is reached, for links from Dagster and alerts."""
