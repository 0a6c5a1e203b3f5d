"""The stored results, their refresh, their checks, and the history that nothing rewrites."""

import json

import pytest

from behaviour_assets import BehaviourError
from behaviour_assets.api.pipeline import out_of_date
from behaviour_assets.api.stages.controls import CONTROL_STAGES
from behaviour_assets.model.controls import CONTROL_HISTORY, PROJECT_CONTROL_RESULTS, RUNTIME_CONTROL_RESULTS
from behaviour_assets.model.times import DAY, HOUR, MINUTE, day_text, iso
from tests.commands import behaviour, behaviour_json
from tests.controls.plain import AT, project_with, root, take_in, with_settings, write_table

TODAY = AT // DAY
COUNT = {"name": "traffic", "model": "trace", "aggregation": "trace_count", "below": 2}
TRACES = [root("a", AT - 3 * DAY), root("b", AT - 3 * DAY, release="2"), root("c", AT - HOUR, release=None)]


def by_day(project):
    rows = project.store.snapshot().read(PROJECT_CONTROL_RESULTS).to_pylist()
    assert len(rows) == len({row["day_start"] for row in rows})
    return {row["day_start"] // DAY - TODAY: (row["status"], row["value"], row["window_end"]) for row in rows}


def history(project):
    return set(map(repr, project.store.snapshot().read(CONTROL_HISTORY).to_pylist()))


def has_work(project):
    return out_of_date(project.store.snapshot(), project.settings, project.clock())


def test_each_day_and_release_has_its_result(tmp_path):
    project = project_with(tmp_path, TRACES, controls=[COUNT])
    assert by_day(project) == {
        -3: ("pass", 2, (TODAY - 2) * DAY),
        -2: ("fail", None, (TODAY - 1) * DAY),
        -1: ("fail", None, TODAY * DAY),
        0: ("fail", 1, AT),
    }
    rows = project.store.snapshot().read(RUNTIME_CONTROL_RESULTS).to_pylist()
    found = sorted((row["day_start"] // DAY - TODAY, row["release"], row["value"]) for row in rows)
    assert found == [(-3, "1", 1), (-3, "2", 1), (0, "", 1)]


def test_today_is_refreshed_hourly_and_closed_at_midnight(tmp_path):
    project = project_with(tmp_path, TRACES, controls=[COUNT])
    project.clock.now += 59 * MINUTE
    assert not has_work(project)
    project.clock.now += MINUTE
    project.run()
    assert by_day(project)[0][2] == AT + HOUR
    project.clock.now += 2 * DAY
    project.run()
    assert [by_day(project)[day][2] for day in (0, 1, 2)] == [(TODAY + 1) * DAY, (TODAY + 2) * DAY, project.clock()]
    assert not has_work(project)


def test_late_data_and_an_edit_add_records_and_rewrite_none(tmp_path):
    project = project_with(tmp_path, TRACES, controls=[COUNT])
    first = history(project)
    take_in(project, [root("late", AT - 3 * DAY)])
    assert by_day(project)[-3][1] == 3
    second = history(project)
    project.clock.now += MINUTE
    edited = with_settings(project, controls=[COUNT | {"below": 0}])
    edited.run()
    assert first < second < history(edited)
    assert by_day(edited)[-1][0] == "no_data"
    kept = edited.control_history("traffic")
    kept = kept[kept["release"].isna() & (kept["window_end"] == iso((TODAY - 2) * DAY))]
    assert sorted(zip(kept["value"], kept["threshold"], strict=True)) == [(2, 2), (3, 0), (3, 2)]
    assert [json.loads(text)["below"] for text in kept["definition"]] == [2, 2, 0]

    removed = with_settings(project)
    removed.run()
    assert by_day(removed) == {}
    assert len(removed.control_history("traffic", limit=3)) == 3
    with pytest.raises(BehaviourError, match="there are: traffic"):
        removed.control_history("trafic")


def test_a_late_score_refreshes_its_day(tmp_path):
    control = {"name": "quality", "model": "metric", "source": "trace", "aggregation": "avg_score", "below": 0.5}
    project = project_with(tmp_path, TRACES, controls=[control])
    take_in(project, [{"name": "q", "value": 0.25, "time": AT - DAY, "trace_id": "a"}])
    assert by_day(project)[-1][:2] == ("fail", 0.25)
    assert not has_work(project)


def test_an_edit_reaches_the_days_before_all_traffic(tmp_path):
    control = {"name": "old", "model": "metric", "source": "test_run", "aggregation": "avg_score", "below": 0.5}
    scores = [{"name": "q", "value": 0.6, "time": AT - 9 * DAY, "test_run_id": "r"}]
    project = project_with(tmp_path, TRACES, scores, controls=[control])
    edited = with_settings(project, controls=[control | {"name": "new", "below": 0.7}])
    edited.run()
    assert by_day(edited)[-9][:2] == ("fail", 0.6)
    assert set(edited.store.snapshot().read(PROJECT_CONTROL_RESULTS)["name"].to_pylist()) == {"new"}


def test_asking_is_kept_but_never_waits_for_a_run(tmp_path):
    project = project_with(tmp_path, TRACES, controls=[COUNT])
    before = len(project.control_history("traffic"))
    with project.store.writing():
        assert not project.controls()["kept"].any()
    assert project.controls(AT - 60 * HOUR)["kept"].all()
    assert len(project.control_history("traffic")) == before + 1
    assert not has_work(project)


def test_a_check_by_release_is_the_worst_of_the_streams_that_its_cut_means(tmp_path):
    errors = {"model": "trace", "aggregation": "error_rate", "above": 5, "per_release": True}
    controls = [errors | {"name": "all"}, *(errors | {"name": agent, "cut": f"agent:{agent}"} for agent in "abc")]
    traces = [root("a", AT - 3 * HOUR, agent="a", error="boom"), root("b", AT - 2 * HOUR, agent="b")]
    project = project_with(tmp_path, [*traces, root("c", AT - HOUR, agent="c")], controls=controls, streams=["agent"])
    checks = CONTROL_STAGES[0].checks(project.store.snapshot(), project.settings, ())
    assert [facts["status"] for _, facts in checks.values()] == ["fail", "fail", "pass", "pass"]
    assert project.controls()["status"].tolist() == ["fail", "fail", "pass", "pass"]


@pytest.mark.slow
def test_the_command_and_the_checks_in_dagster(tmp_path):
    import dagster as dg

    from behaviour_assets.orchestration.build import build_definitions

    (config := tmp_path / "behaviour.yaml").write_text(
        "controls:\n"
        "  - {name: traffic, model: trace, aggregation: trace_count, below: 2}\n"
        "  - {name: errors, model: span, aggregation: error_rate, above: 5, per_release: true}\n"
        "threads: {score: coherence}\n"
    )
    behaviour(tmp_path, "run", write_table(tmp_path / "spans.csv", TRACES))
    with dg.DagsterInstance.from_config(str(tmp_path / "home" / "dagster")) as instance:
        for asset, name, status in [("project", "traffic", "fail"), ("runtime", "errors", "no_data")]:
            key = dg.AssetCheckKey(dg.AssetKey(f"{asset}_control_results"), f"control_{name}")
            check = instance.get_latest_asset_check_evaluation_record(key).evaluation
            assert (check.passed, check.metadata["status"].value) == (False, status)
        definitions = build_definitions(tmp_path / "home", config)
        for name in ("project_control_results", "thread_audit"):
            alone = dg.materialize(definitions.assets, selection=name, partition_key=day_text(TODAY), instance=instance)
            assert len(alone.get_asset_check_evaluations()) == 2

    at = ("--at", iso(AT - 60 * HOUR))
    found = [(row["name"], row["status"], row["value"]) for row in behaviour_json(tmp_path, "controls", *at)]
    assert found == [("traffic", "pass", 2), ("errors", "pass", 0)]
    assert behaviour_json(tmp_path, "controls", "--history", "traffic")[-1]["window_end"] == at[1]
    assert "at least 2" in behaviour(tmp_path, "controls", *at).stdout
    assert "Definition 1" in behaviour(tmp_path, "controls", "--history", "traffic").stdout
