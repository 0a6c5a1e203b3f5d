"""The definitions, on a real Dagster instance."""

import shutil
from itertools import pairwise

import dagster as dg
import pytest

from behaviour_assets import BehaviourError, Project, build_definitions
from behaviour_assets.analysis import counting
from behaviour_assets.api.pipeline import STAGES, stored_cells
from behaviour_assets.api.stages import traces as traces_stage
from behaviour_assets.model.cells import Cell, Release
from behaviour_assets.model.results import BAND_VERDICTS
from behaviour_assets.model.times import DAY, HOUR, MINUTE, day_text
from behaviour_assets.orchestration.instance import instance_home
from behaviour_assets.orchestration.partitions import Grid, release_key
from behaviour_assets.orchestration.refresh import refresh_job
from behaviour_assets.orchestration.sensors import refresh_sensor
from tests.production.tables import assert_same_tables, contents
from tests.traces import T0, Clock, load, run, runs, write_otlp

CORE = ["settled_traces", "counter_table", "reference_baselines", "band_verdicts", "detections"]
ODD = "2.4.0+build|7...x/é"
SPANS = runs("1", 40) + runs(ODD, 40, T0 + 2 * DAY, models=6) + run("unlabelled", T0, None)
CELLS = {"2026-09-01|1", "2026-09-01|(no release)", f"2026-09-03|{release_key(Release('', ODD))}"}
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Deployment:
    def __init__(self, folder, instance):
        self.traces, self.config, self.instance = folder / "traces", folder / "behaviour.yaml", instance
        self.traces.mkdir()
        self.config.write_text("sources: [traces]\n")
        self.clock = Clock(T0 + 4 * DAY)
        self.project = Project(folder / "home", self.config, clock=self.clock)
        self.grid = Grid(self.project)
        self.job = refresh_job(self.grid)
        self.context = dg.build_sensor_context(instance=instance)

    def tick(self):
        return refresh_sensor(self.grid, self.job)(self.context)

    def tick_and_run(self):
        request = self.tick()
        assert isinstance(request, dg.RunRequest), request
        return self.job.execute_in_process(QUIET, self.instance, tags=request.tags, raise_on_error=False)

    def partitions(self, name):
        return self.instance.get_materialized_partitions(dg.AssetKey(name))


@pytest.fixture(scope="module")
def empty_instance(tmp_path_factory):
    return instance_home(Project(tmp_path_factory.mktemp("empty")))


@pytest.fixture
def deployment(tmp_path, empty_instance):
    with dg.DagsterInstance.from_config(str(shutil.copytree(empty_instance, tmp_path / "dagster"))) as instance:
        yield Deployment(tmp_path, instance)


def checks(result):
    return {
        (check.asset_key.path[-1], check.check_name): check.passed for check in result.get_asset_check_evaluations()
    }


def test_the_lineage_and_its_partitions(tmp_path):
    graph = build_definitions(tmp_path).resolve_asset_graph()
    chain = ["spans", *CORE[:2], "release_index", *CORE[2:]]
    for upstream, name in pairwise(chain):
        node = graph.get(dg.AssetKey(name))
        assert dg.AssetKey(upstream) in node.parent_keys
        assert "pandera_schema" in {key.name for key in node.check_keys}
        assert node.metadata["dagster/column_schema"].columns
    assert all(
        graph.get(dg.AssetKey(name)).partitions_def.partition_dimension_names == ["day", "release"] for name in CORE
    )


def test_two_homes_merge_into_a_team_s_project(tmp_path):
    own = dg.Definitions(assets=[dg.asset(lambda: 1, name="detections")])
    ours = [build_definitions(tmp_path / name, key_prefix=["agents", name]) for name in "ab"]
    merged = dg.Definitions.merge(own, *ours)
    dg.Definitions.validate_loadable(merged)
    assert dg.AssetKey(["agents", "b", "band_verdicts"]) in merged.resolve_asset_graph().get_all_asset_keys()


def test_any_name_gives_a_key_of_its_own():
    names = ["", "(no release)", "a|b", "a%7Cb", "1...2", "1..2", "a\nb", "é" * 200, "é" * 201, "a@b"]
    keys = [release_key(Release(stream, name)) for name in names for stream in ("", "a", "a/b")]
    assert len(set(keys)) == len(keys)
    dg.MultiPartitionsDefinition({"a": dg.StaticPartitionsDefinition(keys), "b": dg.StaticPartitionsDefinition(["x"])})
    assert max(map(len, keys)) <= 120


