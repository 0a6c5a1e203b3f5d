"""Host, Origin and the token."""

import pytest

from behaviour_assets import BehaviourError
from behaviour_assets.web.app import EXPORTS, PAGES
from behaviour_assets.web.guard import Access
from tests.web.site import client


@pytest.mark.parametrize("host", ["127.0.0.1:8400", "localhost:9000", "LOCALHOST", "[::1]:8400"])
def test_this_machines_names_are_served(visitor, host):
    assert visitor.get("/releases", headers={"host": host}).status_code == 200


@pytest.mark.parametrize("host", ["other.example", "127.0.0.1.other.example", "192.0.2.1:8400", "[", ""])
def test_other_names_are_refused(visitor, host):
    answer = visitor.get("/releases", headers={"host": host})
    assert (answer.status_code, "3.0" in answer.text) == (400, False)


def test_a_proxys_name_can_be_allowed(project):
    visitor = client(project, names=("Inner.example",), public_url="https://ops.example/behaviour")
    for headers in ({"host": "inner.example:81"}, {"host": "ops.example"}, {"origin": "https://ops.example"}):
        assert visitor.get("/releases", headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("headers", "saved"),
    [
        ({"origin": "http://127.0.0.1:8400"}, True),
        ({}, True),
        ({"origin": "http://other.example"}, False),
        ({"origin": "http://127.0.0.1:3000"}, False),
        ({"origin": "null"}, False),
        ({"origin": ""}, False),
        ({"sec-fetch-site": "cross-site"}, False),
    ],
)
def test_only_the_pages_themselves_may_post(own_project, looping, headers, saved):
    query = {"trace": looping.trace_id, "counter": "loop", "judgement": "real-change"}
    answer = client(own_project).post("/review", params=query, headers=headers, follow_redirects=False)
    assert answer.status_code == (303 if saved else 403)
    assert own_project.detections(counter="loop").rows["review"].count() == saved


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "ops.example"])
def test_listening_elsewhere_takes_a_token(host):
    for token in (None, ""):
        with pytest.raises(BehaviourError, match="BEHAVIOUR_TOKEN"):
            Access(host, token)


def test_the_token_guards_every_route(project):
    visitor = client(project, host="0.0.0.0", token="sésame")
    for name in (*PAGES, *EXPORTS, "review"):
        assert visitor.get(f"/{name}").status_code == 401
    for wrong in ("Bearer sesame", "Basic !", "Basic YTpi", "Bearer "):
        assert visitor.get("/releases", headers={"authorization": wrong}).status_code == 401
    for host, status in {"192.0.2.1:8400": 200, "other.example": 400}.items():
        assert visitor.get("/releases", auth=("anyone", "sésame"), headers={"host": host}).status_code == status
    script = client(project, token="sesame")
    assert script.get("/releases.csv", headers={"authorization": "Bearer sesame"}).status_code == 200
