"""Reviews of detections."""

from behaviour_assets.api.workspace import Workspace


class Reviews(Workspace):
    pass
