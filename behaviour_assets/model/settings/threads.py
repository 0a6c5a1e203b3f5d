"""Policies of the thread score audit."""

from behaviour_assets.model.settings.base import Section


class ThreadSettings(Section):
    pass
