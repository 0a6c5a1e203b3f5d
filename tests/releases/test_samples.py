import pytest

from behaviour_assets import BehaviourError, Project, Settings
from behaviour_assets.api import stored_history
from behaviour_assets.model.times import DAY, HOUR, MINUTE, SECOND, iso
from tests.traces import T0, add, load, run, runs


def sizes(verdict):
    return verdict.release, verdict.reference, verdict.traces, verdict.reference_traces


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """2.9, a tiny 2.9.1, then 2.10, which serves for ten days. Names sort otherwise than they were first seen."""
    spans = [
        *runs("2.9", 80, T0, agent=lambda n: "ab"[n % 2]),
        *runs("2.9.1", 35, T0 + DAY, agent=lambda n: "ab"[n >= 29]),
        *runs("2.9.2", 29, T0 + DAY + HOUR, agent="a"),
        *runs("2.10", 241, T0 + 2 * DAY, every=HOUR, agent="a"),
        *runs(None, 7, T0 + 3 * DAY),
        *runs("2.10", 5, T0 + 11 * DAY + MINUTE, experiment="e"),
        *runs("3.0-trial", 3, T0 + 20 * DAY, experiment="e"),
    ]
    return load(tmp_path_factory.mktemp("line"), spans)


def test_the_default_is_the_newest_release_against_the_last_with_enough_traces(line):
    assert sizes(line.verdict()) == ("2.10", "2.9.1", 7 * 24 + 1, 35)


def test_the_first_release_has_no_baseline(line):
    verdict = line.verdict("2.9")
    assert (verdict.status, verdict.reference, verdict.reference_traces, verdict.rows) == (
        "no_baseline",
        None,
        None,
        (),
    )
    assert "No baseline yet" in verdict.headline


def test_a_release_with_too_few_traces_is_below_the_minimum(line):
    assert line.verdict("2.9.2").status == "below_minimum"


def test_the_sensitivity_moves_the_minimum_of_the_reference(line):
    assert [line.verdict(sensitivity=name).reference for name in ("high", "normal", "low")] == ["2.9.2", "2.9.1", "2.9"]


def test_the_cut_applies_to_both_samples_and_to_the_minimum(line):
    assert sizes(line.verdict(cut="agent:a")) == ("2.10", "2.9", 169, 40)
    assert (line.verdict(cut="agent:b").traces, line.verdict(cut="agent:b").status) == (0, "below_minimum")


def test_a_release_term_names_the_judged_release_and_spares_the_reference(line):
    assert sizes(line.verdict(cut="release:2.9.1")) == ("2.9.1", "2.9", 35, 80)
    with pytest.raises(BehaviourError, match="leaves out"):
        line.verdict("2.10", cut="release:2.9")


def test_compare_with_takes_any_release(line):
    assert sizes(line.verdict("2.9", against="2.10")) == ("2.9", "2.10", 80, 169)
    assert line.verdict(against="2.9.2").status == "below_minimum"


def test_since_is_included_and_until_is_not(line):
    first = T0 + 2 * DAY
    assert line.verdict(since=iso(first)).traces == 241
    assert line.verdict(since=iso(first + HOUR), until=iso(first + 41 * HOUR)).traces == 40
    assert line.verdict(until=iso(first + 9 * DAY)).traces == 169
    assert line.verdict(until=iso(first)).release == "2.9.2"
    assert line.verdict("2.9", against="2.10", until=iso(first + 50 * HOUR)).reference_traces == 50


def test_no_release_and_experiments_are_in_no_sample_but_have_counters(line):
    counters = line.counters()
    assert (len(counters), counters["release"].isna().sum(), counters["experiment"].sum()) == (400, 7, 8)
    assert len(line.counters("3.0")) == 3
    summary = line.run()
    assert (summary.traces, summary.no_release, summary.experiments) == (400, 7, 8)


def test_the_trend_judges_each_release_over_its_own_last_week(line):
    trend = line.releases()
    assert trend[["release", "traces", "sample", "status"]].to_numpy().tolist() == [
        ["2.9", 80, 80, "no_baseline"],
        ["2.9.1", 35, 35, "inside"],
        ["2.9.2", 29, 29, "below_minimum"],
        ["2.10", 241, 169, "inside"],
    ]
    assert (trend["first_seen"].iloc[-1].value, trend["last_seen"].iloc[-1].value) == (T0 + 2 * DAY, T0 + 12 * DAY)
    assert line.releases(cut="agent:b")["traces"].tolist() == [40, 6, 0, 0]


def test_a_name_is_text_and_a_prefix_must_be_unique(line):
    assert line.verdict("2.1").release == "2.10"
    with pytest.raises(BehaviourError, match="could be"):
        line.verdict("2.9.")
    with pytest.raises(BehaviourError, match="no release '4'"):
        line.verdict("4")


def test_each_side_keeps_its_newest_traces_and_says_so(line):
    capped = Project(line.home, Settings(sample_cap=50), clock=line.clock).verdict(against="2.9")
    assert (capped.traces, capped.reference_traces, capped.capped) == (50, 50, True)
    assert capped.comparison.sample.rows["start"][0].as_py() == T0 + 12 * DAY - 49 * HOUR
    assert "hit its cap" in capped.warnings[0]
    assert not Project(line.home, Settings(sample_cap=169), clock=line.clock).verdict().capped


