import json
import os
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from behaviour_assets import BehaviourError, Project, Settings
from behaviour_assets.api import gate
from behaviour_assets.cli.gate import gate_junit, gate_markdown
from behaviour_assets.cli.main import main
from behaviour_assets.model.cells import may_be_another_release
from behaviour_assets.model.times import DAY, HOUR, MINUTE, SECOND, iso
from tests.alerts.scenes import DEPLOY, NOW, release, reopened, write_settings
from tests.commands import COMMAND, behaviour, wait_until
from tests.traces import T0, Clock, load, write_otlp

CONTROLS = [
    {"name": "passing", "model": "trace", "aggregation": "error_rate", "above": 5},
    {"name": "failing", "model": "trace", "aggregation": "trace_count", "above": 5},
    {"name": "no data", "model": "trace", "aggregation": "pass_rate", "below": 90},
    {"name": "own", "model": "trace", "aggregation": "avg_latency", "above": 7, "per_release": True},
]


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    return load(tmp_path_factory.mktemp("steady"), release("1.0", T0) + release("2.0", DEPLOY), NOW)


@pytest.fixture
def sleeps(monkeypatch):
    """Makes waiting move a project's clock, by a minute for each look."""

    def on(project):
        monkeypatch.setattr(
            gate.time, "sleep", lambda seconds: setattr(project.clock, "now", project.clock.now + MINUTE)
        )
        return project

    return on


@pytest.mark.parametrize(
    ("name", "controls", "status"),
    [
        ("2.0", [], 0),
        ("2.0", ["passing", "own"], 0),
        ("2.0", ["failing"], 1),
        ("2.0", ["no data"], 3),
        ("2.0", None, 1),
        ("1.0", [], 3),
        ("1.0", ["failing"], 1),
        ("3.0", ["passing", "own"], 3),
        ("3.0", ["failing"], 1),
    ],
)
def test_a_failure_outranks_cannot_judge_which_outranks_a_pass(steady, name, controls, status):
    assert reopened(steady, controls=CONTROLS).gate(name, controls=controls).exit_status == status


def test_a_breach_fails_and_a_control_per_release_is_of_the_gated_release(breached):
    project = reopened(breached, controls=CONTROLS)

    def statuses(name):
        return {check.name: check.status for check in project.gate(name, controls=["own", "no data"]).checks}

    assert statuses("2.0") == {
        "bands": "fail",
        "findings": "fail",
        "control:no data": "cannot_judge",
        "control:own": "fail",
    }
    assert statuses("1.0")["control:own"] == "pass"
    assert project.control_history("own")["release"].tolist() == ["1.0", "2.0"]
    with pytest.raises(BehaviourError, match="no control 'owm'"):
        project.gate(controls=["owm"])


def test_a_finding_fails_inside_the_bands(stored_finding):
    result = stored_finding.gate()
    assert [(check.name, check.status) for check in result.checks] == [("bands", "pass"), ("findings", "fail")]
    assert result.exit_status == 1


def test_just_after_a_deploy_the_release_before_is_never_passed(steady):
    result = steady.gate(at=DEPLOY + 30 * SECOND)
    assert (result.verdict.release, result.exit_status) == ("2.0", 3)
    assert result.checks[0].details[-1].startswith("1 more trace will have settled by")
    assert steady.gate(at=DEPLOY).verdict.release == "1.0"
    assert steady.gate(against="2.0").exit_status == 3


def test_waiting_takes_in_new_files_until_enough_traces_have_settled(tmp_path, sleeps):
    write_otlp(tmp_path / "in" / "old.jsonl", release("1.0", T0))
    project = sleeps(Project(tmp_path / "home", Settings(sources=str(tmp_path / "in")), clock=Clock(NOW)))
    looks = []

    def on_wait(result):
        looks.append(result.verdict and result.verdict.traces)
        if len(looks) == 2:
            write_otlp(tmp_path / "in" / "new.jsonl", release("2.0", NOW + MINUTE, every=3 * SECOND))
            (tmp_path / "in" / "bad.jsonl").write_text('{"resourceSpans": [}\n')

    result = project.gate("2.0", wait="20m", on_wait=on_wait)
    assert (looks, result.exit_status) == ([None, None, 0, 0, 19], 0)
    assert "bad.jsonl" in result.warnings[0]


def test_waiting_ends_at_its_limit_or_when_it_cannot_help(steady, sleeps):
    project = sleeps(reopened(steady))
    assert (project.gate("1.0", wait="20m").exit_status, project.clock.now) == (3, NOW)
    assert (project.gate("3.0", wait="3m").exit_status, project.clock.now) == (3, NOW + 3 * MINUTE)


@pytest.mark.parametrize(("per_release", "status"), [(True, 0), (False, 1)])
def test_a_control_of_the_release_is_not_failed_on_its_first_traces_while_waiting(steady, sleeps, per_release, status):
    least = 20 if per_release else 60
    traffic = {"name": "n", "model": "trace", "aggregation": "trace_count", "below": least, "per_release": per_release}
    project = sleeps(reopened(steady, controls=[traffic]))
    assert project.gate("2.0", at=DEPLOY + MINUTE).exit_status == 1
    assert project.gate("2.0", at=DEPLOY + MINUTE, wait="2m").exit_status == 1
    assert project.gate("2.0", at=DEPLOY + MINUTE, wait="1h").exit_status == status


