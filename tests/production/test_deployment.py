"""The files of `deploy/`, against real servers and the real daemon."""

import os
import shutil
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import dagster as dg
import pytest
import sqlalchemy as sql
from pyarrow import fs

from behaviour_assets import BehaviourError, Project, Settings
from behaviour_assets.api.pipeline import take_in_alone
from behaviour_assets.api.sources import list_files
from behaviour_assets.model.times import DAY, SECOND
from tests import servers
from tests.commands import behaviour, behaviour_json, free_port, wait_until
from tests.production.tables import assert_same_tables, contents
from tests.traces import T0, load, otlp_lines, runs, write_otlp

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent
SPANS = runs("2.9", 60, T0 + DAY - 1800 * SECOND) + runs("2.10", 60, T0 + 3 * DAY - 1800 * SECOND, models=6)
SPANS += runs("2.11", 60, T0 + 5 * DAY)
CELLS = {"2026-09-01|2.9", "2026-09-02|2.9", "2026-09-03|2.10", "2026-09-04|2.10", "2026-09-06|2.11"}
CHAIN = ["settled_traces", "counter_table", "release_index", "reference_baselines", "band_verdicts", "detections"]
CHAIN += ["findings"]
BACKFILL = """
mutation($assets: [AssetKeyInput!], $partitions: [String!]) {
  launchPartitionBackfill(backfillParams: {assetSelection: $assets, partitionNames: $partitions}) {
    ... on LaunchBackfillSuccess { backfillId }
    ... on PythonError { message }
  }
}"""


@pytest.fixture
def database():
    with servers.postgresql() as url:
        yield url


def test_a_dropped_file_becomes_a_verdict_with_no_command(tmp_path, database):
    (tmp_path / "traces").mkdir()
    (tmp_path / "behaviour.yaml").write_text(f"sources: [traces]\ndatabase: {database}\n")
    (home := tmp_path / "dagster").mkdir()
    (home / "dagster.yaml").write_text(
        f"storage: {{postgres: {{postgres_url: '{database}'}}}}\ntelemetry: {{enabled: false}}"
    )
    with dg.DagsterInstance.from_config(str(home)) as instance, servers.dagster_daemon(tmp_path, home):
        wait_until(instance.all_instigator_state, what="the daemon")
        write_otlp(tmp_path / "traces" / "a.jsonl", SPANS)
        wait_until(lambda: instance.get_materialized_partitions(dg.AssetKey("detections")) == CELLS, 240, "the verdict")
        assert instance.get_materialized_partitions(dg.AssetKey("band_verdicts")) == CELLS
    assert behaviour_json(tmp_path, "verdict", "2.10")["status"] == "outside"


def test_the_database_lock_keeps_writers_apart_and_a_lost_one_publishes_nothing(tmp_path, database):
    first, second = (
        Project(tmp_path / name, Settings(storage=str(tmp_path / "tables"), database=database)) for name in "ab"
    )

    def write_while_the_connection_is_cut():
        with first.store.writing() as writer, sql.create_engine(database).connect() as connection:
            assert second.store.is_locked()
            connection.execute(
                sql.text("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'")
            )
            writer.manifest.marks["written"] = 1
            writer.publish()

    with pytest.raises(BehaviourError, match="cannot use the `database`"):
        write_while_the_connection_is_cut()
    assert (second.store.snapshot().manifest.marks, second.store.is_locked()) == ({}, False)


