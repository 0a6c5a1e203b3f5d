"""What Opik and Phoenix really export. Their dependencies conflict with ours, so each is installed apart."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.commands import free_port
from tests.readers.support import assert_is_the_run, read_files

pytestmark = pytest.mark.slow

OFFLINE = {
    "OPIK_SENTRY_ENABLE": "false",
    "OPIK_ANALYTICS_ENABLE": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def record(folder, script, *requirements, **environment):
    python = folder / "venv" / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements], check=True, timeout=900)
    # Nothing of the developer's own accounts is passed on.
    environment |= OFFLINE | {"HOME": str(folder), "PATH": os.environ["PATH"]}
    command = [python, Path(__file__).with_name("recorders") / script]
    subprocess.run(command, cwd=folder, env=environment, check=True, timeout=400)
    return folder


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phoenix")
    requirements = "arize-phoenix==20.26.1", "opentelemetry-sdk==1.44.0"  # it does not start with the newest SDK
    return record(folder, "phoenix_export.py", *requirements, PHOENIX_PORT=str(free_port()))


def test_opik(tmp_path):
    folder = record(tmp_path, "opik_export.py", "opik==2.2.122") / "opik_exports"
    found = read_files(*(path for path in folder.rglob("*") if path.is_file()), release_key="version")
    assert_is_the_run(found)
    scores = [(row["name"], row["value"], row["trace_id"]) for row in found.scores]
    assert scores == [("good", 0.5, found.spans[0]["trace_id"])]


@pytest.mark.parametrize("ending", [".binpb", ".jsonl", ".csv", ".parquet", ".json", "-otlp.json"])
def test_phoenix_spans(phoenix, ending):
    assert_is_the_run(read_files(phoenix / f"spans{ending}", release_key="version"))


@pytest.mark.parametrize("ending", [".csv", ".jsonl", ".json"])
def test_phoenix_annotations(phoenix, ending):
    (score,) = read_files(phoenix / f"annotations{ending}").scores
    assert [score[key] for key in ("name", "kind", "value", "passed")] == ["good", "annotation", 1, True]
    assert score["span_id"] in {row["span_id"] for row in read_files(phoenix / "spans.binpb").spans}
