"""From trace files to findings, notes, the stored asset and the commands."""

import numpy as np
import pytest

from behaviour_assets import Project, Settings
from behaviour_assets.analysis.findings.explanation import explain
from behaviour_assets.analysis.samples import Sample
from behaviour_assets.model.errors import BehaviourError
from behaviour_assets.model.findings import FINDINGS
from behaviour_assets.model.times import DAY, MINUTE
from benchmarks.findings_simulator import comparison_of
from tests.commands import behaviour, behaviour_json
from tests.traces import T0, add, load, runs


def stored(project):
    return project.store.snapshot().frame(FINDINGS).sort_values(["day_start", "place"])


@pytest.fixture(scope="module")
def tau2(tmp_path_factory, shared_data):
    project = Project(tmp_path_factory.mktemp("tau2") / "home", Settings())
    project.run(shared_data / "tau2" / "traces")
    return project


def test_the_telecom_change_is_named_first(tau2):
    verdict, found = tau2.explained_verdict()
    assert verdict.status == "inside"
    assert found.stories[0].text.startswith("telecom: get_details_by_id calls 2.4 to 12.1 a run; 9 of 40 runs loop")
    calls = next(each for each in found.findings if each.counter == "tool_calls")
    assert (calls.segment, calls.reference_mean, calls.mean) == ("agent:telecom", 207 / 40, 656 / 40)
    runs_ = tau2.counters("gpt-4.1-sft", cut=calls.segment)
    assert list(calls.examples) == runs_.nlargest(3, "tool_calls")["trace_id"].tolist()


@pytest.mark.parametrize("release", ["gpt-4.1", "gpt-4.1-sft"])
def test_halves_of_a_real_release_do_not_differ(tau2, release):
    rows, rng, alarms = tau2.verdict(release).comparison.sample.rows, np.random.default_rng(1), 0
    for _ in range(100):
        half = rng.permutation(len(rows)) % 2 == 0
        found = explain(comparison_of(Sample(rows.filter(half)), Sample(rows.filter(~half))), Settings().findings, ())
        assert found.compared
        alarms += bool(found.findings or found.notes)
    assert alarms <= 2


def test_the_commands(tau2):
    folder = tau2.home.parent
    assert behaviour_json(folder, "explain") == tau2.explain().to_dict() | {"warnings": []}
    assert "telecom: get_details_by_id calls 2.4 to 12.1" in behaviour(folder, "verdict").stdout
    assert "agent:telecom" not in behaviour(folder, "explain", "--cut", "agent:retail").stdout
    calibration = behaviour_json(folder, "calibrate", "--splits", "5", "--cut", "agent:retail,airline")
    assert (calibration["release"], calibration["traces"], calibration["splits"]) == ("gpt-4.1", 60, 5)


def test_tools_and_instrumentation_are_noted_and_raise_no_false_finding(tmp_path):
    def calls(n):
        return [{"tool": "search", "input": "same"}] * (n % 4)

    def blind(n):
        return [{"tool": "search", "input": None}] * (n % 4)

    old = runs("1.0", 60, tools=lambda n: calls(n) + ["fax"] * (n % 4 == 1), exit_status="completed")
    new = runs("2.0", 60, T0 + DAY, tools=lambda n: blind(n) + [{"tool": "mail", "input": None}] * (n % 4 == 1))
    found = load(tmp_path, old + new).explain()
    notes = {(note["kind"], note.get("tool") or note.get("field")) for note in found.to_dict()["notes"]}
    assert notes == {
        ("new_tool", "mail"),
        ("vanished_tool", "fax"),
        ("instrumentation", "content"),
        ("instrumentation", "exit_status"),
    }
    assert {finding.key for finding in found.findings} <= {"mail", "fax"}


def test_too_few_traces_are_unknown_and_not_unchanged(tmp_path):
    project = load(tmp_path, runs("1.0", 40) + runs("2.0", 10, T0 + DAY, tools=["a"] * 9))
    assert [project.explain(name).status for name in ("1.0", "2.0")] == ["no_baseline", "below_minimum"]
    assert stored(project)["status"].tolist() == ["no_baseline", "below_minimum"]
    with pytest.raises(BehaviourError, match=r"release 1\.0 has 40 settled traces"):
        project.calibrate()


def test_the_asset_holds_each_day_as_it_was_and_follows_late_traces_and_settings(tmp_path):
    def day(release, number, extra=0):
        return runs(release, 96, T0 + number * DAY + extra, 15 * MINUTE, lambda n: ["a"] * (2 + n % 3 + extra))

    project = load(tmp_path, day("1.0", 0) + day("2.0", 1) + day("2.0", 2, extra=4))
    rows = stored(project)
    assert rows.groupby("day_start")["status"].first().tolist() == ["no_baseline", "unchanged", "changed"]
    found = project.explain()
    assert rows.loc[rows["kind"] == "finding", "p_value"].tolist() == [each.p_value for each in found.findings]
    assert rows.loc[rows["kind"] == "step", "time"].tolist() == [T0 + 2 * DAY + 4]

    add(project, day("1.0", 0, extra=4))
    assert stored(project).groupby("day_start")["status"].first().tolist() == ["no_baseline", "changed", "unchanged"]
    strict = Project(project.home, Settings(findings={"least_effect": 500}), clock=project.clock)
    strict.run(tmp_path / "traces")
    assert stored(strict)["status"].tolist() == ["no_baseline", "unchanged", "unchanged"]


def test_a_fault_that_one_agent_alone_can_have_is_told_of_that_agent(tmp_path):
    def release(name, start, error):
        failing = runs(
            name, 90, start, agent="shop", tools=lambda n: [{"tool": "pay", "error": error if n % 2 else None}]
        )
        return failing + runs(name, 30, start, agent="chat", thread=lambda n: f"{name}-{n // 3}")

    found = load(tmp_path, release("1.0", T0, None) + release("2.0", T0 + DAY, "TimeoutError")).explain()
    assert [story.segment for story in found.stories] == ["agent:shop"]
    assert "45 of 90 runs have a tool error: a timeout (0% to 50%)" in found.stories[0].text
