"""Which messages a real webhook receives as time passes. Every round is made by a newly opened project."""

import pytest

from behaviour_assets.analysis.incidents import ALL_TRAFFIC, Reading, next_change
from behaviour_assets.model.times import DAY, HOUR, MINUTE
from tests.alerts.scenes import DEPLOY, NOW, release, reopened
from tests.traces import T0, add, load, runs


@pytest.fixture
def tick(breached, hook):
    def tick(now=NOW, **rule):
        """Gives the events that this round delivered."""
        before = len(hook.events)
        project = reopened(breached, now, channels={"hook": hook.channel}, alerts=[{"name": "drift", **rule}])
        assert not project.send_alerts().errors
        return hook.events[before:]

    return tick


def test_one_message_at_the_start_one_per_cooldown_and_one_at_the_end(breached, hook, tick):
    assert tick() == [("firing", "2.0")]
    assert tick(NOW + 6 * HOUR - 1) == []
    assert tick(NOW + 6 * HOUR) == [("reminder", "2.0")]
    assert tick(NOW + 11 * HOUR) == []
    assert breached.incidents()["release"].tolist() == ["2.0"]
    add(breached, release("2.0", NOW + 11 * HOUR))
    assert tick(NOW + 13 * HOUR) == [("resolved", "2.0")]
    assert tick(NOW + 30 * HOUR) == []
    assert len({message["data"]["incident"] for message in hook.taken}) == 1
    assert breached.incidents().empty


def test_no_value_neither_fires_nor_resolves(tick):
    assert tick(DEPLOY + 10 * MINUTE) == []
    assert tick(window="3h") == [("firing", "2.0")]
    assert tick(NOW + 90 * MINUTE, window="3h") == []
    assert tick(NOW + DAY, window="3h") == []
    assert tick(NOW + DAY, window="3d") == [("reminder", "2.0")]


def test_a_look_at_the_past_ends_no_incident(tick):
    assert tick() == [("firing", "2.0")]
    assert tick(T0 + HOUR) == []
    assert tick(NOW + MINUTE) == []


def test_a_new_release_is_a_new_incident(breached, hook, tick):
    tick()
    add(breached, release("3.0", NOW, calls=14))
    assert tick(NOW + HOUR) == [("firing", "3.0"), ("resolved", "2.0")]
    first, second, closing = (message["data"] for message in hook.taken)
    assert first["incident"] == closing["incident"] != second["incident"]
    assert closing["state"] == "out_of_service"


def test_a_canary_does_not_end_the_incident_of_a_release_that_still_serves(breached, tick):
    tick()
    add(breached, release("2.0", NOW, 8, 42, 10 * MINUTE) + release("3.0", NOW, 8, 42, 10 * MINUTE))
    assert tick(NOW + 7 * HOUR) == [("reminder", "2.0")]


def test_a_rollback_closes_the_incident_and_a_stop_of_all_traffic_does_not(breached, hook, tick):
    tick()
    assert tick(NOW + DAY) == [("reminder", "2.0")]
    add(breached, release("1.0", NOW + DAY))
    assert tick(NOW + DAY + HOUR) == [("resolved", "2.0")]
    assert hook.taken[-1]["data"]["title"] == "Closed: drift, release 2.0"
    assert tick(NOW + 2 * DAY) == []


def test_backfilling_old_days_pages_no_one(breached, tick):
    add(breached, release("0.1", T0 - 20 * DAY) + release("0.2", T0 - 19 * DAY, calls=9))
    breached.backfill()
    assert tick(NOW + 30 * DAY, releases="live") == []


def test_silence_fires_and_resolves(breached, tick):
    assert tick(no_traces_for="1h") == [("firing", None)]
    add(breached, release("2.0", NOW, count=1))
    assert tick(NOW + MINUTE, no_traces_for="1h") == [("resolved", None)]


def test_a_channel_added_later_hears_of_the_incident_and_a_removed_rule_closes_it(hook, tick):
    assert tick(channels=[]) == []
    assert tick(NOW + MINUTE) == [("firing", "2.0")]
    assert tick(NOW + 2 * MINUTE, name="other", above=5) == [("resolved", "2.0")]
    assert hook.taken[-1]["data"]["state"] == "withdrawn"


