"""Findings, steps, controls and thread states, as they reach a webhook."""

import pytest

from behaviour_assets import Settings
from behaviour_assets.api.alerting import drift
from behaviour_assets.model.times import DAY, HOUR, MINUTE, iso
from tests.alerts.scenes import DEPLOY, NOW, readings, release, reopened
from tests.traces import T0, add, load, runs

ERRORS = {"name": "errors", "model": "trace", "aggregation": "error_rate", "above": 5}


def send(project, hook, now=NOW, **settings):
    done = reopened(project, now, channels={"hook": hook.channel}, **settings).send_alerts()
    assert not done.errors
    return done.readings


def test_a_finding_fires_only_where_the_rule_asks_and_its_message_names_the_segment(stored_finding, hook):
    def fires(**rule):
        return readings(stored_finding, **rule)[0]["firing"]

    assert not fires()
    assert not fires(steps=True)
    assert not fires(findings=True, direction="down")
    assert not fires(findings=True, behaviours=["tool_errors"])
    send(stored_finding, hook, alerts=[{"name": "drift", "findings": True}])
    [data] = [message["data"] for message in hook.taken]
    assert data["value"] < 1
    assert data["stories"][0]["segment"] == "agent:small"
    assert "\nsmall: " in data["text"]
    assert data["examples"]


def test_a_breach_that_is_only_mix_says_so(tmp_path, hook):
    def traffic(name, start, heavy):
        agents = ["heavy" if n % 10 < heavy else "light" for n in range(100)]
        return runs(
            name, 100, start, tools=lambda n: ["search"] * (6 if agents[n] == "heavy" else 1), agent=agents.__getitem__
        )

    send(load(tmp_path, traffic("1.0", T0, 2) + traffic("2.0", DEPLOY, 8)), hook, alerts=[{"name": "drift"}])
    [data] = [message["data"] for message in hook.taken]
    assert data["mix_only"]
    assert "The breach is only mix" in data["text"]


def test_a_breach_is_told_even_if_it_cannot_be_explained(breached, hook, monkeypatch):
    monkeypatch.setattr(drift, "explanation_of", lambda *arguments: 1 / 0)
    send(breached, hook, alerts=[{"name": "drift"}])
    assert "3.0 x band against 1.0.\nThe details could not be gathered" in hook.taken[0]["data"]["text"]


def test_a_step_inside_the_first_release_fires_and_resolves(tmp_path, hook):
    def traffic(start, count, step_at):
        return runs("1.0", count, start, 2 * MINUTE, lambda n: ["search"] * (1 + n % 2 + 3 * (n >= step_at)))

    project, rules = load(tmp_path, traffic(T0, 600, 450)), [{"name": "step", "steps": True, "window": "1d"}]
    assert readings(project, T0 + 21 * HOUR)[0]["state"] == "no_value"
    send(project, hook, T0 + 14 * HOUR, alerts=rules)
    assert not hook.events
    send(project, hook, T0 + 21 * HOUR, alerts=rules)
    assert "Step at 2026-09-01 15:00 UTC" in hook.taken[0]["data"]["text"]
    send(project, hook, T0 + 40 * HOUR, alerts=rules)
    assert hook.events == [("firing", "1.0"), ("resolved", "1.0")]


def test_a_failing_control_notifies_and_no_data_does_not_resolve_it(tmp_path, hook):
    project = load(tmp_path, release("1.0", T0, error=lambda n: "Boom" if n % 4 == 0 else None))
    controls = [ERRORS | {"channels": ["hook"]}, ERRORS | {"name": "silent"}]
    for now in (NOW, NOW + HOUR, NOW + 2 * DAY):
        [row] = send(project, hook, now, controls=controls)
    assert row["state"] == "no_value"
    [data] = [message["data"] for message in hook.taken]
    assert (data["metric"], data["value"], data["rows"]) == ("control", 25, 40)
    assert "must be at most 5%, and is 25%" in data["text"]
    assert project.control_history("errors")["value"].tolist() == [25]
    add(project, release("1.0", NOW + 2 * DAY))
    send(project, hook, NOW + 2 * DAY + HOUR, controls=controls)
    assert hook.events == [("firing", None), ("resolved", None)]


