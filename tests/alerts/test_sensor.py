import threading
import time

import dagster as dg
import pytest
from standardwebhooks import Webhook

from behaviour_assets import BehaviourError, Settings, build_definitions
from behaviour_assets.api.alerting import controls
from behaviour_assets.api.alerting.rounds import alert_state
from behaviour_assets.model.times import HOUR
from behaviour_assets.orchestration.alerts import alert_sensors
from behaviour_assets.orchestration.instance import instance_home
from behaviour_assets.orchestration.partitions import Grid
from tests.alerts.receivers import SECRET, TOKEN
from tests.alerts.scenes import release, reopened, write_settings
from tests.commands import wait_until
from tests.controls.plain import project_with, with_settings
from tests.servers import dagster_daemon
from tests.threads.test_audit import score, turn
from tests.traces import load, write_otlp


def tick(project):
    [sensor] = alert_sensors(Grid(project))
    return sensor.evaluate_tick(dg.build_sensor_context()).skip_message


def test_the_sensor_runs_by_default_under_the_prefix(tmp_path):
    sensor = build_definitions(tmp_path, Settings(), key_prefix="team").resolve_sensor_def("team_alerts")
    assert sensor.default_status == dg.DefaultSensorStatus.RUNNING


def test_every_tick_says_what_it_did(breached, hook):
    assert tick(breached) == "The settings have no alert rule."
    assert not (breached.home / "state").exists()
    settings = {"channels": {"hook": hook.channel}, "alerts": [{"name": "drift"}]}
    project, hook.script = reopened(breached, **settings), [500]
    with alert_state(project).sending(lambda: None):
        assert tick(project) == "Another process is sending alerts."
    assert "1 waiting in the outbox. Channel hook did not take a message: HTTP 500" in tick(project)
    assert "1 firing, 0 with no value. Sent 1 message" in tick(project)
    with pytest.raises(BehaviourError, match="the rule drift could not be evaluated"):
        tick(reopened(breached, polling_tools=["search"], **settings))


ANSWERS = threading.Event()


def slow_destination(_key):
    ANSWERS.wait(20)
    return True


def test_a_slow_receipt_function_does_not_hold_up_the_tick(tmp_path, hook, monkeypatch):
    monkeypatch.setattr(controls, "_RECEIPT_SECONDS", 0.5)
    project = with_settings(
        project_with(tmp_path, [turn("t")], [score("t", name=f"score {number}") for number in range(40)]),
        threads={"receipt_function": f"{__name__}:slow_destination", "receipt_timeout": "2m"},
        channels={"hook": hook.channel},
        alerts=[{"name": "unverified", "metric": "thread_state_count", "state": "outcome_unverified"}],
    )
    (timer := threading.Timer(10, ANSWERS.set)).start()
    assert "1 firing, 0 with no value. Sent 1 message" in tick(project)
    timer.cancel()
    ANSWERS.set()


@pytest.mark.slow
def test_with_the_real_daemon_a_dropped_file_leads_to_the_webhook_call(tmp_path, hook, other_hook):
    now = time.time_ns()
    project = load(tmp_path, release("1.0", now - 4 * HOUR), now)
    channels = {"hook": hook.channel}
    write_settings(tmp_path, sources="traces", channels=channels, alerts=[{"name": "a"}], heartbeat_url=other_hook.url)
    with dagster_daemon(tmp_path, instance_home(project)):
        wait_until(lambda: other_hook.requests, 240, "the heartbeat")
        assert not hook.requests
        write_otlp(tmp_path / "traces" / "new.jsonl", release("2.0", now - 2 * HOUR, calls=8))
        [request] = wait_until(lambda: hook.requests, 300, "the webhook call")
    assert Webhook(SECRET).verify(request.body, request.headers)["data"]["release"] == "2.0"
    kept = b"".join(path.read_bytes() for path in [tmp_path / "daemon.log", *project.home.rglob("*")] if path.is_file())
    assert TOKEN.encode() not in kept
    assert SECRET.encode() not in kept
