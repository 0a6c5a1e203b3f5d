"""However the files come, the tables end up as after one clean load."""

import random

import pytest

from behaviour_assets import BehaviourError, Project, Settings
from behaviour_assets.api import intake, trace_spans, work
from behaviour_assets.api.pipeline import STAGES, run_stage, stored_cells, take_in_alone
from behaviour_assets.api.sources import list_files
from behaviour_assets.api.stages import traces as traces_stage
from behaviour_assets.api.stages import verdicts
from behaviour_assets.model.results import BAND_VERDICTS
from behaviour_assets.model.times import DAY, HOUR, SECOND
from behaviour_assets.readers import tool_calls
from tests.production.tables import assert_same_tables, contents
from tests.traces import LATER, T0, Clock, add, load, otlp_lines, run, runs, span, write_otlp


def traffic(rng):
    """Overlapping releases near the minimum, with traces that cross midnight or change hands with a late span."""
    spans = []
    for number, release in enumerate(["a", "b", "c", "d", None]):
        first_day = number * rng.choice([1, 2, 30])
        for trace in range(rng.randint(18, 45)):
            day = first_day + rng.choice([0, 0, 0, 1, 1, 1, 1, 9])
            start = T0 + day * DAY + rng.choice([rng.randrange(DAY), DAY - 2 * SECOND])
            tools = [{"tool": rng.choice("xy"), "error": rng.choice([None, "TimeoutError"])} for _ in range(number)]
            spans += run((release, trace), start, release, tools, agent=rng.choice(["bot", "bot", "bot", "other"]))
            if rng.random() < 0.1:
                early = start - rng.choice([SECOND, 3 * DAY])
                spans.append(
                    span((release, trace), "early", "root", start=early, kind="llm", release=rng.choice("abcd"))
                )
    return spans


def deliveries(rng, spans):
    """Whole releases out of order, with a tenth of the spans late and some repeated."""
    parts = [[] for _ in range(5)]
    place = {release: rng.randrange(4) for release in ["a", "b", "c", "d", None]}
    for one in spans:
        parts[rng.randrange(5) if rng.random() < 0.1 else place[one["release"]]].append(one)
        if rng.random() < 0.05:
            rng.choice(parts).append(one)
    return [rng.sample(part, len(part)) for part in parts if part]


@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 16))])
def test_shuffled_split_repeated_and_late_spans(tmp_path, seed):
    rng = random.Random(seed)
    spans, settings = traffic(rng), {"sensitivity": "high", "streams": ["agent"] if seed % 3 == 2 else []}
    now = T0 + 200 * DAY
    first, *rest = deliveries(rng, spans)
    project = load(tmp_path / "pieces", first, now, **settings)
    for part in rest:
        add(project, part)
    assert_same_tables(project, contents(load(tmp_path / "clean", spans, now, **settings)))


def test_stages_run_alone_give_the_tables_of_one_refresh(tmp_path):
    rng = random.Random(20)
    spans = traffic(rng)
    project = Project(tmp_path / "home", Settings(sensitivity="high"), clock=Clock(T0 + 200 * DAY))
    for number, part in enumerate(deliveries(rng, spans)[::-1]):
        take_in_alone(project, list_files(project, [str(write_otlp(tmp_path / f"{number}.jsonl", part))]))
        for stage in STAGES if number % 2 == 0 else STAGES[:1]:
            run_stage(project, stage, stored_cells(project.store.snapshot()))
    project.run()
    assert_same_tables(project, contents(load(tmp_path / "clean", spans, T0 + 200 * DAY, sensitivity="high")))