def test_one_run_for_many_files_records_just_the_real_partitions(deployment):
    assert "nothing is new among 0 files" in deployment.tick().skip_message
    for part in range(5):
        write_otlp(deployment.traces / f"{part}.jsonl", SPANS[part::5])
    result = deployment.tick_and_run()
    assert all(deployment.partitions(name) == CELLS for name in CORE)
    assert all(checks(result)[name, "pandera_schema"] for name in CORE)
    verdicts = [event.materialization for event in result.get_asset_materialization_events()]
    outside = next(each for each in verdicts if each.asset_key.path == ["band_verdicts"] and "09-03" in each.partition)
    assert (outside.metadata["status"].value, outside.metadata["largest_ratio"].value) == ("outside", 25)
    assert "nothing is new among 5 files" in deployment.tick().skip_message

    write_otlp(deployment.traces / "late.jsonl", run("late", T0 + HOUR, "1"))
    touched = {
        (each.asset_key.path[0], each.partition)
        for each in deployment.tick_and_run().get_asset_materialization_events()
    }
    assert {partition for name, partition in touched if name == "counter_table"} == {"2026-09-01|1"}
    assert {partition for name, partition in touched if name == "band_verdicts"} == CELLS - {"2026-09-01|(no release)"}


def test_the_clock_and_the_settings_start_runs_too(deployment):
    write_otlp(deployment.traces / "fresh.jsonl", run("fresh", deployment.clock.now))
    deployment.tick_and_run()
    assert isinstance(deployment.tick(), dg.SkipReason)
    deployment.clock.now += 3 * MINUTE
    deployment.tick_and_run()
    deployment.config.write_text("sources: [traces]\nsensitivity: low\n")
    deployment.tick_and_run()
    stored = deployment.project.store.snapshot().read(BAND_VERDICTS, ["traces", "sensitivity"])
    assert stored.to_pylist() == [{"traces": 1, "sensitivity": "low"}]


def test_old_prefixes_wait_for_the_daily_sweep(deployment):
    def drop(day, name):
        folder = "year={}/month={}/day={}/hour=01".format(*day_text(day).split("-"))
        write_otlp(deployment.traces / folder / f"{name}.json", run(name))

    today = deployment.clock.now // DAY
    drop(today - 40, "first")
    deployment.tick_and_run()
    drop(today - 3, "late")
    drop(today - 1, "recent")
    deployment.tick_and_run()
    assert len(deployment.project.counters()) == 2
    assert "recent prefixes" in deployment.tick().skip_message
    deployment.clock.now += DAY + 1
    deployment.tick_and_run()
    assert len(deployment.project.counters()) == 3


def test_an_outage_fails_the_tick(deployment):
    deployment.traces.rmdir()
    with pytest.raises(BehaviourError, match="no such file or folder"):
        deployment.tick()


def test_rejects_fail_a_check_and_the_rest_is_stored(deployment):
    path = write_otlp(deployment.traces / "a.jsonl", run("a"))
    path.write_text(path.read_text() + '{"resourceSpans": oops}\n')
    result = deployment.tick_and_run()
    assert (result.success, checks(result)["spans", "nothing_rejected"]) == (True, False)
    assert len(deployment.project.counters()) == 1


def test_a_schema_failure_fails_its_check_writes_nothing_and_is_retried(deployment, monkeypatch):
    def miscount(*arguments):
        rows = counting.count_behaviours(*arguments)
        return rows.set_column(rows.column_names.index("tool_errors"), "tool_errors", rows["steps"])

    write_otlp(deployment.traces / "a.jsonl", run("a"))
    with monkeypatch.context() as patch:
        patch.setattr(traces_stage, "count_behaviours", miscount)
        result = deployment.tick_and_run()
    assert (result.success, checks(result)["counter_table", "pandera_schema"]) == (False, False)
    assert (deployment.partitions("counter_table"), len(deployment.project.counters())) == (set(), 0)

    failed_at = int(deployment.instance.get_run_records()[0].end_time * 10**9)
    deployment.clock.now = failed_at
    assert "failed; the next try" in deployment.tick().skip_message
    deployment.clock.now += MINUTE
    assert deployment.tick_and_run().success
    assert len(deployment.project.counters()) == 1


