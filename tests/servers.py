"""Real servers on loopback, in temporary folders. Tests skip where a program is missing, except in CI."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests

from tests.commands import free_port, wait_until


def program(name):
    folders = [os.environ["PATH"], *sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    if os.getenv("CI"):
        pytest.fail(f"{name} is not installed, and CI must not skip")
    pytest.skip(f"{name} is not installed")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, log, port=None, **options):
    """Starts a process, waits for its port, and at the end kills it and everything that it started."""
    with Path(log).open("ab") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, stdin=subprocess.DEVNULL, **options
        )
    try:
        if port:
            wait_until(lambda: process.poll() is not None or listens(port), what=f"port {port}")
            assert process.poll() is None, Path(log).read_text()[-3000:]
        yield process
    finally:
        kill_tree(process)


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def postgresql():
    """Gives the URL of an empty database."""
    binaries, port = Path(program("initdb")).resolve().parent, free_port()
    user = {"user": "postgres"} if os.geteuid() == 0 else {}  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, "postgres")
        data = f"{folder}/data"
        create = [binaries / "initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, cwd=folder, **user)
        command = [binaries / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
        with running(command, f"{folder}/log", port, cwd=folder, **user) as server:
            wait_until(lambda: "ready to accept connections" in Path(f"{folder}/log").read_text())
            try:
                yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
            finally:
                server.send_signal(3)  # an immediate shutdown, which frees its shared memory
                server.wait(30)


@contextmanager
def dagster_daemon(folder, dagster_home, **environment):
    """The real daemon, on the home `folder/home` and the settings in `folder/behaviour.yaml`."""
    environment = {
        **os.environ,
        "DAGSTER_HOME": str(dagster_home),
        "BEHAVIOUR_HOME": str(folder / "home"),
        **environment,
    }
    command = [
        Path(sys.executable).with_name("dagster-daemon"),
        "run",
        "-m",
        "behaviour_assets.orchestration.definitions",
    ]
    with running(command, folder / "daemon.log", cwd=folder, env=environment) as process:
        yield process


@contextmanager
def redis(folder):
    port = free_port()
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    with running(command, folder / "redis.log", port):
        yield f"redis://127.0.0.1:{port}/0"


@contextmanager
def s3(folder):
    """Gives the environment variables that point every S3 client at a new SeaweedFS."""
    weed, port = program("weed"), free_port()
    (folder / "s3").mkdir()
    identity = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [
        weed,
        "server",
        f"-dir={folder / 's3'}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
    ]
    command += ["-s3", f"-s3.config={folder / 's3.json'}", f"-s3.port={port}", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=100", f"-s3.port.grpc={free_port()}"]
    command += [
        f"-{part}.{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("port", "port.grpc")
    ]
    with running(command, folder / "s3.log", port, cwd=folder):
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


def graphql(port, query, **variables):
    answer = requests.post(
        f"http://127.0.0.1:{port}/graphql", json={"query": query, "variables": variables}, timeout=60
    )
    assert "errors" not in answer.json(), answer.text
    return answer.json()["data"]