def test_names_stay_text_in_markdown_and_junit(tmp_path):
    name = "<b>@team</b> [a](b) *c*\x1b\n# d ]]>"
    project = load(tmp_path, release("1.0", T0) + release(name, DEPLOY, 8, tool=name), NOW, controls=CONTROLS[2:3])
    result = project.gate()
    html = MarkdownIt().render(gate_markdown(result))
    assert "&lt;b&gt;" in html
    assert not [markup for markup in ("<b>", "@team", "<a ", "<em>", "<h1>", "\x1b") if markup in html]
    suite = ElementTree.fromstring(gate_junit(result).encode()).find("testsuite")
    assert [suite.get(total) for total in ("tests", "failures", "errors")] == ["3", "2", "1"]
    assert "<b>@team</b>" in suite.find("testcase/failure").get("message")


@pytest.mark.parametrize(("failure", "status"), [(ZeroDivisionError, 2), (SystemExit, 2), (KeyboardInterrupt, 130)])
def test_an_unexpected_failure_is_never_a_verdict(steady, monkeypatch, failure, status):
    def fail(*arguments):
        raise failure

    monkeypatch.setattr(gate, "explanation_of", fail)
    monkeypatch.setattr(sys, "argv", ["behaviour", "--home", str(steady.home), "gate"])
    with pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code == status


@pytest.mark.slow
def test_the_command_exits_as_ci_expects(breached, tmp_path):
    write_settings(tmp_path, controls=CONTROLS)
    at = ["--at", iso(NOW)]
    done = behaviour(tmp_path, "gate", *at, "--json", "--markdown", "out/a.md", "--junit", "out/a.xml", status=1)
    assert json.loads(done.stdout)["verdict"]["status"] == "outside"
    assert (tmp_path / "out/a.md").read_text().startswith("### The gate fails release 2.0.")
    assert len(ElementTree.parse(tmp_path / "out/a.xml").findall(".//testcase")) == 6
    assert "cannot judge" in behaviour(tmp_path, "gate", "1", *at, "--controls", "passing, own", status=3).stdout
    behaviour(tmp_path, "gate", "--controls", "none", "--at", iso(T0 - DAY), status=3)
    behaviour(tmp_path, "gate", "--wait", "soon", status=2)
    behaviour(tmp_path, "gate", "--junit", "out", status=2)
    reading, writing = os.pipe()
    os.close(reading)
    unjudged = [*COMMAND, "--home", "home", "gate", "--controls", "none", "--at", iso(T0 - DAY)]
    assert subprocess.run(unjudged, cwd=tmp_path, stdout=writing).returncode == 3  # not the 1 of a broken pipe
    os.close(writing)


@pytest.mark.slow
def test_the_command_waits_for_a_file_in_real_time(tmp_path):
    now, log = time.time_ns(), tmp_path / "log"
    write_otlp(tmp_path / "in" / "old.jsonl", release("1.0", now - 4 * HOUR))
    write_settings(tmp_path, sources="in")
    with log.open("w") as errors:
        waiting = subprocess.Popen([*COMMAND, "gate", "2.0", "--wait", "3m"], cwd=tmp_path, stderr=errors)
    wait_until(lambda: "Waiting: no release '2.0'" in log.read_text())
    write_otlp(tmp_path / "new.jsonl", release("2.0", now - 2 * HOUR)).rename(tmp_path / "in" / "new.jsonl")
    assert waiting.wait(240) == 0


def test_the_time_of_settling_is_that_of_the_traces_which_the_gate_sees(steady):
    bands = steady.gate(at=DEPLOY + 5 * SECOND).checks[0]
    assert bands.details[-1] == f"1 more trace will have settled by {iso(DEPLOY + 6 * SECOND + 2 * MINUTE)}."


@pytest.mark.parametrize(
    ("text", "stored", "is_refused"),
    [
        ("1.1", ["1.10", "1.0"], True),
        ("2.1", ["2.10.0", "2.9.0"], True),
        ("build-12", ["build-123"], True),
        ("2026090", ["20260901"], True),
        ("1.2.0", ["1.2.0-rc1"], True),
        ("1.2.0", ["1.2.0b1"], True),
        ("gpt-4.1", ["gpt-4.1-sft"], True),
        ("1.2", ["1.2.1", "1.1"], True),
        ("v2", ["v2-beta", "v1"], True),
        ("1.1", ["1.1", "1.10"], False),
        ("2.11", ["2.11.0", "2.10.0"], False),
        ("2", ["2.0", "1.0"], False),
        ("9f3c21", ["9f3c2177ab", "07be1d44c0"], False),
        ("1234", ["1234567890abc"], False),
        ("1.2.0", ["1.2.0-ab3c2177", "1.1.0-07be1d44"], False),
        ("gpt-4.1-s", ["gpt-4.1-sft", "gpt-4.1"], False),
        ("cand", ["candidate", "baseline"], False),
    ],
)
def test_a_prefix_that_reads_as_a_whole_name_is_told_from_an_abbreviation(text, stored, is_refused):
    assert may_be_another_release(text, stored[0], stored) == is_refused


