"""Runtime controls."""

from behaviour_assets.model.settings.base import Section


class ControlSettings(Section):
    pass
