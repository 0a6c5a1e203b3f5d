"""The demo shows every state, and a control that its planted fault fails."""

from behaviour_assets import Project
from behaviour_assets.api.demo import prepare_demo
from behaviour_assets.api.workspace import DEMO_CONFIG
from behaviour_assets.model.threads import STATES
from behaviour_assets.model.times import MINUTE
from tests.traces import Clock


def test_the_demo(tmp_path):
    prepare_demo(tmp_path, Clock().now)
    project = Project(tmp_path, tmp_path / DEMO_CONFIG, clock=Clock())
    assert not project.run().rejects
    for later in (0, 45 * MINUTE):
        assert set(project.threads(project.clock() + later)["state"]) == set(STATES)
    assert project.controls().query("status != 'pass'")["name"].tolist() == ["search-errors"]
