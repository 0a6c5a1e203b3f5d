"""What rules read, with nothing sent."""

import pytest

from behaviour_assets import BehaviourError, Project
from behaviour_assets.model.times import DAY, HOUR, MINUTE, SECOND
from tests.alerts.scenes import DEPLOY, NOW, breach, readings, release, reopened
from tests.traces import T0, load


def brief(rows):
    return [(row["release"], row["value"], row["state"]) for row in rows]


@pytest.mark.parametrize(
    ("rule", "value", "firing"),
    [
        ({}, 3.0, True),
        ({"above": 3}, 3.0, False),
        ({"at_or_above": 3}, 3.0, True),
        ({"behaviours": ["steps"]}, 3 / 1.4, True),
        ({"behaviours": ["tool:search"]}, 3.0, True),
        ({"behaviours": ["uses_tool:search", "has_error"]}, 0.0, False),
        ({"behaviours": ["duration"]}, 3 / 1.2, True),
        ({"ignore": ["tool_calls", "tool:search", "longest_tool_run"]}, 3 / 1.4, True),  # the guard's 2.5 is left out
        ({"direction": "up"}, 3.0, True),
        ({"direction": "down"}, 0.0, False),
        ({"sensitivity": "high"}, 6.0, True),
        ({"sensitivity": "low", "minimum_traces": 40}, 1.5, True),
        ({"against": "1.0"}, 3.0, True),
    ],
)
def test_the_value_is_the_largest_ratio_that_the_rule_watches(stored_breach, rule, value, firing):
    [row] = readings(stored_breach, **rule)
    assert (row["release"], row["value"], row["firing"], row["reason"]) == ("2.0", pytest.approx(value), firing, None)
    assert row["summary"] == f"{value:.1f} x band against 1.0"


@pytest.mark.parametrize(
    ("rule", "at", "name", "reason"),
    [
        ({}, DEPLOY + MINUTE, "1.0", "no baseline"),  # 2.0 has no settled trace yet
        ({}, DEPLOY + 10 * MINUTE, "2.0", "too few traces for a band: 8 traces against 40"),
        ({"window": "90m"}, NOW, "2.0", "10 traces against 40"),
        ({"minimum_traces": 41}, NOW, "2.0", "with 41 settled traces"),
        ({"window": "1h"}, NOW, None, "no release has a settled trace in the last 1h"),
        ({}, NOW + 8 * DAY, None, "in the last 7d"),
        ({"cut": "agent:other"}, NOW, None, "that matches agent:other"),
        ({"against": "1"}, NOW, "2.0", "the reference '1' is not stored"),
        ({"against": "2.0"}, NOW, "2.0", "own reference"),
        ({"behaviours": ["tool:absent"]}, NOW, "2.0", "none of the watched behaviours is measured"),
    ],
)
def test_no_value_says_why(stored_breach, rule, at, name, reason):
    [row] = readings(stored_breach, at, **rule)
    assert (row["release"], row["value"], row["firing"]) == (name, None, False)
    assert reason in row["reason"]


def test_an_empty_home_has_no_values_and_stays_empty(tmp_path):
    project = reopened(Project(tmp_path / "home"), alerts=[{"name": "a"}, {"name": "b", "no_traces_for": "1h"}])
    assert project.alerts()["state"].tolist() == ["no_value"] * 2
    assert (len(project.deliveries()), len(project.incidents()), len(project.replay_alerts())) == (0, 0, 0)
    assert not project.home.exists()


def test_a_fix_pages_against_the_broken_release_unless_that_is_marked_bad(tmp_path):
    project, at = load(tmp_path, breach() + release("2.1", NOW)), NOW + HOUR
    assert brief(readings(project, at)) == [("2.1", 3 / 1.6, "firing")]
    assert brief(readings(project, at, direction="up")) == [("2.1", 0, "quiet")]
    assert brief(readings(project, at, cut="release:2.0")) == [("2.0", 3, "firing")]
    project.mark("2.0", "bad")
    assert readings(project, at)[0]["summary"] == "0.0 x band against 1.0"
    assert readings(project, at, against="2.0")[0]["firing"]
    project.mark("2.0", "good")
    assert readings(project, at)[0]["firing"]


def test_canaries_are_each_judged_against_the_stable_release(tmp_path):
    spans = release("0.9", T0 - DAY) + release("1.0", T0, count=240)
    spans += release("2.0", T0 + HOUR, 8, 45, 4 * MINUTE) + release("2.1", DEPLOY + SECOND, 8, 40, 3 * MINUTE)
    project = load(tmp_path, spans)
    assert readings(project)[0]["summary"] == "0.0 x band against 2.0"  # one bad canary hides behind the other
    assert brief(readings(project, releases="live", against="stable")) == [
        ("2.1", 3, "firing"),
        ("2.0", 3, "firing"),
        ("1.0", 0, "quiet"),
    ]


def test_creep_shows_against_a_week_ago(tmp_path):
    spans = [span for day in range(9) for span in release(f"d{day}", T0 + day * DAY, 10 + day, 30)]
    project, at = load(tmp_path, spans), T0 + 9 * DAY
    assert not readings(project, at)[0]["firing"]
    [row] = readings(project, at, against="7d")
    assert (row["summary"], row["value"]) == ("3.2 x band against d1", pytest.approx(7 / 2.2))
    assert project.verdict(against="7d").reference == "d1"


