import shutil

import pytest

from behaviour_assets import Project, Settings
from tests.alerts.receivers import http_server, smtp_server
from tests.alerts.scenes import NOW, breach
from tests.traces import Clock, load


@pytest.fixture(scope="session")
def stored_breach(tmp_path_factory):
    """Not to be changed."""
    return load(tmp_path_factory.mktemp("breach"), breach(), NOW)


@pytest.fixture
def breached(stored_breach, tmp_path):
    """A copy, in `tmp_path/home`."""
    shutil.copytree(stored_breach.home.parent, tmp_path, dirs_exist_ok=True)
    return Project(tmp_path / "home", Settings(), clock=Clock(NOW))


@pytest.fixture
def hook():
    with http_server() as server:
        yield server


@pytest.fixture
def other_hook():
    with http_server() as server:
        yield server


@pytest.fixture
def mailbox():
    with smtp_server() as server:
        yield server
