import shutil

import pytest

from behaviour_assets import Project
from tests.traces import Clock, load
from tests.web.site import client, releases


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """For tests that only read."""
    return load(tmp_path_factory.mktemp("pages"), releases(), trace_url="https://viewer.example/t/{trace_id}?full=1")


@pytest.fixture
def own_project(project, tmp_path):
    """A copy that a test may change."""
    shutil.copytree(project.home.parent, tmp_path, dirs_exist_ok=True)
    return Project(tmp_path / "home", project.settings, clock=Clock())


@pytest.fixture(scope="session")
def visitor(project):
    return client(project)


@pytest.fixture(scope="session")
def looping(project):
    """The newest detection of a loop."""
    return project.detections("3.0", counter="loop").rows.iloc[0]
