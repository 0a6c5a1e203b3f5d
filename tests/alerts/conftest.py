import shutil

import pytest

from behaviour_assets import Project, Settings
from tests.alerts.receivers import http_server, smtp_server
from tests.alerts.scenes import DEPLOY, NOW, breach, quiet_change
from tests.traces import T0, Clock, load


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


@pytest.fixture(scope="session")
def stored_finding(tmp_path_factory):
    """Inside its bands, with a finding. Only its alert state may be changed."""
    return load(tmp_path_factory.mktemp("finding"), quiet_change("1.0", T0, 100) + quiet_change("2.0", DEPLOY, 3), NOW)
