"""The thread score audit."""

from behaviour_assets.api.workspace import Workspace


class Threads(Workspace):
    pass
