"""Late data changes the results of days other than its own."""

import pytest

from behaviour_assets.model.controls import CONTROL_HISTORY, PROJECT_CONTROL_RESULTS, RUNTIME_CONTROL_RESULTS
from behaviour_assets.model.times import DAY, HOUR, MINUTE
from tests.controls.plain import AT, project_with, root, take_in
from tests.threads.test_audit import score, turn

EARLY, LATER = AT - 7 * DAY, AT - 4 * DAY
TRAFFIC = [root("first", AT - 8 * DAY), turn("t", "second turn", LATER), root("last", AT - HOUR)]
RATING = {"model": "annotation", "aggregation": "avg_rating", "below": 3, "cut": "environment:prod"}
STARS = {"name": "stars", "kind": "annotation", "value": 1, "time": LATER}
RATED = [[turn("u", "a", EARLY, environment="prod")]]
EXPECTED = [{"thread_id": "t", "trace_id": "a", "time": EARLY}]
MIDNIGHT = (LATER // DAY + 1) * DAY


def state(name):
    return {"model": "thread", "aggregation": "state_count", "state": name, "above": 0}


CASES = {
    "a rated trace": (RATING, [[STARS | {"trace_id": "a"}]], RATED, ("fail", 1)),
    "a rated thread": (RATING, [[STARS | {"thread_id": "u"}]], RATED, ("fail", 1)),
    "a lost turn": (state("telemetry_missing"), [EXPECTED], [[turn("t", "a", EARLY)]], ("pass", 0)),
    "an expected turn": (state("telemetry_missing"), [], [EXPECTED], ("fail", 1)),
    "a decision": (state("scoring_overdue"), [], [[{"thread_id": "t", "selected": False}]], ("pass", 0)),
    "an old score": (state("score_stale"), [], [[score("t", time=EARLY)]], ("fail", 1)),
    "a turn at midnight": (state("active"), [], [[turn("t", "a", MIDNIGHT)]], ("fail", 1)),
    "a score at midnight": (state("scoring_overdue"), [], [[score("t", time=MIDNIGHT)]], ("pass", 0)),
    "a span of a long trace": (
        {"model": "span", "aggregation": "error_count", "above": 0},
        [[root("a", EARLY)]],
        [[root("a", LATER, span_id="resumed", parent_id="root", error="boom")]],
        ("fail", 1),
    ),
}


@pytest.mark.parametrize(("control", "before", "late", "expected"), CASES.values(), ids=CASES)
def test_it_reaches_the_days_that_read_it_and_not_the_rest(tmp_path, control, before, late, expected):
    project = project_with(tmp_path, TRAFFIC, *before, controls=[control | {"name": "c"}])
    project.clock.now += MINUTE
    take_in(project, *late)
    snapshot = project.store.snapshot()
    for table in (PROJECT_CONTROL_RESULTS, RUNTIME_CONTROL_RESULTS):
        [row] = snapshot.read(table, days={LATER // DAY}).to_pylist()
        assert (row["status"], row["value"]) == expected
    unrelated = [row for row in snapshot.read(CONTROL_HISTORY).to_pylist() if row["window_end"] == AT // DAY * DAY]
    assert [row["evaluated_at"] for row in unrelated] == [AT]
