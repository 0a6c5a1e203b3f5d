"""Runs the `behaviour` command as a user does, in a process of its own."""

import json
import os
import socket
import subprocess
import sys
import time

COMMAND = [sys.executable, "-m", "behaviour_assets"]


def behaviour(folder, *arguments, status=0, **environment):
    """Runs in `folder`, with its home in `folder/home`, and checks the exit status."""
    environment = {**os.environ, "BEHAVIOUR_HOME": str(folder / "home"), **environment}
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def behaviour_json(folder, *arguments, status=0, **environment):
    return json.loads(behaviour(folder, *arguments, "--json", status=status, **environment).stdout)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{what} did not come about in {seconds} s"
        time.sleep(0.2)
    return result