def test_a_release_that_has_sent_nothing_is_not_taken_for_one_with_a_longer_name(tmp_path):
    project = load(tmp_path, release("1.20", T0) + release("1.10", DEPLOY), NOW)
    assert project.gate("1.10").exit_status == 0
    for result in (project.gate("1.1"), project.gate("1.10", against="1.2")):
        assert (result.exit_status, result.verdict) == (3, None)
        assert "give its whole name" in result.checks[0].text


def test_bad_terms_are_refused_before_the_release_is_waited_for(steady):
    with pytest.raises(BehaviourError, match="sensitivity"):
        steady.gate("3.0", sensitivity="hgih")


def test_an_abbreviation_is_judged_and_named(steady):
    assert not steady.gate("2.0").warnings
    assert steady.gate("2").exit_status == 0
    assert "No release is named '2'" in steady.gate("2").warnings[0]


@pytest.fixture(scope="module")
def three_streams(tmp_path_factory):
    """`changed` breaks its bands, `steady` is deployed last, and `retired` stopped long ago with no baseline."""
    spans = release("1.0", T0, agent="changed") + release("2.0", DEPLOY, 8, agent="changed")
    spans += release("1.1", T0, agent="steady") + release("2.1", DEPLOY + MINUTE, agent="steady")
    spans += release("0.1", T0 - 8 * DAY, agent="retired")
    return load(tmp_path_factory.mktemp("streams"), spans, NOW, streams=["agent"])


def test_with_no_release_named_every_stream_in_service_is_judged(three_streams):
    result = three_streams.gate()
    assert (result.exit_status, result.headline) == (1, "The gate fails release 2.0 [changed].")
    document = result.to_dict()
    assert (document["release"], document["verdict"]["status"]) == ("2.0", "outside")
    assert [(each["stream"], each["status"]) for each in document["releases"]] == [
        ("steady", "pass"),
        ("changed", "fail"),
    ]
    cases = ElementTree.fromstring(gate_junit(result).encode()).iter("testcase")
    assert len({case.get("name") for case in cases}) == 4


@pytest.mark.parametrize(
    ("terms", "status"),
    [
        ({"stream": "steady"}, 0),
        ({"release": "2.1"}, 0),
        ({"cut": "-agent:changed"}, 0),
        ({"cut": "release:2.1"}, 0),
        ({"cut": "release:2.0,2.1"}, 1),
        ({"stream": "retired"}, 3),
        ({"against": "1.1"}, 3),
        ({"at": DEPLOY}, 3),
    ],
)
def test_the_terms_choose_the_streams(three_streams, terms, status):
    assert three_streams.gate(**terms).exit_status == status


@pytest.mark.parametrize(("cut", "status", "stream"), [("", "fail", "changed"), ("agent:steady", "pass", "steady")])
def test_a_control_per_release_gives_its_worst_stream(three_streams, cut, status, stream):
    project = reopened(three_streams, streams=["agent"], controls=[CONTROLS[3] | {"cut": cut}])
    assert project.controls()[["status", "stream"]].to_numpy().tolist() == [[status, stream]]
    assert project.gate().checks[-1].status == status


@pytest.mark.parametrize(("start", "environment"), [(T0 + DAY, "prod"), (T0 + 9 * DAY + HOUR, "dev")])
def test_a_stream_that_is_retired_or_outside_the_cut_is_not_judged_for_being_deployed_last(
    tmp_path, start, environment
):
    spans = release("1.0", T0, agent="shop", environment="prod") + release(
        "7", start, agent="trial", environment=environment
    )
    for day in (0, 9):
        spans += release("2.0", DEPLOY + day * DAY, agent="shop", environment="prod")
    control = CONTROLS[3] | {"cut": "environment:prod"}
    project = load(tmp_path, spans, NOW + 9 * DAY, streams=["agent"], controls=[control])
    result = project.gate(cut="environment:prod")
    assert (result.exit_status, result.headline) == (0, "The gate passes release 2.0 [shop].")
    assert project.gate(cut="environment:nowhere").exit_status == 3


def test_a_control_per_release_leaves_out_a_retired_stream_that_was_deployed_last(tmp_path):
    spans = release("1.0", T0, agent="shop") + release("7", T0 + DAY, agent="trial")
    spans += release("1.0", T0 + 9 * DAY, agent="shop")
    project = load(tmp_path, spans, NOW + 9 * DAY, streams=["agent"], controls=[CONTROLS[3]])
    assert project.controls()[["status", "stream"]].to_numpy().tolist() == [["pass", "shop"]]
    assert project.controls(NOW + 30 * DAY)[["status", "stream"]].to_numpy().tolist() == [["no_data", "trial"]]