def test_a_backfill_on_two_workers_and_an_object_store_equals_one_process(tmp_path, database, monkeypatch):
    with ExitStack() as stack:
        home = tmp_path / "home"
        (home / "dagster").mkdir(parents=True)
        shutil.copy(ROOT / "deploy" / "dagster.yaml", home / "dagster")
        settings = (ROOT / "deploy" / "behaviour.yaml").read_text()
        (tmp_path / "behaviour.yaml").write_text(settings.replace("retention_days: 180", "retention_days: 36500"))
        environment = stack.enter_context(servers.s3(tmp_path)) | {
            "DATABASE_URL": database,
            "REDIS_URL": stack.enter_context(servers.redis(tmp_path)),
            "TRACES_URL": "s3://bucket/otel",
            "TABLES_URL": "s3://bucket/tables",
            "BEHAVIOUR_HOME": str(home),
            "BEHAVIOUR_CONFIG": str(tmp_path / "behaviour.yaml"),
            "DAGSTER_HOME": str(home / "dagster"),
            "PYTHONPATH": str(ROOT / "deploy"),
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        upload(environment["AWS_ENDPOINT_URL"], "bucket/otel/year=2026/month=09/day=06/traces_1.json", SPANS)

        # Only the spans are stored, so every other table must come from the workers.
        project = Project()
        take_in_alone(project, list_files(project, project.sources))
        instance = stack.enter_context(dg.DagsterInstance.from_config(environment["DAGSTER_HOME"]))
        instance.add_dynamic_partitions("behaviour_releases", ["2.9", "2.10", "2.11"])

        def start(name, *command, port=None):
            command = [PROGRAMS / command[0], *command[1:]]
            stack.enter_context(servers.running(command, tmp_path / f"{name}.log", port, cwd=tmp_path, env=os.environ))

        workspace, port = ("--workspace", ROOT / "workspace.yaml"), free_port()
        start("webserver", "dagster-webserver", "--host", "127.0.0.1", "--port", port, *workspace, port=port)
        stop_sensors(port)
        for worker in ("one", "two"):
            start(
                worker,
                "celery",
                "--app",
                "dagster_celery.app",
                "worker",
                "--queues",
                "dagster",
                "-n",
                worker,
                "-l",
                "info",
            )
        logs = [tmp_path / "one.log", tmp_path / "two.log"]
        wait_until(lambda: all("ready." in log.read_text() for log in logs), what="the workers")
        start("daemon", "dagster-daemon", "run", *workspace)

        launched = servers.graphql(
            port, BACKFILL, assets=[{"path": [name]} for name in CHAIN], partitions=sorted(CELLS)
        )
        backfill = launched["launchPartitionBackfill"]["backfillId"]
        wait_until(lambda: instance.get_backfill(backfill).status.value != "REQUESTED", 600, "the end of the backfill")
        assert instance.get_backfill(backfill).status.value == "COMPLETED_SUCCESS"
        assert instance.get_materialized_partitions(dg.AssetKey("band_verdicts")) == CELLS
        assert all("execute_job" in log.read_text().split("ready.")[1] for log in logs)
        expected = contents(load(tmp_path / "clean", SPANS))
        assert_same_tables(project, expected)

        assert behaviour_json(tmp_path, "backfill", "2.10", "--to", "2026-09-03") == {"partitions": 1}
        assert "Read 0 new" in behaviour(tmp_path, "run").stdout
        assert_same_tables(project, expected)


def upload(endpoint, path, spans):
    store = fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)

    def attempt():
        with suppress(OSError):
            store.create_dir(path.partition("/")[0])
            with store.open_output_stream(path) as sink:
                sink.write("".join(otlp_lines(spans)).encode())
            return True
        return False

    wait_until(attempt, what="the object store")


def stop_sensors(port):
    """Else the refresh job would do the backfill's work."""
    repositories = (
        "{ repositoriesOrError { ... on RepositoryConnection { nodes { sensors { id } schedules { id } } } } }"
    )
    found = servers.graphql(port, repositories)["repositoriesOrError"]["nodes"][0]
    for kind, mutation in (("sensors", "stopSensor"), ("schedules", "stopRunningSchedule")):
        for each in found[kind]:
            servers.graphql(port, f"mutation($id: String) {{ {mutation}(id: $id) {{ __typename }} }}", id=each["id"])
