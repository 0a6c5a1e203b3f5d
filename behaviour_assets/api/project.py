"""The public API. Each base class adds the methods of one subject."""

from behaviour_assets.api.alerts import Alerts
from behaviour_assets.api.controls import Controls
from behaviour_assets.api.detections import DetectionQueries
from behaviour_assets.api.explain import Explanations
from behaviour_assets.api.gate import Gate
from behaviour_assets.api.releases import Releases
from behaviour_assets.api.reviews import Reviews
from behaviour_assets.api.runs import Runs
from behaviour_assets.api.threads import Threads


class Project(Runs, Releases, DetectionQueries, Reviews, Explanations, Controls, Threads, Alerts, Gate):
    """The traces of one home, and the answers that they give.

    Each method mirrors the command of its name. Bad usage, settings or input raise `BehaviourError`.
    """