def test_small_groups_and_rounds_give_the_same_tables(tmp_path, monkeypatch):
    rng = random.Random(21)
    spans = traffic(rng)
    expected = contents(load(tmp_path / "clean", spans, T0 + 200 * DAY))
    monkeypatch.setattr(trace_spans, "GROUP_SPANS", 150)
    monkeypatch.setattr(traces_stage, "TRACES_PER_ROUND", 50)
    project = Project(tmp_path / "home", Settings(), clock=Clock(T0 + 200 * DAY))
    for number, part in enumerate(deliveries(rng, spans)):
        take_in_alone(project, list_files(project, [str(write_otlp(tmp_path / f"{number}.jsonl", part))]))
    project.run()
    assert_same_tables(project, expected)


def test_a_partition_never_sees_later_days(tmp_path):
    project = load(tmp_path, runs("1", 40) + runs("2", 40, T0 + DAY) + runs("2", 400, T0 + 2 * DAY, models=9))
    project.backfill()
    verdicts = project.store.snapshot().frame(BAND_VERDICTS).query("counter == 'steps'").sort_values("day_start")
    assert verdicts[["traces", "release_status"]].to_numpy().tolist() == [[40, "inside"], [440, "outside"]]


def test_traces_are_judged_once_they_settle(tmp_path):
    spans = runs("1", 40) + runs("2", 40, T0 + DAY, every=SECOND, models=5) + runs("1", 9, T0 + DAY, every=SECOND)
    project = load(tmp_path / "fresh", spans, now=T0 + DAY + 60 * SECOND)
    for project.clock.now in (T0 + DAY + 140 * SECOND, T0 + DAY + HOUR):
        project.run()
        clean = load(tmp_path / str(project.clock.now), spans, project.clock.now)
        assert_same_tables(project, contents(clean))


@pytest.mark.parametrize(
    "changed",
    [{"sensitivity": "high"}, {"sample_cap": 50}, {"streams": ["agent"]}, {"include": "agent:a"}, {"settle": "200d"}],
)
def test_changed_settings_recompute_what_they_affect(tmp_path, changed):
    spans = runs("1", 90, agent=lambda n: "ab"[n % 2]) + runs("2", 90, T0 + DAY, agent=lambda n: "ab"[n % 2])
    before = load(tmp_path / "changed", spans)
    project = Project(before.home, Settings(**changed), clock=before.clock)
    project.run()
    assert_same_tables(project, contents(load(tmp_path / "clean", spans, **changed)))


def test_counters_from_other_settings_are_never_shown(tmp_path):
    project = load(tmp_path, runs("1", 3))
    with pytest.raises(BehaviourError, match=r"other settings \(streams\)"):
        Project(project.home, Settings(streams=["agent"])).verdict()


def test_files_that_grow_rotate_shrink_and_vanish(tmp_path):
    lines = [line for n in range(900) for line in otlp_lines(run(n, T0 + n * SECOND))]
    (folder := tmp_path / "traces").mkdir()
    live, project = folder / "traces.json", Project(tmp_path / "home", Settings(), clock=Clock(LATER))

    def stored_after(text):
        live.write_text(text)
        summary = project.run(folder)
        assert not summary.rejects
        return summary.traces

    assert stored_after("".join(lines[:300]) + lines[300][:50]) == 300
    assert stored_after("".join(lines[:400])) == 400
    assert sum(file.rows for file in project.store.snapshot().files(traces_stage.STORED_SPANS)) == 800
    live.rename(folder / "traces-2026-09-01.json")
    assert stored_after("".join(lines[400:850])) == 850
    assert stored_after("".join(lines[850:] + lines[:500])) == 900
    (folder / "traces-2026-09-01.json").unlink()
    assert stored_after("") == 900
    assert project.counters()["steps"].eq(2).all()


def test_reread_applies_a_changed_mapping_and_a_label_reaches_known_files(tmp_path):
    project = load(tmp_path, run("a", release=None, tools=[{"tool": "x", "input": "[hidden]"}] * 3))
    assert project.run(tmp_path / "traces", release="2.10").no_release == 0
    project = Project(project.home, Settings(redacted=["[hidden]"]), clock=project.clock)
    assert "--reread" in project.run(tmp_path / "traces").left_out[-1]
    assert project.counters()["has_loop"].tolist() == [True]
    assert project.run(tmp_path / "traces", reread=True).left_out == []
    assert project.counters("2.10")["has_loop"].isna().tolist() == [True]


