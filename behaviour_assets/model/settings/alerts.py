"""Alert rules and the channels that they notify."""

from behaviour_assets.model.settings.base import Section


class AlertSettings(Section):
    pass
