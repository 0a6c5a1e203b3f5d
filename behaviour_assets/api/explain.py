"""Findings, and their calibration."""

from behaviour_assets.api.workspace import Workspace


class Explanations(Workspace):
    pass