def test_a_control_per_release_follows_each_stream_that_its_cut_admits(tmp_path, hook):
    spans = release("1.0", T0, agent="a", error="Boom") + release("7", T0, agent="b", error="Boom")
    project, control = load(tmp_path, spans, streams=["agent"]), ERRORS | {"per_release": True, "channels": "hook"}
    assert len(reopened(project, channels={"hook": hook.url}, streams="agent", controls=[control]).alerts()) == 2
    settings = {"streams": ["agent"], "controls": [control | {"cut": "agent:a"}]}
    send(project, hook, **settings)
    add(project, release("2.0", DEPLOY, agent="a"))
    send(project, hook, NOW + MINUTE, **settings)
    assert hook.events == [("firing", "1.0"), ("resolved", "1.0")]


def test_rules_watch_thread_states_and_waiting_never_pages(tmp_path, hook):
    project = load(tmp_path, release("1.0", T0, count=4, thread=lambda n: f"thread {n}"))
    (tmp_path / "scores.csv").write_text(f"thread_id,name,value,time\nthread 0,coherence,0.9,{iso(T0 + 16 * MINUTE)}\n")
    project.run(tmp_path / "scores.csv")
    rules = [
        {"name": "count", "metric": "thread_state_count", "state": "scoring_overdue", "at_or_above": 3, "window": "2d"},
        {"name": "share", "metric": "thread_state_share", "state": "scoring_overdue", "above": 75},
        {"name": "waiting", "metric": "thread_state_count", "state": "active"},
    ]
    settings = {"alerts": rules, "threads": {"score": "coherence"}}
    assert [row["value"] for row in send(project, hook, T0 + 10 * MINUTE, **settings)] == [0, 0, 4]
    assert not hook.requests
    assert [row["value"] for row in send(project, hook, T0 + HOUR, **settings)] == [3, 75, 0]
    [data] = [message["data"] for message in hook.taken]
    assert data["summary"] == "3 of 4 threads in the state scoring_overdue"
    assert [row["value"] for row in send(project, hook, T0 + 30 * HOUR, **settings)] == [3, None, None]


@pytest.mark.parametrize("state", ["active", "coverage_excluded", "scoring_pending"])
def test_a_channel_for_a_state_that_never_pages_is_refused(hook, state):
    rule = {"name": "a", "metric": "thread_state_share", "state": state, "channels": ["hook"]}
    with pytest.raises(ValueError, match="never pages"):
        Settings(channels={"hook": hook.url}, alerts=[rule])


def test_a_control_with_an_unknown_channel_is_refused():
    with pytest.raises(ValueError, match=r"(?s)controls.0.channels.*no channel 'hook'"):
        Settings(controls=[ERRORS | {"channels": ["hook"]}])


def test_a_rule_whose_measure_is_in_error_stops_the_heartbeat(tmp_path, hook):
    project = load(tmp_path, release("1.0", T0, count=4, thread=lambda n: f"thread {n}"))
    (tmp_path / "scores.csv").write_text(f"thread_id,name,value,time\nthread 0,stars,4,{iso(T0 + HOUR)}\n")
    project.run(tmp_path / "scores.csv")
    overdue = {"name": "overdue", "state": "scoring_overdue", "above": 0, "channels": ["hook"]}
    for watched in (
        {"alerts": [overdue | {"metric": "thread_state_count"}]},
        {"controls": [overdue | {"model": "thread", "aggregation": "state_count"}]},
    ):
        done = reopened(project, channels={"hook": hook.channel}, heartbeat_url=hook.url, **watched).send_alerts()
        [error], [reading] = done.errors, done.readings
        assert error.startswith("the rule overdue could not be evaluated: the score 'stars' has a value of 4")
        assert reading["state"] == "no_value"
    assert not hook.requests
