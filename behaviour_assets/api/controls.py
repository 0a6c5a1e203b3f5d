"""Runtime controls."""

from behaviour_assets.api.workspace import Workspace


class Controls(Workspace):
    pass