def test_a_value_that_hovers_at_the_threshold_does_not_flap():
    incident, events = None, []
    for minute, value in enumerate([1.02, 0.98] * 25 + [0.98] * 20 + [1.5, 0.5]):
        reading = Reading(ALL_TRAFFIC, "firing" if value > 1 else "quiet", "", value, 1)
        if change := next_change(incident, reading, minute * MINUTE, 6 * HOUR, ("hook",)):
            incident = None if change.closes else change.incident
            events.append((minute, change.event))
    assert events == [(0, "firing"), (60, "resolved"), (70, "firing"), (71, "resolved")]


def test_a_replay_shows_what_would_have_been_sent_and_sends_nothing(breached, hook):
    add(breached, release("1.0", NOW + 6 * HOUR))
    project = reopened(breached, NOW + 90 * DAY, channels={"hook": hook.channel}, alerts=[{"name": "drift"}])
    events = project.replay_alerts(every="30m")
    assert [(f"{row.time:%H:%M}", row.event, row.release) for row in events.itertuples()] == [
        ("02:41", "firing", "2.0"),
        ("09:00", "reminder", "2.0"),
        ("10:30", "out_of_service", "2.0"),
    ]
    assert not hook.requests
    assert not (project.home / "state").exists()


def calling(name, start, count, given, calls=5):
    return runs(name, count, start, MINUTE, [{"tool": "search", "input": given(n)} for n in range(calls)])


@pytest.mark.parametrize("blind_from", [NOW, DEPLOY + HOUR], ids=["later traces", "late traces"])
def test_an_incident_does_not_resolve_because_what_fired_lost_its_values(tmp_path, hook, blind_from):
    project = load(tmp_path, release("1.0", T0) + calling("2.0", DEPLOY, 40, lambda n: "same"), NOW)

    def tick(now):
        return reopened(project, now, channels={"hook": hook.channel}, alerts=[{"name": "drift"}]).send_alerts()

    tick(NOW)
    add(project, calling("2.0", blind_from, 50, lambda n: None))
    (reading,) = tick(NOW + 2 * HOUR).readings
    assert (reading["state"], reading["value"]) == ("no_value", None)
    assert "can no longer be measured" in reading["reason"]
    assert hook.events == [("firing", "2.0")]
    add(project, calling("2.0", NOW + 2 * HOUR, 60, str))
    tick(NOW + 4 * HOUR)
    assert hook.events == [("firing", "2.0"), ("resolved", "2.0")]


def test_an_incident_resolves_though_a_behaviour_that_did_not_fire_has_no_values(tmp_path, hook):
    project = load(tmp_path, release("1.0", T0) + calling("2.0", DEPLOY, 40, lambda n: None, calls=8), NOW)
    settings = {"channels": {"hook": hook.channel}, "alerts": [{"name": "drift"}]}
    reopened(project, NOW, **settings).send_alerts()
    add(project, calling("2.0", NOW, 50, lambda n: None))
    reopened(project, NOW + 2 * HOUR, **settings).send_alerts()
    assert hook.events == [("firing", "2.0"), ("resolved", "2.0")]


def test_a_release_whose_traces_have_not_settled_is_in_service(breached, hook):
    add(breached, release("3.0", NOW - MINUTE, count=1, error="TimeoutError"))
    control = {"name": "errors", "model": "trace", "aggregation": "error_rate", "above": 5, "per_release": True}
    reopened(breached, channels={"hook": hook.channel}, controls=[control | {"channels": ["hook"]}]).send_alerts()
    assert hook.events == [("firing", "3.0")]


def test_stragglers_after_a_rollback_page_no_one_but_a_return_does(breached, tick):
    assert tick() == [("firing", "2.0")]
    stragglers = release("2.0", NOW + 2 * HOUR, calls=8, count=3, every=2 * HOUR)
    add(breached, release("1.0", NOW, count=480) + stragglers + release("2.0", NOW + 7 * HOUR, calls=8, count=10))
    assert tick(NOW + 90 * MINUTE) == [("resolved", "2.0")]
    assert [event for hours in (2, 4, 6) for event in tick(NOW + hours * HOUR + 10 * MINUTE)] == []
    assert tick(NOW + 7 * HOUR + 10 * MINUTE) == [("firing", "2.0")]


@pytest.mark.parametrize(("traces", "events"), [(1, [("firing", "2.0")]), (30, [])])
def test_a_few_traces_of_a_new_name_do_not_end_the_watch_on_the_release_that_serves(breached, tick, traces, events):
    strays = release("laptop", NOW, count=1) + release("3.0", NOW + MINUTE, count=traces)
    add(breached, strays + release("2.0", NOW + HOUR, calls=8))
    assert tick(NOW + 3 * HOUR) == events
