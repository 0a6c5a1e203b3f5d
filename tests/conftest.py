import os
from pathlib import Path

import pytest

os.environ |= {
    "DAGSTER_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "OPIK_SENTRY_ENABLE": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
}
for name in ("BEHAVIOUR_HOME", "BEHAVIOUR_CONFIG", "DAGSTER_HOME"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def shared_data():
    """Public traces, kept beside the checkout since they belong to others."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public traces are not in ../shared/data")
    return folder
