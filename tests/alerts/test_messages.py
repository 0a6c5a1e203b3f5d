"""Names from traces stay text. The services' requests are rendered by Apprise itself, and sent to loopback."""

import json

import pytest
import requests
from markdown_it import MarkdownIt

from behaviour_assets.model.settings.alerts import Channel
from behaviour_assets.notify.channels import send
from behaviour_assets.notify.messages import Line, Message, inert
from tests.alerts.scenes import DEPLOY, NOW, release, reopened
from tests.traces import T0, load

HOSTILE = "<!channel> @here <at>x</at> [a](http://127.0.0.1:1) *b* _c_ `d` <b>e</b>\r\nBcc: x@example.test"
MARKUP = ("<!channel>", "@here", "<at>", "[a](", "http://127.0.0.1:1)", "*b*", "_c_", "`d`", "<b>e", "\nBcc")


@pytest.fixture
def to_loopback(hook, monkeypatch):
    """Whatever address a plugin has built in, its request goes to our own server instead."""
    really_send = requests.Session.send

    def divert(session, request, **options):
        request.url = hook.url
        return really_send(session, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.Session, "send", divert)


def test_ordinary_names_and_cuts_are_left_as_they_are():
    text = "get_details_by_id of app@1.2.0-rc.1+b7: 28.5% at 2026-09-01T09:43:00Z; cut agent:a duration:<5 cost:>0.1"
    assert inert(text) == text


def test_a_markdown_renderer_finds_no_markup_in_a_line():
    [line] = MarkdownIt("commonmark").enable("strikethrough").parseInline(inert(f"{HOSTILE} ~~f~~ __g__ &amp;"))
    assert {token.type for token in line.children} == {"text"}


def test_hostile_names_stay_text_in_a_mail_and_exact_in_json(tmp_path, hook, mailbox):
    project = load(tmp_path, release("1.0", T0) + release(HOSTILE, DEPLOY, 8, tool=HOSTILE))
    reopened(project, NOW, channels={"hook": hook.channel, "mail": mailbox.url}, alerts=[{"name": "a"}]).send_alerts()
    [mail], [message] = mailbox.mails, hook.taken
    assert message["data"]["release"] == HOSTILE
    assert (mail["bcc"], mail.get_content_type(), mailbox.recipients) == (None, "text/plain", ["team@example.test"])
    shown = mail["subject"] + mail.get_content() + message["data"]["text"]
    assert "channel>" in mail["subject"]
    assert not [markup for markup in MARKUP if markup in shown]


@pytest.mark.usefixtures("to_loopback")
@pytest.mark.parametrize(
    "url",
    [
        "slack://T1/B2/C3",
        "workflows://127.0.0.1:1/flow/signature",
        "discord://1234567890/abcdefghijklmnop",
        "mmost://127.0.0.1:1/abcdefghijklmnopqrstuvwxyz",
        "pagerduty://integration@key",
    ],
)
def test_hostile_names_stay_text_in_chat_services(hook, url):
    send(Channel(url=url), Message.of("firing", "inc_1", NOW, HOSTILE, [Line(HOSTILE)], {}), "msg_1")
    [request] = hook.requests
    assert b"Bcc" in request.body
    assert not [markup for markup in MARKUP if json.dumps(markup)[1:-1] in json.dumps(request.json)]


@pytest.mark.usefixtures("to_loopback")
def test_the_end_of_an_incident_closes_its_page(hook):
    for event in ("firing", "reminder", "resolved"):
        message = Message.of(event, "inc_1", NOW, event, [Line("x" * 300)] * 10, {})
        assert send(Channel(url="pagerduty://integration@key"), message, "msg_1") is None
    assert [(page["event_action"], page["dedup_key"]) for page in hook.taken] == [
        ("trigger", "inc_1"),
        ("trigger", "inc_1"),
        ("resolve", "inc_1"),
    ]
    assert len(hook.taken[0]["payload"]["summary"]) <= 1024
