"""The outbox and the channels, against real servers."""

import logging
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy
from standardwebhooks import Webhook, WebhookVerificationError

from behaviour_assets import BehaviourError
from behaviour_assets.api.alerting.rounds import alert_state, run_round
from behaviour_assets.model.times import HOUR, MINUTE, iso
from tests.alerts.receivers import SECRET, TOKEN
from tests.alerts.scenes import DEPLOY, NOW, reopened, write_settings
from tests.commands import COMMAND, behaviour, behaviour_json, free_port, wait_until
from tests.servers import postgresql
from tests.traces import trace_id

DRIFT = [{"name": "drift", "metric": "behaviour_drift"}]


@pytest.fixture(scope="module")
def server():
    with postgresql() as url:
        yield url


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database(request):
    """The tests share one server, as projects may."""
    return {"database": request.getfixturevalue("server")} if request.param == "postgresql" else {}


def send(project, channels, now=NOW, **settings):
    return reopened(project, now, channels=channels, **{"alerts": DRIFT, **settings}).send_alerts()


def test_twelve_evaluations_with_restarts_give_one_signed_message_and_one_mail(breached, hook, mailbox, database):
    for number in range(12):
        channels = {"hook": hook.channel, "mail": mailbox.url}
        send(breached, channels, NOW + number * 5 * MINUTE, trace_url=f"{hook.url}/{{trace_id}}", **database)
    [request], [mail] = hook.requests, mailbox.mails
    data = Webhook(SECRET).verify(request.body, request.headers)["data"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(request.body.replace(b"2.0", b"2.1"), request.headers)
    newest = trace_id(("2.0", DEPLOY, 39, None))
    assert [data[name] for name in ("release", "reference", "value", "traces")] == ["2.0", "1.0", 3, 40]
    assert (
        data["behaviours"][0].items() >= {"counter": "tool_calls", "mean": 8, "reference_mean": 5, "ratio": 3}.items()
    )
    assert data["examples"][0] == newest
    assert mail["subject"] == "Firing: drift, release 2.0"
    text = mail.get_body(["plain"]).get_content()
    for expected in ("against 1.0", "Tool calls per run: 5.00 to 8.00 (3.0 x band)", "40 traces against 40"):
        assert expected in text
    assert f"{hook.url}/{newest}" in text
    assert (breached.home / "state").exists() != bool(database)


def test_failures_back_off_and_lose_nothing(breached, hook, database):
    hook.script = [500, 302, 429, 500, 503]
    for minute in range(12):
        send(breached, {"hook": hook.channel}, NOW + minute * MINUTE, **database)
    log = reopened(breached, **database).deliveries()[::-1]
    assert log["time"].dt.minute.tolist() == [0, 1, 2, 3, 5, 9]
    assert log["error"].fillna("").tolist() == ["HTTP 500", "HTTP 302", "HTTP 429", "HTTP 500", "HTTP 503", ""]
    assert log["status"].tolist() == ["failed"] * 5 + ["delivered"]
    assert {(request.headers["webhook-id"], request.body) for request in hook.requests} == {
        (log["id"][0], hook.requests[0].body)
    }


def test_a_channel_that_comes_back_gets_the_start_then_the_end_and_no_pile_of_reminders(breached, hook, database):
    hook.usual = 500
    for hours in (0, 7, 14):
        send(breached, {"hook": hook.channel}, NOW + hours * HOUR, **database)
    calm = {"alerts": [{"name": "drift", "above": 9}], **database}
    assert send(breached, {"hook": hook.channel}, NOW + 15 * HOUR, **calm).waiting == 2
    hook.usual = 200
    assert send(breached, {"hook": hook.channel}, NOW + 16 * HOUR, **calm).waiting == 0
    assert hook.events == [("firing", "2.0"), ("resolved", "2.0")]


@pytest.mark.parametrize("fault", ["hang", "drip"])
def test_a_hanging_channel_loses_nothing_and_holds_up_no_other(breached, hook, other_hook, fault):
    hook.script = [fault]
    channels = {"slow": hook.channel | {"timeout": "1s"}, "well": other_hook.channel}
    assert [attempt.error for attempt in send(breached, channels).attempts] == ["timed out", None]
    send(breached, channels)
    assert hook.events == other_hook.events == [("firing", "2.0")]


def test_channels_are_served_side_by_side(breached, hook, other_hook):
    """Each server answers only once the other has been reached."""
    reached = []
    hook.script = [lambda: reached.append(wait_until(lambda: other_hook.requests, 5))]
    other_hook.script = [lambda: reached.append(wait_until(lambda: hook.requests, 5))]
    send(breached, {"a": hook.channel, "b": other_hook.channel})
    assert len(reached) == 2


def test_a_refused_mail_is_sent_again(breached, mailbox):
    mailbox.refusals = 1
    assert [send(breached, {"mail": mailbox.url}).waiting for _ in range(3)] == [1, 0, 0]
    assert len(mailbox.mails) == 1


@pytest.mark.slow
def test_a_kill_between_sending_and_recording_repeats_the_same_id(breached, tmp_path, hook, database):
    write_settings(tmp_path, channels={"hook": hook.channel}, alerts=DRIFT, **database)
    arguments = ["--home", "home", "alerts", "--send", "--at", iso(NOW)]
    hook.script = [lambda: sender.kill()]
    sender = subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path)
    assert sender.wait(120) == -9
    assert [row["status"] for row in behaviour_json(tmp_path, "alerts", "--log")] == ["queued"]
    for _ in range(2):
        behaviour(tmp_path, *arguments)
    lost, repeated = hook.requests
    assert (lost.headers["webhook-id"], lost.body) == (repeated.headers["webhook-id"], repeated.body)