def test_a_large_day_is_read_in_stretches_with_the_same_result(line, monkeypatch):
    whole = line.verdict(against="2.9").to_dict()
    monkeypatch.setattr(stored_history, "_STRETCH_ROWS", 7)
    assert line.verdict(against="2.9").to_dict() == whole


def test_a_trace_joins_the_sample_once_it_settles_with_no_new_file(tmp_path):
    end = T0 + DAY + 39 * MINUTE + SECOND
    project = load(tmp_path, runs("1", 40) + runs("2", 40, T0 + DAY), now=end + 2 * MINUTE - 1)
    assert (project.verdict().traces, project.run().unsettled, project.releases()["traces"].iloc[-1]) == (39, 1, 39)
    project.clock.now += 1
    assert (project.verdict().traces, project.releases()["sample"].iloc[-1], project.run().unsettled) == (40, 40, 0)


def test_a_fresh_deploy_is_the_default_release_before_it_settles(tmp_path):
    project = load(tmp_path, runs("1", 40) + run("fresh", T0 + DAY, "2"), now=T0 + DAY + MINUTE)
    assert (project.verdict().release, project.verdict().status) == ("2", "below_minimum")


def test_the_reference_window_ends_at_its_own_last_trace_even_if_that_is_later(tmp_path):
    project = load(tmp_path, runs("1", 100, every=4 * HOUR) + runs("2", 40, T0 + DAY))
    assert sizes(project.verdict("2")) == ("2", "1", 40, 7 * 6 + 1)
    assert project.releases()["reference"].iloc[-1] == "1"


def test_first_seen_looks_back_ninety_days_from_the_end_of_the_window(tmp_path):
    last = T0 + 100 * DAY
    spans = runs("old", 40) + runs("mid", 40, T0 + 50 * DAY) + runs("new", 40, last - 39 * MINUTE)
    project = load(tmp_path, spans + runs("old", 40, T0 + 60 * DAY))
    assert project.verdict("new").reference == "old"
    add(project, run("just outside", last - 90 * DAY - 1, "old"))
    assert project.verdict("new").reference == "old"
    add(project, run("just inside", last - 90 * DAY, "old"))
    assert project.verdict("new").reference == "mid"


def test_a_release_over_ninety_days_old_is_a_reference_only_by_name(tmp_path):
    project = load(tmp_path, runs("1", 40) + runs("2", 40, T0 + 100 * DAY))
    assert (project.verdict().status, project.verdict(against="1").status) == ("no_baseline", "inside")


def test_streams_keep_lines_of_releases_apart(tmp_path):
    spans = runs("1.1", 40, T0, agent="a") + runs("1.1", 40, T0 + HOUR, agent="b", models=5)
    spans += runs("1.2", 40, T0 + DAY, agent="a") + runs("1.2", 41, T0 + DAY + HOUR, agent="b", models=9)
    project = load(tmp_path, spans, streams=["agent"])
    assert [project.verdict("1.2", stream=name).status for name in ("a", "agent:b")] == ["inside", "outside"]
    assert (project.verdict().comparison.release.stream, project.verdict(stream="a").traces) == ("b", 40)
    assert project.releases()["status"].tolist() == ["no_baseline", "no_baseline", "inside", "outside"]
    assert [len(project.detections("1.2", stream=name, counter="steps").rows) for name in "ab"] == [0, 41]
    assert project.verdict("1.2", cut="agent:a").status == "inside"
    with pytest.raises(BehaviourError, match="--stream"):
        project.verdict("1.2")


def test_releases_that_share_no_agent_say_so(tmp_path):
    project = load(tmp_path, runs("1", 40, agent="a") + runs("7", 40, T0 + DAY, agent="b"))
    assert "streams: [agent]" in project.verdict().warnings[0]


def test_a_cut_that_matches_nothing_says_so(tmp_path):
    project = load(tmp_path, runs("1", 40, agent="shop") + runs("2", 40, T0 + DAY, agent="shop"))
    assert project.verdict(cut="agent:shop").warnings == []
    assert project.verdict(cut="agent:shpo").warnings == ["No settled trace of 2 matches the cut agent:shpo."]


def test_include_keeps_traffic_out_of_everything(tmp_path):
    project = load(tmp_path, runs("1", 40) + runs("2", 9, T0 + DAY, agent="health"), include="-agent:health")
    assert (project.releases()["release"].tolist(), len(project.counters()), project.run().excluded) == (["1"], 40, 9)


def test_a_trace_from_a_wrong_clock_does_not_change_the_newest_release(tmp_path):
    project = load(tmp_path, runs("1", 3) + runs("2", 3, T0 + DAY) + run("ahead", T0 + 365 * DAY, "1"))
    assert project.verdict().release == "2"


def test_a_cut_picks_the_stream_and_marks_survive_turning_streams_on(tmp_path):
    spans = [span for n in range(3) for span in runs(str(n), 30, T0 + n * HOUR, agent="a")]
    project = load(tmp_path, spans + runs("9", 3, T0 + DAY, agent="b"))
    project.mark("1", "bad")
    project = Project(project.home, Settings(streams=["agent"]), clock=project.clock)
    project.run()
    assert sizes(project.verdict(cut="agent:a")) == ("2", "0", 30, 30)
