import pytest

from behaviour_assets.model.results import DETECTIONS
from behaviour_assets.model.times import DAY, HOUR, MINUTE, SECOND
from tests.traces import T0, add, load, run, runs, span, span_id, trace_id

TIMEOUT = {"tool": "search", "error": "TimeoutError"}
LOOP = [{"tool": "search", "input": "same"}] * 4


def totals(found):
    return {(row.counter, row.key if isinstance(row.key, str) else None): row[3:] for row in found.totals.itertuples()}


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    """Release 2 times out on three runs in four, stops using `mail` on most, and costs more."""
    spans = runs("1", 80, tools=["search", "mail"], exit_status=lambda n: "exit_cost" if n == 3 else "ok")
    spans += run("loops", T0, "1", LOOP, exit_status="ok")

    def tools(n):
        return [TIMEOUT, "other"] if n % 4 else ["search", "mail"]

    spans += runs("2", 80, T0 + DAY, tools=tools, exit_status="ok", user=lambda n: f"u{n}", seconds=90)
    return load(tmp_path_factory.mktemp("changed"), spans)


def test_a_row_shows_the_trace_its_span_its_value_and_the_band(changed):
    rows = changed.detections("2", counter="has_tool_error_class:timeout").rows
    assert len(rows) == 60
    assert rows["start"].is_monotonic_decreasing
    newest = rows.iloc[0]
    assert (newest["trace_id"], newest["span_id"]) == (trace_id(("2", T0 + DAY, 79, None)), span_id(1))
    assert newest[["value", "mode", "reference", "reference_mean", "class"]].tolist() == [1, "band", "1", 0, "timeout"]


def test_a_counter_that_fell_points_to_the_traces_below_its_band(changed):
    rows = changed.detections("2", counter="uses_tool:mail").rows
    assert (len(rows), set(rows["value"]), rows["span_id"].isna().all()) == (60, {0}, True)


def test_a_class_is_never_guessed(changed):
    assert changed.detections("2", counter="tool_errors").rows["class"].isna().all()


def test_guards_and_counters_inside_their_bands_write_none(changed):
    verdict = changed.verdict("2")
    assert {row.counter: row.status for row in verdict.rows}["duration"] == "outside"
    assert set(totals(changed.detections("2"))) == {row.behaviour for row in verdict.outside}


def test_the_fixed_rules_hold_in_the_first_release_too(changed):
    found = changed.detections("1")
    assert totals(found) == {("loop", None): (1, 1), ("limit_exit", "cost_limit"): (1, 1)}
    loop = found.rows[found.rows["counter"] == "loop"].iloc[0]
    assert loop[["trace_id", "span_id", "mode", "class"]].tolist() == [trace_id("loops"), span_id(3), "rule", "loop"]
    assert changed.verdict("1").rules == {"loop": 1, "limit_exit": 1}


def test_the_cut_narrows_the_list(changed):
    assert len(changed.detections("2", counter="tool_errors", cut="user:u1,u2,u4").rows) == 2


def test_the_newest_thousand_are_stored_and_distinct_matches_are_counted(tmp_path):
    def looping(count, start):
        return runs("2", count, start, every=5 * MINUTE, tools=LOOP)

    project = load(tmp_path, runs("1", 40) + looping(900, T0 + DAY))
    add(project, looping(300, T0 + 20 * DAY))
    found = project.detections("2", counter="loop")
    assert totals(found) == {("loop", None): (1000, 1200)}
    assert found.rows["start"].min().value == T0 + DAY + 200 * 5 * MINUTE
    everything = project.detections("2")
    assert totals(everything)["has_loop", None] == (1000, 1200)
    assert (len(everything.rows), everything.truncated) == (5000, True)
    assert project.verdict("2").rules["loop"] == 300


def test_the_first_row_is_kept_when_the_band_changes(tmp_path):
    project = load(tmp_path, runs("1", 40) + runs("2", 40, T0 + DAY, models=6))
    before = project.store.snapshot().read(DETECTIONS).sort_by([("trace_id", "ascending"), ("counter", "ascending")])
    project.clock.now += HOUR
    add(project, runs("1.5", 40, T0 + 5 * HOUR, models=6))
    project.backfill()
    assert project.verdict("2").status == "inside"
    after = project.store.snapshot().read(DETECTIONS).sort_by([("trace_id", "ascending"), ("counter", "ascending")])
    assert len(before) == 80
    assert [row for row in after.to_pylist() if row["release"] == "2"] == before.to_pylist()


def test_a_row_follows_its_trace_over_midnight_but_not_to_another_release(tmp_path):
    project = load(tmp_path, run("stays", T0 + DAY, "1", LOOP) + run("leaves", T0 + DAY, "1", LOOP))
    early = {"start": T0 + DAY - 5 * SECOND, "kind": "llm"}
    add(
        project,
        [span("stays", "late", "root", release="1", **early), span("leaves", "late", "root", release="2", **early)],
    )
    for release, trace in (("1", "stays"), ("2", "leaves")):
        found = project.detections(release)
        assert (found.rows["trace_id"].tolist(), totals(found)) == ([trace_id(trace)], {("loop", None): (1, 1)})


def test_a_fresh_trace_is_detected_only_once_it_settles(tmp_path):
    project = load(tmp_path, run("loops", T0, "1", LOOP), now=T0 + MINUTE)
    assert len(project.detections("1").rows) == 0
    project.clock.now += 2 * MINUTE
    project.run()
    assert len(project.detections("1").rows) == 1


def test_rows_that_the_cap_pushed_out_return_when_others_leave(tmp_path):
    project = load(tmp_path, runs("1", 1100, every=10 * MINUTE, tools=LOOP))
    claim = {"kind": "llm", "release": "2"}
    add(
        project,
        [span(("1", T0, n, None), "late", "root", start=T0 + n * 10 * MINUTE - 1, **claim) for n in range(900, 1100)],
    )
    assert totals(project.detections("1")) == {("loop", None): (900, 900)}