@pytest.mark.slow
def test_processes_that_send_at_once_do_not_double_a_message(breached, tmp_path, hook, database):
    write_settings(tmp_path, channels={"hook": hook.channel}, alerts=DRIFT, **database)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: behaviour(tmp_path, "alerts", "--send", "--at", iso(NOW)), range(4)))
    assert len(hook.requests) == 1


def test_a_second_sender_waits_for_the_first(breached, hook, database):
    project = reopened(breached, channels={"hook": hook.channel}, alerts=DRIFT, **database)
    waited = []
    with ThreadPoolExecutor(1) as pool:
        with alert_state(project).sending(lambda: None):
            second = pool.submit(run_round, project, on_wait=lambda: waited.append(True))
            wait_until(lambda: waited)
            assert not hook.requests
        assert len(second.result().attempts) == 1


def test_a_newer_schema_is_refused(breached, hook, database):
    send(breached, {"hook": hook.channel}, **database)
    url = database.get("database") or f"sqlite:///{breached.home}/state/alerts.sqlite"
    with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, isolation_level="AUTOCOMMIT").connect() as link:
        link.exec_driver_sql("UPDATE behaviour_alert_schema SET version = version + 1")
        try:
            for use in (reopened(breached, **database).deliveries, lambda: send(breached, {}, **database)):
                with pytest.raises(BehaviourError, match="please upgrade"):
                    use()
        finally:
            link.exec_driver_sql("UPDATE behaviour_alert_schema SET version = version - 1")


def test_secrets_reach_no_log_table_or_error(breached, hook, caplog):
    hook.usual, closed = 500, f"127.0.0.1:{free_port()}"
    channels = {
        "hook": hook.channel,
        "closed": f"http://user:{TOKEN}@{closed}/{TOKEN}",
        "apprise": f"json://{hook.address}/{TOKEN}",
        "mail": f"mailto://user:{TOKEN}@{closed}?from=a@example.test&to=b@example.test&mode=insecure",
        "typo": f"nosuchservice://{closed}/{TOKEN}",
    }
    with caplog.at_level(logging.DEBUG):
        done = send(breached, channels, heartbeat_url=hook.url)
    assert {attempt.channel: attempt.error for attempt in done.attempts} == {
        "hook": "HTTP 500",
        "closed": "the connection failed",
        "apprise": "JSON: HTTP 500",
        "mail": "E-Mail: the connection or the login failed",
        "typo": "Apprise does not accept the url",
    }
    assert done.heartbeat_error == "HTTP 500"
    with closing(sqlite3.connect(breached.home / "state" / "alerts.sqlite")) as state:
        everything = caplog.text + repr(done) + "".join(state.iterdump())
    assert not [secret for secret in (TOKEN, SECRET[6:], closed, hook.address) if secret in everything]


def test_the_heartbeat_stops_when_rules_cannot_be_evaluated_and_the_outbox_goes_on(breached, hook, other_hook):
    hook.script = [500]
    send(breached, {"hook": hook.channel}, heartbeat_url=other_hook.url)
    done = send(breached, {"hook": hook.channel}, heartbeat_url=other_hook.url, polling_tools=["search"])
    assert "counted with other settings" in done.errors[0]
    assert hook.events == [("firing", "2.0")]
    assert [request.method for request in other_hook.requests] == ["GET"]


def test_rules_that_a_round_had_no_time_for_come_first_in_the_next(breached, hook):
    project = reopened(breached, channels={"hook": hook.channel}, alerts=[{"name": name} for name in "abc"])
    resume_at = None
    for _ in range(3):
        resume_at = run_round(project, evaluation_seconds=0, start_at=resume_at).resume_at
    assert [message["data"]["name"] for message in hook.taken] == ["a", "b", "c"]


@pytest.mark.slow
def test_the_command_reports_the_true_result_of_a_test(breached, tmp_path, hook):
    write_settings(tmp_path, channels={"hook": {"url": "${URL}", "secret": "${KEY}"}}, alerts=DRIFT)
    secrets = {"URL": hook.url, "KEY": SECRET}
    assert behaviour_json(tmp_path, "alerts", "--test", "hook", **secrets)["delivered"]
    assert Webhook(SECRET).verify(hook.requests[0].body, hook.requests[0].headers)["type"] == "alert.test"
    hook.usual = 403
    assert "HTTP 403" in behaviour(tmp_path, "alerts", "--test", "hook", status=2, **secrets).stderr
    assert "define: hook" in behaviour(tmp_path, "alerts", "--test", "hok", status=2, **secrets).stderr
    [row] = behaviour_json(tmp_path, "alerts", "--at", iso(NOW), **secrets)
    assert row.items() >= {"name": "drift", "release": "2.0", "value": 3, "firing": True, "reason": None}.items()
    assert "1 incident" in behaviour(tmp_path, "alerts", "--replay", **secrets).stdout
    assert len(hook.requests) == 2
    assert "HTTP 403" in behaviour(tmp_path, "alerts", "--send", "--at", iso(NOW), **secrets).stderr
    assert "Failed: HTTP 403" in behaviour(tmp_path, "alerts", "--log", **secrets).stdout
