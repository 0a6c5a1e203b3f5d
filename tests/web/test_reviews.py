"""Reviews, through the API, the page and the command."""

import threading

import pytest

from behaviour_assets import BehaviourError
from behaviour_assets.api.pipeline import out_of_date
from behaviour_assets.api.reviews import StoreBusyError
from behaviour_assets.model.times import DAY, HOUR, SECOND
from behaviour_assets.store.tables import STORED_INPUTS
from behaviour_assets.web import app
from tests.commands import behaviour, behaviour_json
from tests.traces import T0, add, load, run, runs, trace_id
from tests.web.site import LOOP, client, page


def reviews(project, release=None):
    rows = project.detections(release).rows.dropna(subset="review")
    return set(rows[["trace_id", "counter", "key", "review"]].fillna("").itertuples(index=False, name=None))


def scores(project):
    return project.store.snapshot().read(STORED_INPUTS["scores"]).to_pylist()


def test_a_review_is_an_annotation_on_the_trace_and_its_span(own_project, looping):
    own_project.review(looping.trace_id, "loop", "real-change")
    own_project.review(looping.trace_id, "steps", "not-a-problem")
    stored = {row["name"]: [row[n] for n in ("kind", "value", "trace_id", "span_id")] for row in scores(own_project)}
    assert stored == {
        "behaviour-review.loop": ["annotation", 1, looping.trace_id, looping.span_id],
        "behaviour-review.steps": ["annotation", 0, looping.trace_id, None],
    }
    assert reviews(own_project) == {
        (looping.trace_id, "loop", "", "real-change"),
        (looping.trace_id, "steps", "", "not-a-problem"),
    }
    assert not out_of_date(own_project.store.snapshot(), own_project.settings, own_project.clock())


def test_a_later_review_replaces_an_earlier_one_whatever_the_clock_says(own_project, looping):
    for judgement, shift in (("real-change", 0), ("not-a-problem", 0), ("real-change", -2 * DAY)):
        own_project.clock.now += shift
        own_project.review(looping.trace_id, "loop", judgement)
        assert reviews(own_project) == {(looping.trace_id, "loop", "", judgement)}
        assert len(scores(own_project)) == 1


def test_each_key_has_its_own_review(tmp_path):
    project = load(tmp_path, runs("1", 30) + runs("2", 30, T0 + DAY, tools=["a:b", "c"]))
    trace = trace_id(("2", T0 + DAY, 0, None))
    assert len(project.review(trace, "uses_tool", "real-change")) == 2
    project.review(trace, "uses_tool:a:b", "not-a-problem")
    assert reviews(project) == {(trace, "uses_tool", "a:b", "not-a-problem"), (trace, "uses_tool", "c", "real-change")}
    assert {row["name"] for row in scores(project)} == {"behaviour-review.uses_tool"}


def test_a_review_outlives_its_row(tmp_path):
    project, trace = load(tmp_path, run("old", tools=LOOP)), trace_id("old")
    project.review(trace, "loop", "real-change")
    project.backfill()
    assert reviews(project) == {(trace, "loop", "", "real-change")}
    add(project, runs("1.0", 1000, T0 + HOUR, every=SECOND, tools=LOOP, models=0))
    assert trace not in set(project.detections().rows["trace_id"])
    project.review(trace, "loop", "not-a-problem")
    shown = page(client(project, read_only=True), "/trace", id=trace)
    assert shown.part("Detections").rows == [
        ["Loop", "The detection is no longer stored. Its review is kept.", "✓ Not a problem"]
    ]


def test_only_a_detection_can_be_reviewed(own_project, looping):
    for arguments, words in {
        ("nothing", "loop", "real-change"): "no trace 'nothing'",
        ("", "loop", "real-change"): "no trace ''",
        (looping.trace_id, "model_calls", "real-change"): "no detection of model_calls; it has calls_of_tool:search",
        (looping.trace_id, "lop", "real-change"): "the nearest is 'loop'",
        (looping.trace_id, "loop", "fine"): "real-change or not-a-problem",
    }.items():
        with pytest.raises(BehaviourError, match=words):
            own_project.review(*arguments)
    assert not scores(own_project)


def test_the_button_saves_and_returns_to_the_same_list(own_project, looping):
    visitor = client(own_project)
    shown = page(visitor, "/release", counter="loop", against="1.0", page=2)
    trace = shown.all("tr", id="row3")[0].all("span")[0]["title"]
    answer = visitor.post(shown.all("tr", id="row3")[0].all("button")[1]["formaction"][1:])
    assert dict(answer.url.params) == {"counter": "loop", "against": "1.0", "page": "2", "release": "3.0"}
    assert reviews(own_project) == {(trace, "loop", "", "not-a-problem")}
    query = {"trace": looping.trace_id, "counter": "loop", "judgement": "real-change", "back": "//other.example/"}
    answer = visitor.post("/review", params=query, follow_redirects=False)
    assert answer.headers["location"] == f"./trace?id={looping.trace_id}"
    assert visitor.get("/review", params=query).status_code == 405


def test_read_only_refuses_a_review(own_project, looping):
    visitor = client(own_project, read_only=True)
    answer = visitor.post("/review", params={"trace": looping.trace_id, "counter": "loop", "judgement": "real-change"})
    assert (answer.status_code, "read-only" in answer.text) == (403, True)
    assert not scores(own_project)
    assert not page(visitor, "/release").all("form", method="post")


def test_pages_do_not_wait_for_a_run_and_a_review_waits_only_a_while(own_project, looping, monkeypatch):
    monkeypatch.setattr(app, "_REVIEW_PATIENCE", 0.2)
    visitor = client(own_project)
    with own_project.store.writing():
        assert "Release 3.0 is outside" in page(visitor, "/release").text
        action = page(visitor, "/trace", id=looping.trace_id).all("button")[0]["formaction"]
        answer = visitor.post(action[1:])
        assert (answer.status_code, "was not saved" in answer.text, "Retry" in answer.text) == (503, True, True)
        with pytest.raises(StoreBusyError):
            own_project.review(looping.trace_id, "loop", "real-change", patience=0)
        waits = threading.Event()
        patient = threading.Thread(
            target=own_project.review,
            args=(looping.trace_id, "loop", "real-change"),
            kwargs={"progress": lambda *_: waits.set()},
        )
        patient.start()
        assert waits.wait(60)
        assert not scores(own_project)
    patient.join()
    assert reviews(own_project) == {(looping.trace_id, "loop", "", "real-change")}


@pytest.mark.slow
def test_the_commands(own_project, looping, tmp_path):
    assert "Not a problem: Loop" in behaviour(tmp_path, "review", looping.trace_id, "loop", "not-a-problem").stdout
    rows = behaviour_json(tmp_path, "detections", "3.0", "--counter", "loop")["rows"]
    assert [row["review"] for row in rows] == ["not-a-problem"] + [None] * 79