def test_a_reread_with_the_same_settings_leaves_repeats_merging(tmp_path):
    project = load(tmp_path, [span("t", "s", kind="tool", tool="x", release="1", error="TimeoutError", seconds=30)])
    project.run(write_otlp(tmp_path / "other.jsonl", run("other", T0 + DAY)), reread=True)
    add(project, [span("t", "s")])
    assert project.counters("1")[["tool_errors", "duration"]].to_numpy().tolist() == [[1, 30]]


def test_a_reread_after_an_upgrade_replaces_what_older_readers_made_of_a_file(tmp_path, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr(intake, "REVISION", 0, raising=False)
        older.setattr(tool_calls, "_is_blank", lambda *_: False)
        project = load(tmp_path, run("a", tools=[{"tool": "x", "input": "__REDACTED__"}] * 3))
    assert project.counters()["has_loop"].tolist() == [True]
    project.run(tmp_path / "traces", reread=True)
    assert project.counters()["has_loop"].isna().tolist() == [True]


def test_a_trace_keeps_its_first_label_and_new_ones_wait_for_theirs(tmp_path):
    project, path = Project(tmp_path / "home", Settings(), clock=Clock()), tmp_path / "export.jsonl"
    project.run(write_otlp(path, runs(None, 2)), release="a")
    assert project.run(write_otlp(path, runs(None, 3))).no_release == 1
    project.run(path, release="b")
    assert project.counters()["release"].tolist() == ["a", "a", "b"]
    project.run(path, release="c", reread=True)
    assert project.counters()["release"].tolist() == ["c"] * 3


def test_a_file_that_could_not_be_opened_is_tried_again(tmp_path):
    project, path = Project(tmp_path / "home", Settings(), clock=Clock()), write_otlp(tmp_path / "a.jsonl", run("a"))
    listed = list_files(project, [str(path)])
    path.rename(tmp_path / "away")
    take_in_alone(project, listed)
    (tmp_path / "away").rename(path)
    summary = project.run(path)
    assert (summary.traces, summary.rejects) == (1, [])


def test_a_mended_line_is_read_although_its_file_also_grew(tmp_path):
    lines = [line for n in range(700) for line in otlp_lines(run(n))]
    project, path = Project(tmp_path / "home", Settings(), clock=Clock()), tmp_path / "a.jsonl"
    path.write_text("".join([*lines[:300], lines[300].replace(":", ";", 1), *lines[301:600]]))
    assert len(project.run(path).rejects) == 1
    path.write_text("".join(lines))
    assert (project.run(path).traces, project.run(path).rejects) == (700, [])


def test_an_entry_that_cannot_be_listed_blocks_nothing(tmp_path):
    write_otlp(tmp_path / "in" / "a.jsonl", run("a"))
    (tmp_path / "in" / "caf\udce9.txt").touch()
    summary = Project(tmp_path / "home", Settings()).run(tmp_path / "in")
    assert (summary.traces, "not UTF-8" in summary.rejects[0]) == (1, True)


def test_worker_processes_give_the_tables_of_one_process(tmp_path, monkeypatch):
    spans = traffic(random.Random(22))
    expected = contents(load(tmp_path / "clean", spans, T0 + 200 * DAY))
    monkeypatch.setattr(work, "worker_count", lambda: 2)
    monkeypatch.setattr(intake, "_TASK_BYTES", 1)
    monkeypatch.setattr(trace_spans, "GROUP_SPANS", 150)
    monkeypatch.setattr(verdicts, "_CELLS_PER_ROUND", 5)
    project = Project(tmp_path / "home", Settings(), clock=Clock(T0 + 200 * DAY))
    project.run(*(write_otlp(tmp_path / f"{part}.jsonl", spans[part::3]) for part in range(3)))
    assert_same_tables(project, expected)
