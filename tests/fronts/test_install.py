"""The package as users install it, with only the bounds in pyproject.toml to go by."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def call(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def test_a_wheel_and_a_git_url_each_run_the_demo_outside_the_checkout(tmp_path):
    programs = tmp_path / "venv" / "bin"
    call(sys.executable, "-m", "venv", programs.parent)
    call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    for number, source in enumerate([next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}"]):
        call(programs / "pip", "install", "--no-compile", source)
        output = call(programs / "behaviour", "--home", f"home-{number}", "demo", cwd=tmp_path)
        assert "Release 2.4.0 is outside its bands" in output
        call(
            programs / "python",
            "-c",
            "import dagster_postgres, behaviour_assets.orchestration.definitions",
            cwd=tmp_path,
        )
        call(programs / "pip", "uninstall", "--yes", "behaviour-assets")