def test_a_live_run_is_waited_for_and_a_dead_one_is_not(deployment):
    write_otlp(deployment.traces / "a.jsonl", run("a"))
    stuck = deployment.instance.create_run_for_job(deployment.job, status=dg.DagsterRunStatus.STARTED)
    deployment.clock.now = int(deployment.instance.get_run_records()[0].create_timestamp.timestamp() * 10**9)
    assert "still started" in deployment.tick().skip_message
    deployment.clock.now += HOUR
    with deployment.project.store.writing():
        assert "still started" in deployment.tick().skip_message
    assert isinstance(deployment.tick(), dg.RunRequest)
    assert deployment.instance.get_run_by_id(stuck.run_id).is_failure


def test_work_done_without_dagster_and_in_deleted_runs_is_recorded(deployment):
    deployment.project.run(write_otlp(deployment.traces / "a.jsonl", SPANS))
    first = deployment.tick_and_run().run_id
    deployment.clock.now = int(deployment.instance.get_run_records()[0].end_time * 10**9) + 8 * DAY
    second = deployment.job.execute_in_process(QUIET, deployment.instance)
    assert deployment.instance.get_run_ids() == [second.run_id] != [first]
    assert deployment.partitions("band_verdicts") == CELLS


def test_old_releases_leave_the_grid(deployment):
    today = deployment.clock.now // DAY
    cells = [Cell(Release("", f"r{number}"), today - 364 + number // 20) for number in range(7300)]
    deployment.grid.register(deployment.instance, cells[:20])
    deployment.grid.register(deployment.instance, cells)
    keys = deployment.instance.get_dynamic_partitions("behaviour_releases")
    assert 99_000 < len(keys) * 365 < 100_000
    assert ("r7299" in keys, "r0" in keys) == (True, False)


def test_each_asset_runs_alone_on_a_range(deployment, tmp_path):
    write_otlp(deployment.traces / "a.jsonl", SPANS)
    keys = sorted({cell.partition("|")[2] for cell in CELLS})
    deployment.instance.add_dynamic_partitions("behaviour_releases", keys)
    ends = {"start": f"2026-09-01|{keys[0]}", "end": f"2026-09-03|{keys[-1]}"}
    tags = {f"dagster/asset_partition_range_{end}": key for end, key in ends.items()}
    grains = {stage.name: stage.grain for stage in STAGES}
    for name in ["spans", *CORE[:2], "release_index", *CORE[2:], "findings"]:
        assets = build_definitions(deployment.project.home, deployment.config).assets
        ranged = tags if grains.get(name) == "release and day" else {}
        result = dg.materialize(assets, QUIET, deployment.instance, selection=[name], tags=ranged)
        assert checks(result)[name, "pandera_schema"]
    assert_same_tables(deployment.project, contents(load(tmp_path / "clean", SPANS)))
    assert len(deployment.project.detections(ODD, counter="steps").rows) == 40


def test_a_clock_at_1970_does_not_empty_the_grid(tmp_path, deployment):
    project = load(tmp_path / "own", [span for n in range(6) for span in run(n, T0, str(n))] + run("z", MINUTE, "1"))
    assert len(Grid(project).register(deployment.instance, stored_cells(project.store.snapshot()))) == 6


def test_the_check_of_a_control_by_release_does_not_pass_once_traffic_has_stopped(deployment):
    control = "{name: errors, model: trace, aggregation: error_rate, above: 5, per_release: true}"
    deployment.config.write_text(f"sources: [traces]\ncontrols: [{control}]\n")
    write_otlp(deployment.traces / "a.jsonl", run("a", T0 + 12 * HOUR, "1"))
    for hours, passed in [(13, True), (35, True), (37, False), (100, False)]:
        deployment.clock.now = T0 + hours * HOUR
        assert checks(deployment.tick_and_run())["runtime_control_results", "control_errors"] is passed
        assert (deployment.grid.workspace.controls()["status"].item() == "pass") is passed
    assert deployment.partitions("runtime_control_results") == {"2026-09-01|1"}
