"""The release gate."""

from behaviour_assets.api.workspace import Workspace


class Gate(Workspace):
    pass
