"""Controls, alerts and threads, on their pages and on Home."""

import shutil

import pytest

from behaviour_assets import Project, Settings
from behaviour_assets.model.times import DAY, HOUR, MINUTE, iso
from tests.commands import free_port
from tests.traces import T0, Clock, load, run, runs, trace_id
from tests.web.site import LOOP, client, csv_rows, page

NOW = T0 + DAY + 2 * HOUR
REVIEWS = {"model": "annotation", "aggregation": "annotation_count", "below": 1}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    """Release 2 loops on every run. Of 31 threads, one is active and the others were never scored."""
    spans = runs("1", 30) + runs("2", 30, T0 + DAY, tools=LOOP, thread=lambda number: f"t{number}")
    controls = [
        {"name": "errors", "model": "trace", "aggregation": "error_rate", "above": 5},
        {"name": "traffic", "model": "trace", "aggregation": "trace_count", "below": 10},
        {"name": "quality", "model": "metric", "source": "trace", "aggregation": "avg_score", "below": 0.5},
    ]
    return load(
        tmp_path_factory.mktemp("watched"),
        spans + run("last", NOW - 5 * MINUTE, "2", LOOP, thread="live"),
        NOW,
        controls=controls,
        alerts=[{"name": "drift"}, {"name": "silence", "no_traces_for": "1h"}],
        channels={"hook": f"http://127.0.0.1:{free_port()}/secret-path"},
        threads={"score": "coherence"},
    )


def copy_of(project, folder, **settings):
    shutil.copytree(project.home, folder / "home")
    return Project(folder / "home", Settings(**settings) if settings else project.settings, clock=Clock(NOW))


def test_home_lists_what_needs_a_look(watched):
    home = page(client(watched), "/")
    items = {name: [item.text for item in home.part(name).all("li")] for name in ("Controls", "Alerts", "Threads")}
    assert items["Controls"][0] == "errors 100%, and must be at most 5% Fail"
    assert items["Controls"][1].endswith("No data")
    assert items["Controls"][2] == "1 of 3 controls Pass"
    assert [(item.split()[0], item.split()[-1]) for item in items["Alerts"]] == [("drift:", "Firing"), ("1", "Quiet")]
    assert items["Threads"] == ["Active 1", "Scoring overdue 30"]


def test_a_card_that_fails_hides_no_other(watched, tmp_path):
    project = copy_of(watched, tmp_path)
    (scores := tmp_path / "scores.csv").write_text(f"name,value,time,thread_id\ncoherence,7,{iso(NOW - HOUR)},t1\n")
    Project(project.home, Settings(), clock=project.clock).run(scores)
    home = page(client(project), "/", 400)
    assert "threshold" in home.part("Threads").text
    assert home.part("Threads").link("Retry") == "./"
    assert "Release 2 is outside" in home.part("Behaviour").text


def test_controls_with_their_history(watched):
    visitor = client(watched)
    shown = page(visitor, "/controls")
    assert [row[1:5] for row in shown.rows] == [
        ["Fail", "100%", "31", "at most 5%"],
        ["Pass", "31", "31", "at least 10"],
        ["No data", "-", "0", "at least 0.5"],
    ]
    days = [day["aria-label"] for day in shown.all("span", role="img")]
    assert days[:2] == ["2026-09-01: Pass, 0%", "2026-09-02: Fail, 100%"]
    assert page(visitor, "/controls", at=iso(T0 + HOUR)).rows[0][1:4] == ["Pass", "0%", "30"]
    assert [row["status"] for row in csv_rows(visitor.get("/controls.csv"))] == ["fail", "pass", "no_data"]

    kept = watched.control_history("errors")["status"].tolist()[::-1]
    assert {"pass", "fail"} == set(kept)
    assert [row[1].lower() for row in page(visitor, shown.link("History")).part("History").rows] == kept
    assert [row["status"] for row in csv_rows(visitor.get("/controls.csv?name=errors"))] == kept


def test_alerts_with_their_log(watched, tmp_path):
    project = copy_of(watched, tmp_path)
    visitor = client(project)
    shown = page(visitor, "/alerts")
    assert [row[1:3] for row in shown.rows] == [["Firing", "2"], ["Quiet", "All traffic"]]
    assert "x band" in shown.rows[0][3]
    project.send_alerts()  # nothing listens at the channel's port
    shown = page(visitor, "/alerts")
    ((_, *cells, result),) = shown.part("Delivery log").rows
    assert (cells, result.split()[0]) == (["drift", "2", "Firing", "hook", "1"], "Failed")
    assert shown.part("Open incidents").rows[0][:2] == ["drift", "2"]
    assert "secret-path" not in shown.text
    assert [row["status"] for row in csv_rows(visitor.get("/deliveries.csv"))] == ["failed"]


def test_threads_by_state(watched):
    visitor = client(watched)
    shown = page(visitor, "/threads")
    assert len(shown.part("States").all("a")) == 10
    overdue = page(visitor, shown.link("Scoring overdue 30"))
    assert [row[0].split()[0] for row in overdue.rows] == [f"t{number}" for number in range(29, 4, -1)]
    assert "Traces 1 " in page(visitor, overdue.link("t29")).text
    assert len(csv_rows(visitor.get(overdue.link("Export CSV")[1:]))) == 30
    assert "Scoring overdue 31" in page(visitor, "/threads", at=iso(NOW + HOUR)).text
    assert "No thread matches" in page(visitor, "/threads", cut="release:1").text
    assert "there is no state 'fine'" in page(visitor, "/threads", 400, state="fine").text


def test_looking_changes_nothing(watched):
    def files():
        return {path: path.stat().st_mtime_ns for path in watched.home.rglob("*")}

    before, visitor = files(), client(watched)
    for name in ("", "release", "controls", "controls.csv", "alerts", "alerts.csv", "threads", "deliveries.csv"):
        assert visitor.get(f"/{name}").status_code == 200
    assert files() == before


def test_controls_see_a_review_only_by_its_name(watched, tmp_path):
    controls = [REVIEWS | {"name": "any"}, REVIEWS | {"name": "named", "cut": "name:behaviour-review.loop"}]
    project = copy_of(watched, tmp_path, controls=controls)
    project.run()
    for judgement in ("real-change", "not-a-problem"):
        project.review(trace_id("last"), "loop", judgement)
    project.clock.now += MINUTE
    project.run()
    assert project.controls()["rows"].tolist() == [0, 1]
    assert project.control_history("named")["rows"].tolist().count(1) >= 2  # the run noticed the review too
