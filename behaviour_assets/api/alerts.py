"""Alert rules and their delivery."""

from behaviour_assets.api.workspace import Workspace


class Alerts(Workspace):
    pass
