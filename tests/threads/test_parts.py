"""An audit that takes a few threads at a time gives what one of all threads does."""

import random
from collections import Counter

import pandas as pd
import pyarrow as pa
import pytest

from behaviour_assets import BehaviourError, Project
from behaviour_assets.api import thread_evidence, thread_parts
from behaviour_assets.api import threads as threads_api
from behaviour_assets.api.reader import Reader
from behaviour_assets.api.threads import summarise_threads
from behaviour_assets.model.threads import STATES
from behaviour_assets.model.times import MINUTE
from tests.controls.plain import AT, project_with, with_settings
from tests.threads.test_audit import POLICY, receipt, records, score, turn


def conversations():
    rng, (turns, expected, scores, receipts, decisions) = random.Random(1), ([], [], [], [], [])
    for number in range(200):
        thread, project = f"thread {number // 2}", {"project": ("shop", "bank")[number % 2]}
        for place in range(rng.randint(1, 2)):
            trace, start = f"trace {number} {place}", AT - rng.choice([5, 17, 60, 90, 2000]) * MINUTE
            carried = thread if rng.random() < 0.9 else f"thread {rng.randrange(100)}"
            turns += [turn(carried, trace, start, **project)] * (rng.random() < 0.9)
            expected += [{"thread_id": thread, "trace_id": trace, "time": start, **project}] * (rng.random() < 0.7)
        scores += [score(thread, rng.choice([0.2, 0.9]), AT - 70 * MINUTE, **project)] * (rng.random() < 0.7)
        receipts += [receipt(thread, time=AT - MINUTE, **project)] * (rng.random() < 0.6)
        decisions += [{"thread_id": thread, "selected": False, **project}] * (rng.random() < 0.1)
    return turns, expected, scores, receipts, decisions


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    project = project_with(tmp_path_factory.mktemp("whole"), *conversations(), threads=POLICY)
    return project, project.threads()


@pytest.fixture
def in_parts(whole, monkeypatch):
    monkeypatch.setattr(thread_parts, "ROWS_PER_PART", 60)
    monkeypatch.setattr(thread_parts, "IDS_AT_ONCE", 30)


def test_the_rows_are_the_same(whole, in_parts):
    project, audited = whole
    assert set(audited["state"]) == set(STATES)
    assert len(list(project.threads_in_parts())) > 3
    pd.testing.assert_frame_equal(project.threads(), audited)


def test_a_summary_counts_all_and_keeps_the_latest_of_each_state(whole, in_parts):
    project, audited = whole
    summary = summarise_threads(Reader(project), 3)
    assert summary.counts.groupby("state")["threads"].sum().to_dict() == Counter(audited["state"])
    latest = [rows.groupby("state").head(3).reset_index(drop=True) for rows in (summary.latest, audited)]
    pd.testing.assert_frame_equal(*latest)


def test_a_run_keeps_one_record_of_each_thread(whole, in_parts, tmp_path):
    def findings(project):
        return Counter((row["project"], row["state"], row["dated"], row["turns"]) for row in records(project))

    assert findings(project_with(tmp_path, *conversations(), threads=POLICY)) == findings(whole[0])
    assert findings(whole[0]).total() == len(whole[1])


def test_a_score_off_the_scale_is_refused_before_any_part_is_given(in_parts, tmp_path):
    turns = [turn(f"thread {number:03}") for number in range(100)]
    project = project_with(tmp_path, turns, [score("thread 000", 1), score("thread 099", 4)])
    with pytest.raises(BehaviourError, match="value of 4"):
        next(project.threads_in_parts())


@pytest.mark.parametrize("look", [lambda project: summarise_threads(Reader(project), 3), Project.controls])
def test_memory_does_not_grow_with_threads_times_score_names(tmp_path, monkeypatch, look):
    threads = [f"thread {number}" for number in range(2000)]
    scores = [score(thread, name=f"score of {thread}") for thread in threads[:50]]
    control = {"name": "n", "model": "thread", "aggregation": "state_count", "state": "verified", "below": 1}
    project = with_settings(project_with(tmp_path, list(map(turn, threads)), scores), controls=[control])
    held, audit = [], thread_evidence.audit

    def measured(*arguments):
        held.append((pa.total_allocated_bytes(), (rows := audit(*arguments))["next_step"].nbytes))
        return rows

    monkeypatch.setattr(thread_evidence, "audit", measured)
    monkeypatch.setattr(threads_api, "_ROWS_AT_ONCE", 4000)
    look(project)
    assert len(held) == 50
    assert held[-1][0] - held[5][0] < 20 * held[0][1]