def test_a_small_canary_is_not_out_of_service_between_two_of_its_traces(tmp_path):
    stable = release("1.0", T0, 1, 560, 15 * MINUTE)
    project = load(tmp_path, stable + release("2.0", DEPLOY, 3, 40, 2 * HOUR))
    last = DEPLOY + 78 * HOUR
    assert readings(project, last + 5 * HOUR)[0]["state"] == "firing"
    [row] = readings(project, last + 30 * HOUR)
    assert (row["state"], row["firing"], row["value"]) == ("out_of_service", False, 10)
    assert [row["release"] for row in readings(project, last + 30 * HOUR, releases="live")] == ["1.0"]


def test_rules_apply_per_stream(tmp_path):
    spans = [*release("1.0", T0, agent="a"), *release("1.0", T0, agent="b"), *release("0.1", T0 - 30 * DAY, agent="c")]
    spans += release("2.0", DEPLOY, 8, agent="a") + release("2.0", DEPLOY, count=118, agent="b")
    project = load(tmp_path, spans, streams=["agent"])

    def states(**rule):
        return {row["stream"]: row["state"] for row in readings(project, **rule)}

    assert states() == {"a": "firing", "b": "quiet", "c": "no_value"}
    assert states(cut="agent:a") == {"a": "firing"}
    narrowed = reopened(project, streams=["agent"], alerts=[{"name": "a", "cut": "-agent:a"}]).alerts(cut="-agent:c")
    assert narrowed["stream"].tolist() == ["b"]
    assert states(against="0.1") == dict.fromkeys("abc", "no_value")
    assert states(no_traces_for="1h") == {"a": "firing", "b": "quiet"}


def test_silence_counts_every_trace_that_began_before_now(tmp_path):
    project = load(tmp_path, release("1.0", T0, count=1) + release(None, T0 + HOUR, count=2, agent="other"))

    def silence(at, **rule):
        [row] = readings(project, at, no_traces_for="30m", **rule)
        return row["value"], row["firing"]

    assert silence(T0 + 30 * MINUTE - SECOND) == (1799, False)
    assert silence(T0 + 30 * MINUTE) == (1800, True)
    assert silence(T0 + HOUR + SECOND) == (1, False)  # unsettled, and with no release
    assert silence(T0 + HOUR + SECOND, cut="agent:bot") == (3601, True)
    assert silence(T0 + HOUR, cut="agent:never") == (3600, True)
    assert silence(T0 + HOUR + MINUTE + 100 * DAY) == (100 * 86400, True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("alerts: [{name: a, above: 0.4}]", r"alerts\[0\].above: .* 0.5"),
        ("alerts: [{name: a, at_or_above: 10.1}]", r"at_or_above: .* 10"),
        ("alerts: [{name: a, above: 1, at_or_above: 1}]", "not both"),
        ("alerts: [{name: a, minimum_traces: 9}]", "minimum_traces"),
        ("alerts: [{name: a, minimum_traces: 100001}]", "minimum_traces"),
        (f"alerts: [{{name: a, against: {'x' * 201}}}]", "against"),
        (f"alerts: [{{name: a, behaviours: {[f'tool:{n}' for n in range(21)]}}}]", "at most 20"),
        ("alerts: [{name: a, behaviours: [tool_call]}]", "nearest is 'tool_calls'"),
        ("alerts: [{name: a, ignore: loop}]", "has no band"),
        ("alerts: [{name: a, metric: drift}]", "one of behaviour_drift"),
        ("alerts: [{name: a, cooldwn: 1h}]", "cooldwn: unknown key"),
        ("alerts: [{name: a}, {name: a}]", "two rules are named 'a'"),
        ("alerts:\n- name: a\n  channels: [hok]", r"line 3: alerts\[0\].channels: there is no channel 'hok'"),
        ("channels: {a: {url: 'hidden'}}", "channels.a: the url must be"),
        ("channels: {a: {url: 'json://127.0.0.1:1/hidden', secret: hidden}}", "only a webhook"),
        ("channels: {a: {url: 'http://127.0.0.1:1/hidden', secret: ' '}}", "secret: is empty"),
        ("channels: {a: {url: 'http://127.0.0.1:1/hidden', timeout: 1m}}", "at most 15s"),
        ("heartbeat_url: hidden", "must be an http"),
    ],
)
def test_bad_settings_are_refused_with_their_place_and_without_secrets(tmp_path, text, complaint):
    (tmp_path / "b.yaml").write_text(text)
    with pytest.raises(BehaviourError, match=complaint) as refusal:
        Project(tmp_path, tmp_path / "b.yaml")
    assert "hidden" not in str(refusal.value)


def test_the_defaults_can_be_spelled_out(stored_breach):
    spelled = readings(stored_breach, behaviours="all", sensitivity="project", against="previous")
    assert spelled == readings(stored_breach)
    assert spelled[0]["value"] == 3
