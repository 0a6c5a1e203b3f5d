"""One thread followed through time, on JSON that the Opik SDK's models wrote (see `opik_story.py`)."""

import json
from pathlib import Path

from behaviour_assets import Project, Settings
from behaviour_assets.model.times import HOUR, MINUTE
from tests.controls.plain import write_table
from tests.traces import T0, Clock

START = T0 + 10 * HOUR
STORY = json.loads(Path(__file__).with_name("opik_story.json").read_text())
STEPS = [
    (2, "first turn", "active"),
    (16, None, "scoring_pending"),
    (18, "scored", "verified"),
    (32, "second turn", "active"),
    (47, None, "score_stale"),
    (49, "scored again", "verified"),
]


def test_a_thread_is_verified_again_only_by_a_score_of_its_new_turn(tmp_path):
    project = Project(tmp_path / "home", Settings(threads={"score": "coherence"}), clock=Clock())
    export = tmp_path / "export"
    for minute, news, state in STEPS:
        project.clock.now = START + minute * MINUTE
        if news and news.endswith("turn"):
            write_table(export / f"{news}.csv", [{"thread_id": "order-1042", "time": project.clock(), "ok": True}])
        for number, page in enumerate(STORY.get(news, [])):
            (export / f"{news} {number}.json").write_text(json.dumps(page))
        assert not project.run(export).rejects
        assert project.threads()["state"].tolist() == [state]

    expected = [state for _, _, state in STEPS]
    assert [project.threads(START + minute * MINUTE)["state"].item() for minute, _, _ in STEPS] == expected
    kept = project.thread_history("order-1042")
    assert kept["state"].tolist() == expected
    assert kept["score"].tolist()[2:] == [0.9, 0.9, 0.9, 0.8]


def test_a_turn_that_was_logged_with_no_spans_is_activity(tmp_path):
    for number, page in enumerate([*STORY["first turn"], *STORY["scored"], STORY["second turn"][0]]):
        (tmp_path / f"{number}.json").write_text(json.dumps(page))
    project = Project(tmp_path / "home", Settings(), clock=Clock())
    assert not project.run(*tmp_path.glob("*.json")).rejects
    thread = project.threads().iloc[0]
    assert (thread["state"], thread["turns"], thread["last_turn"].value) == ("score_stale", 2, START + 30 * MINUTE)
    assert thread["last_activity"].value == START + 31 * MINUTE
