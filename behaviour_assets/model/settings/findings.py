"""What findings look at."""

from behaviour_assets.model.settings.base import Section


class FindingSettings(Section):
    pass
