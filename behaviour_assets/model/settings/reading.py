"""Settings that apply while a file is read. A change reaches stored spans through `run --reread`."""

from behaviour_assets.model.settings.base import Names, Section


class ReadingSettings(Section):
    redacted: Names = ("__REDACTED__", "<risicare:content-omitted>")
    """Placeholders that stand for no content."""
